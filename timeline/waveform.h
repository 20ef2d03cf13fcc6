/*
 * The waveform writer: signals and their values over time, as a file that a viewer opens.
 *
 * Signals may be declared and renamed at any moment, so a caller needs only one pass over its
 * input. Memory follows the number of signals, not of values. Setting a value never fails: the
 * first error is kept for waveform_failed() and waveform_close().
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/error.h"

struct waveform;
struct waveform_signal;

enum waveform_kind {
	WAVEFORM_STATES,
	WAVEFORM_INTEGER,
	WAVEFORM_SIGNED, /* an integer that is shown as an int64_t */
	WAVEFORM_ANALOG,
	WAVEFORM_TEXT,
};

/* The values of a one-bit signal, which a viewer draws in different ways. */
enum waveform_state {
	WAVEFORM_IDLE = 'z',	    /* a middle line; a signal is so until it is first set */
	WAVEFORM_RUNNING = 'x',	    /* red: a handler, or a task in the kernel */
	WAVEFORM_USER = 'u',	    /* dark red: a task in user space */
	WAVEFORM_WAITING = 'w',	    /* teal: woken, raised or suspended */
	WAVEFORM_INTERRUPTED = '-', /* yellow */
	WAVEFORM_PREEMPTED = '1',   /* a high line */
	WAVEFORM_DEAD = '0',	    /* a low line */
};

/*
 * The path's extension gives the format: .vcd or .fst, with a save file for GTKWave beside it, or
 * .svg. A device or a pipe gets VCD. An older file stays as it is until there is something to
 * write.
 */
int waveform_open(const char *path, struct waveform **out, struct error *error);

/*
 * `scope` is a path such as "cpu0/irqs", and `name` is any text: both are copied, and made legal
 * and distinct. Rows are shown scope by scope, both in the order of their first declaration.
 */
struct waveform_signal *waveform_declare(struct waveform *waveform, const char *scope,
					 const char *name, enum waveform_kind kind);

/* For a signal that is WAVEFORM_RUNNING while nothing runs, which a picture must not stress. */
void waveform_mark_idling(struct waveform_signal *signal);

/* A signal is shown under its last name. */
void waveform_rename(struct waveform_signal *signal, const char *name);

/*
 * Moves to the time, in nanoseconds from the start, of the values that follow. It never goes back.
 * The last one ends the picture.
 */
void waveform_advance(struct waveform *waveform, uint64_t time_ns);

/*
 * Each is for signals of its own kind. Numbers are 0 until they are first set. Text is any bytes,
 * of which the first thousand are kept.
 */
void waveform_set_state(struct waveform *waveform, struct waveform_signal *signal,
			enum waveform_state state);
void waveform_set_integer(struct waveform *waveform, struct waveform_signal *signal,
			  uint64_t value);
void waveform_set_analog(struct waveform *waveform, struct waveform_signal *signal, double value);
void waveform_set_text(struct waveform *waveform, struct waveform_signal *signal, const char *text,
		       size_t length);

/* Writes out what there is so far, so that it can be read even if this process is killed. */
void waveform_flush(struct waveform *waveform);

/* Whether writing has failed, so that the caller may stop early. */
bool waveform_failed(const struct waveform *waveform);

/* Finishes the files and frees everything, whatever the result. */
int waveform_close(struct waveform *waveform, struct error *error);

/* Frees everything and writes no more, for a caller that has nothing to show. */
void waveform_abandon(struct waveform *waveform);
