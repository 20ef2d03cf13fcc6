/* What people are shown of a histogram: its percentiles, and a few rows of bars. */
#pragma once

#include "report/snapshot.h"

/* The highest value of the bucket that the percentile is in. The series must not be empty. */
uint64_t histogram_percentile(const struct series *series, unsigned int percent);

/* There is a row for each chosen bound and one above them, or else one for each power of two. */
struct histogram_rows {
	uint64_t *counts;   /* for the caller to free */
	size_t first, last; /* that are not empty */
	uint64_t most;	    /* in any one; at least 1 */
};

struct histogram_rows histogram_rows(const struct snapshot_map *map, const struct series *series);

/* The highest value in a row; for the last, UINT64_MAX. */
uint64_t histogram_row_bound(const struct snapshot_map *map, size_t row);
