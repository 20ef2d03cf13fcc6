/* The text of a Value Change Dump (IEEE 1364), with GTKWave's further states and its strings. */
#pragma once

#include <stdio.h>

#include "timeline/rows.h"

#define VCD_PREAMBLE "$version tally $end\n$timescale 1ns $end\n"
#define VCD_BODY_START "$enddefinitions $end\n#0\n"

#define VCD_TEXT_MOST 1000		       /* bytes of a text that are kept */
#define VCD_LINE_MOST (4 * VCD_TEXT_MOST + 32) /* the room that each vcd_put_ function needs */

/* Each writes one line and returns its end. */
char *vcd_put_time(char *to, uint64_t time_ns);
char *vcd_put_value(char *to, const struct waveform_signal *signal);
char *vcd_put_text(char *to, const struct waveform_signal *signal, const char *text, size_t length);

/* Of a line with a value that we wrote: its signal, and its text, which the caller frees. */
size_t vcd_read_index(const char *line);
char *vcd_read_text(const char *line);

/* Declares the signals from `first` on, opening again the scopes that they are in. */
void vcd_print_additions(FILE *file, const struct rows *rows, size_t first);

/* All that comes before the first value that was set. */
void vcd_print_head(FILE *file, const struct rows *rows);
