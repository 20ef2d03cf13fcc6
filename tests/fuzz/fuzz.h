/*
 * What the fuzz targets share. Each is a function of some bytes, which aborts if a property does
 * not hold. libFuzzer calls it under `scripts/check fuzz`, and replay.c in the ordinary suite.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "report/format/format.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
#define require_text(text, expected)                                                    \
	(strcmp(text, expected) ? (fprintf(stderr, "%s\nis not\n%s\n", text, expected), \
				   fuzz_fail(__FILE__, __LINE__, #text))                \
				: (void)0)

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* What is left of the bytes. Past their end, they read as zeroes. */
struct input {
	const uint8_t *bytes;
	size_t size;
};

void input_take(struct input *input, void *to, size_t size);
uint64_t input_number(struct input *input, size_t size);

/* An allocation of just that size, so that a sanitizer sees each read past it. */
void *input_copy(struct input *input, size_t size);

/* The text up to the next NUL, for the caller to free. */
char *input_text(struct input *input);

/* Reads each byte, to show that it is there. */
void touch(const void *bytes, size_t size);

/* A path in a directory of this process's own, which is also its $TALLY_DIR. */
const char *scratch_path(const char *name);

/* Writes the bytes to that path, and gives it. */
const char *scratch_file(const char *name, const void *bytes, size_t size);

/* Sorts and prints the snapshot. The text must be UTF-8, and in a table safe for a terminal. */
void write_report(struct snapshot *snapshot, enum format format);

extern unsigned warning_count;
void count_warning(const char *format, ...) __attribute__((format(printf, 1, 2)));
