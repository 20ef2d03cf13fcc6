/* A row's name and numbers, as they are shown. */
#pragma once

#include "cli/top/board.h"
#include "report/format/number.h"

struct words {
	char text[NUMBER_SIZE];
};

/* To three digits: 0.25, 12, 3.40k, 517M. */
struct words words_short(double value);

struct words words_count(wide_int count);

/* One of the map's values, in its unit. */
struct words words_value(const struct snapshot_map *map, double value);

/* The bound of a percentile, or "-" for a series that is NULL or empty. */
struct words words_percentile(const struct snapshot_map *map, const struct series *series,
			      unsigned int percent);

/* A rate or total of the row. Those of a histogram are counts, whatever it holds. */
struct words words_amount(const struct row *row, double amount);

/* The total in full, if it fits in that many columns. */
struct words words_total(const struct row *row, size_t columns);

/* Appends the key, with the labels that say something and a space between the parts. */
void words_key(const struct row *row, struct buffer *text);
