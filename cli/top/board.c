#include "cli/top/board.h"

#include "util/clock.h"

static struct row *row_of(struct board *board, const struct buffer *name)
{
	struct dictionary_entry *entry =
		dictionary_add(&board->by_name, name->bytes, name->size, NULL);

	if (!entry->pointer)
		entry->pointer = arena_copy(&board->arena, &(struct row){ 0 }, sizeof(struct row));
	return entry->pointer;
}

/* Both lists of buckets rise. */
static const struct series *subtract(struct arena *arena, const struct series *now,
				     const struct series *before)
{
	const struct series_detail *all = series_detail(now), *old = series_detail(before);
	struct series_detail recent = { .sum = all->sum - old->sum };
	struct series series = { 0 };
	size_t next_old = 0;

	recent.buckets = arena_alloc(arena, all->bucket_count * sizeof(*recent.buckets));
	for (size_t i = 0; i < all->bucket_count; i++) {
		struct series_bucket bucket = all->buckets[i];
		uint64_t had = 0;

		while (next_old < old->bucket_count &&
		       old->buckets[next_old].highest <= bucket.highest)
			had += old->buckets[next_old++].count;
		if (bucket.count <= had)
			continue;
		bucket.count -= had;
		series.value += bucket.count;
		recent.buckets[recent.bucket_count++] = bucket;
	}
	series.detail = arena_copy(arena, &recent, sizeof(recent));
	return series.value ? arena_copy(arena, &series, sizeof(series)) : NULL;
}

static void remember(struct board *board, struct row *row, double value)
{
	const size_t size = HISTORY_LENGTH * sizeof(*row->history);

	if (!row->history && value != 0)
		row->history = memset(arena_alloc(&board->arena, size), 0, size);
	if (row->history)
		row->history[board->readings % HISTORY_LENGTH] = (float)value;
}

/* `seconds` is zero for the first reading, which has no rates. */
static void update_row(struct board *board, struct row *row, const struct snapshot_map *map,
		       const struct series *series, double seconds)
{
	static const struct series nothing;
	bool is_histogram = map->kind == SNAPSHOT_HISTOGRAM;
	bool goes_on = row->total && row->reading + 1 == board->readings &&
		       row->map->kind == map->kind &&
		       !(is_histogram && series->value < row->total->value);
	const struct series *before = goes_on ? row->total : &nothing;

	*row = (struct row){ map, series, .reading = board->readings, .history = row->history };
	if (!goes_on && row->history)
		memset(row->history, 0, HISTORY_LENGTH * sizeof(*row->history));
	if (seconds > 0)
		row->rate = (double)series_growth(series, before->value) / seconds;
	if (is_histogram && row->rate > 0)
		row->recent = subtract(map->arena, series, before);
	remember(board, row, map->kind == SNAPSHOT_GAUGE ? (double)series->value : row->rate);
	board->active_rows += row->rate != 0;
	vector_push(&board->rows, row);
}

static void free_snapshot(struct snapshot *snapshot)
{
	if (snapshot)
		snapshot_free(snapshot);
	free(snapshot);
}

void board_update(struct board *board, struct snapshot *snapshot)
{
	struct snapshot *before = board->snapshot;
	double seconds =
		before ? (double)(snapshot->elapsed_ns - before->elapsed_ns) / NS_PER_SECOND : 0;
	struct buffer name = { 0 };

	board->snapshot = snapshot;
	board->readings++;
	board->intervals += before && board->intervals < HISTORY_LENGTH;
	board->rows.count = board->active_rows = 0;
	board->has_histograms = false;
	vector_each(each, &snapshot->maps) {
		const struct snapshot_map *map = *each;

		board->has_histograms |= map->kind == SNAPSHOT_HISTOGRAM;
		vector_each(series, &map->series) {
			name.size = 0;
			key_add_part(&name, map->name, strlen(map->name));
			key_add_part(&name, series->key, series->key_size);
			update_row(board, row_of(board, &name), map, series, seconds);
		}
	}
	free(name.bytes);
	free_snapshot(before);
}

void board_free(struct board *board)
{
	vector_free(&board->rows);
	free_snapshot(board->snapshot);
	dictionary_free(&board->by_name);
	arena_free(&board->arena);
}

double board_history(const struct board *board, const struct row *row, size_t age)
{
	return row->history && age < board->intervals
		       ? row->history[(board->readings - age) % HISTORY_LENGTH]
		       : 0;
}

double board_peak(const struct board *board, const struct row *row, size_t intervals)
{
	double peak = 0;

	for (size_t age = 0; age < intervals; age++)
		if (board_history(board, row, age) > peak)
			peak = board_history(board, row, age);
	return peak;
}

bool board_is_idle(const struct board *board, const struct row *row)
{
	for (size_t age = 0; row->history && age < board->intervals; age++)
		if (board_history(board, row, age) != 0)
			return false;
	return true;
}
