/* Snapshots as text. Each format shows drops, flags and remarks as well as the values. */
#pragma once

#include <stdio.h>

#include "report/snapshot.h"

enum format {
	FORMAT_TABLE,
	FORMAT_JSON,
	FORMAT_CSV,
	FORMAT_PROMETHEUS,
	FORMAT_OPENMETRICS,
	FORMAT_SQL,
	FORMAT_COUNT,
};

extern const char *const format_names[FORMAT_COUNT];

/* The format that a file's extension implies, or else the table. */
enum format format_of_path(const char *path);

/* Whether the format is for scraping, where order is nothing and counters must never fall. */
bool format_is_metrics(enum format format);

struct format_writer {
	FILE *file;
	enum format format;
	bool stream; /* snapshots follow each other, each with its elapsed_ns */

	/* Private. */
	size_t written;
	uint64_t header_hash;
};

/* Writes a snapshot and flushes the file. Returns 0, or the negative errno of a failed write. */
int format_write(struct format_writer *writer, const struct snapshot *snapshot);
