#include "report/histogram.h"

/* One up to each power of two from 1 to 2^64. */
#define POWER_ROWS 65

uint64_t histogram_percentile(const struct series *series, unsigned int percent)
{
	const struct series_detail *detail = series_detail(series);
	wide_int seen = 0;
	size_t at = 0;

	while (at + 1 < detail->bucket_count &&
	       100 * (seen += detail->buckets[at].count) < percent * series->value)
		at++;
	return detail->buckets[at].highest;
}

static size_t count_rows(const struct snapshot_map *map)
{
	return map->bound_count ? map->bound_count + 1 : POWER_ROWS;
}

uint64_t histogram_row_bound(const struct snapshot_map *map, size_t row)
{
	if (row + 1 == count_rows(map))
		return UINT64_MAX;
	return map->bound_count ? map->bounds[row] : UINT64_C(1) << row;
}

struct histogram_rows histogram_rows(const struct snapshot_map *map, const struct series *series)
{
	const struct series_detail *detail = series_detail(series);
	struct histogram_rows rows = { xcalloc(count_rows(map), sizeof(uint64_t)), .most = 1 };

	for (size_t i = 0; i < detail->bucket_count; i++) {
		while (histogram_row_bound(map, rows.last) < detail->buckets[i].highest)
			rows.last++;
		rows.first = i ? rows.first : rows.last;
		rows.counts[rows.last] += detail->buckets[i].count;
		if (rows.counts[rows.last] > rows.most)
			rows.most = rows.counts[rows.last];
	}
	return rows;
}
