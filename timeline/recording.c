/*
 * A total or a gauge is drawn at the moment of its sample. A rate or a percentile is about the time
 * between two samples and is drawn over that time, so each sample first fills in the past.
 */
#include "timeline/recording.h"

#include "util/clock.h"

static const struct {
	unsigned int percent;
	const char *name, *timed_name;
} percentiles[] = { { 50, "p50", "p50 ns" }, { 90, "p90", "p90 ns" }, { 99, "p99", "p99 ns" } };

struct histogram_track {
	struct waveform_signal *sum, *percentiles[ARRAY_SIZE(percentiles)];
	uint64_t *counts, *lowests; /* of each bucket, at the last sample */
	size_t bucket_count;
};

/* The rows of one series. */
struct track {
	const char *key;
	size_t key_size;
	struct waveform_signal *value; /* NULL until there are rows */
	struct waveform_signal *rate;  /* NULL for a gauge */
	struct histogram_track *histogram;
	wide_int last;
};

struct recorded_map {
	const char *name;
	struct recorded_map *next; /* in the latest sample that had one after it */
	struct dictionary by_key;  /* the index of each track */
	VECTOR(struct track) tracks;
	VECTOR(size_t) order; /* the track of each series of the latest sample */
	uint64_t sample;      /* the latest that had it */
	struct waveform_signal *dropped_row;
	uint64_t dropped, unreadable, unfinished;
	bool is_out_of_range;
};

static struct waveform_signal *declare(struct recording *recording, const struct snapshot_map *map,
				       const struct series *series, const char *what,
				       enum waveform_kind kind)
{
	struct waveform_signal *signal;
	struct buffer name = { 0 };

	series_join_key(&name, series, ",");
	buffer_add_text(&name, series->key_size ? " " : "");
	buffer_add_text(&name, what);
	signal = waveform_declare(recording->waveform, map->name, name.bytes, kind);
	free(name.bytes);
	return signal;
}

static void declare_track(struct recording *recording, const struct snapshot_map *map,
			  const struct series *series, struct track *track)
{
	bool is_timed = map->unit == SNAPSHOT_NANOSECONDS;

	if (map->kind == SNAPSHOT_GAUGE) {
		track->value = declare(recording, map, series, "value", WAVEFORM_ANALOG);
		return;
	}
	track->value = declare(recording, map, series,
			       map->kind == SNAPSHOT_COUNTER ? "total" : "count", WAVEFORM_SIGNED);
	track->rate = declare(recording, map, series, "rate", WAVEFORM_ANALOG);
	if (map->kind != SNAPSHOT_HISTOGRAM)
		return;
	track->histogram = arena_alloc(&recording->arena, sizeof(*track->histogram));
	*track->histogram = (struct histogram_track){ 0 };
	track->histogram->sum =
		declare(recording, map, series, is_timed ? "sum ns" : "sum", WAVEFORM_INTEGER);
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++)
		track->histogram->percentiles[i] =
			declare(recording, map, series,
				is_timed ? percentiles[i].timed_name : percentiles[i].name,
				WAVEFORM_ANALOG);
}

/* Series nearly always come in the same order, which saves the hashing. */
static size_t find_track(struct recording *recording, struct recorded_map *recorded,
			 const struct series *series, size_t guess)
{
	const struct track *tracks = recorded->tracks.items;
	struct dictionary_entry *entry;
	bool added;

	if (guess < recorded->tracks.count && tracks[guess].key_size == series->key_size &&
	    memcmp(tracks[guess].key, series->key, series->key_size) == 0)
		return guess;
	entry = dictionary_add(&recorded->by_key, series->key, series->key_size, &added);
	if (added) {
		entry->number = recorded->tracks.count;
		vector_push(&recorded->tracks,
			    (struct track){ .key = arena_copy(&recording->arena, series->key,
							      series->key_size),
					    .key_size = series->key_size });
	}
	return entry->number;
}

/* Totals never lose a bucket, so the two lists agree whenever they are of one length. */
static void align_buckets(struct histogram_track *track, const struct series_detail *now)
{
	uint64_t *counts = xcalloc(2 * now->bucket_count, sizeof(*counts));
	uint64_t *lowests = counts + now->bucket_count;

	for (size_t i = 0, old = 0; i < now->bucket_count; i++) {
		lowests[i] = now->buckets[i].lowest;
		if (old < track->bucket_count && track->lowests[old] == lowests[i])
			counts[i] = track->counts[old++];
	}
	free(track->counts);
	track->counts = counts;
	track->lowests = lowests;
	track->bucket_count = now->bucket_count;
}

static void prefetch_counts(const struct histogram_track *track)
{
	for (size_t i = 0; track && i < track->bucket_count; i += 4)
		__builtin_prefetch(track->counts + i);
}

/* How many of so many observations are at or below the percentile. */
static uint64_t rank_of(size_t percentile, uint64_t count)
{
	uint64_t percent = percentiles[percentile].percent;

	return count / 100 * percent + (count % 100 * percent + 99) / 100;
}

/* The last bucket has no upper bound that could be drawn. */
static double bound_of(const struct series_bucket *bucket)
{
	return (double)(bucket->highest == UINT64_MAX ? bucket->lowest : bucket->highest);
}

/* Notes the buckets' counts, and draws the percentiles of the `growth` that is new in them. */
static void draw_percentiles(struct waveform *waveform, struct histogram_track *track,
			     const struct series_detail *now, uint64_t growth)
{
	uint64_t seen = 0, rank = growth ? rank_of(0, growth) : UINT64_MAX;
	size_t next = 0;

	if (now->bucket_count != track->bucket_count)
		align_buckets(track, now);
	for (size_t i = 0; i < now->bucket_count; i++) {
		const struct series_bucket *bucket = &now->buckets[i];

		seen += bucket->count - track->counts[i];
		track->counts[i] = bucket->count;
		while (seen >= rank && next < ARRAY_SIZE(percentiles)) {
			waveform_set_analog(waveform, track->percentiles[next++], bound_of(bucket));
			rank = next < ARRAY_SIZE(percentiles) ? rank_of(next, growth) : UINT64_MAX;
		}
	}
}

static void draw_rest(struct waveform *waveform, const struct track *track)
{
	if (track->rate)
		waveform_set_analog(waveform, track->rate, 0);
	for (size_t i = 0; track->histogram && i < ARRAY_SIZE(percentiles); i++)
		waveform_set_analog(waveform, track->histogram->percentiles[i], 0);
}

/* Further digits would be the jitter of the clock, and whole numbers are quick to write. */
static double rounded_rate(double rate)
{
	return rate >= 50 && rate < 0x1p53 ? (double)(int64_t)(rate + 0.5) : rate;
}

static void draw_interval(struct waveform *waveform, const struct track *track,
			  const struct series *series, double per_second)
{
	int64_t growth = series_growth(series, track->last);

	if (!growth || !track->rate) {
		draw_rest(waveform, track);
		return;
	}
	waveform_set_analog(waveform, track->rate, rounded_rate((double)growth * per_second));
	if (track->histogram)
		draw_percentiles(waveform, track->histogram, series_detail(series),
				 (uint64_t)growth);
}

/* Maps too nearly always come in the same order. */
static struct recorded_map *find_map(struct recording *recording, const char *name)
{
	size_t count = recording->present.count;
	struct recorded_map *before = count ? recording->present.items[count - 1] : NULL, *recorded;
	struct dictionary_entry *entry;

	if (before && before->next && strcmp(before->next->name, name) == 0)
		return before->next;
	entry = dictionary_add(&recording->maps, name, strlen(name), NULL);
	if (!entry->pointer) {
		recorded = entry->pointer = arena_alloc(&recording->arena, sizeof(*recorded));
		*recorded = (struct recorded_map){ .name = arena_string(&recording->arena, name) };
	}
	if (before)
		before->next = entry->pointer;
	return entry->pointer;
}

static void draw_past(struct recording *recording, const struct snapshot_map *map,
		      double per_second, bool is_last)
{
	struct recorded_map *recorded = find_map(recording, map->name);

	if (recorded->next) {
		__builtin_prefetch(recorded->next->tracks.items);
		__builtin_prefetch(recorded->next->order.items);
	}
	vector_push(&recording->present, recorded);
	recorded->sample = recording->samples;
	recorded->order.count = 0;
	recording->has_series |= map->series.count || map->dropped;
	vector_each(series, &map->series) {
		size_t index = find_track(recording, recorded, series, recorded->order.count);
		struct track *track = &recorded->tracks.items[index];

		vector_push(&recorded->order, index);
		if (track->histogram && index + 4 < recorded->tracks.count)
			prefetch_counts(track[4].histogram);
		if (!track->value && (series->value || !map->of_rule || is_last))
			declare_track(recording, map, series, track);
		if (per_second > 0)
			draw_interval(recording->waveform, track, series, per_second);
		else if (track->histogram)
			draw_percentiles(recording->waveform, track->histogram,
					 series_detail(series), 0);
		track->last = series->value;
	}
}

/* A map that has been removed keeps its last totals. */
static void stop_missing_maps(struct recording *recording)
{
	vector_each(entry, &recording->maps.entries) {
		struct recorded_map *recorded = entry->pointer;

		if (recorded->sample + 1 != recording->samples)
			continue;
		vector_each(track, &recorded->tracks)
			draw_rest(recording->waveform, track);
	}
}

static void draw_value(struct waveform *waveform, const struct track *track,
		       const struct series *series)
{
	if (track->rate)
		waveform_set_integer(waveform, track->value, (uint64_t)series->value);
	else if (track->value)
		waveform_set_analog(waveform, track->value, (double)(int64_t)series->value);
	if (track->histogram)
		waveform_set_integer(waveform, track->histogram->sum,
				     (uint64_t)series_detail(series)->sum);
}

static void draw_present(struct recording *recording, const struct snapshot_map *map,
			 struct recorded_map *recorded)
{
	recorded->unreadable = recorded->unfinished = 0;
	for (size_t i = 0; i < map->series.count; i++) {
		const struct series *series = &map->series.items[i];

		draw_value(recording->waveform, &recorded->tracks.items[recorded->order.items[i]],
			   series);
		recorded->is_out_of_range |= series->flags != 0;
		recorded->unreadable += series_detail(series)->unreadable;
		recorded->unfinished += series_detail(series)->unfinished;
	}
	recorded->dropped = map->dropped;
	if (map->dropped && !recorded->dropped_row)
		recorded->dropped_row =
			declare(recording, map, &(struct series){ 0 }, "dropped", WAVEFORM_INTEGER);
	if (recorded->dropped_row)
		waveform_set_integer(recording->waveform, recorded->dropped_row, map->dropped);
}

void recording_add(struct recording *recording, const struct snapshot *snapshot, bool is_last)
{
	uint64_t interval_ns = snapshot->elapsed_ns - recording->last_ns;
	double per_second = interval_ns ? (double)NS_PER_SECOND / (double)interval_ns : 0;

	recording->samples++;
	recording->present.count = 0;
	recording->last_ns = snapshot->elapsed_ns;
	vector_each(map, &snapshot->maps)
		draw_past(recording, *map, per_second, is_last);
	stop_missing_maps(recording);
	waveform_advance(recording->waveform, snapshot->elapsed_ns);
	for (size_t i = 0; i < snapshot->maps.count; i++)
		draw_present(recording, snapshot->maps.items[i], recording->present.items[i]);
}

void recording_note_caveats(const struct recording *recording, struct snapshot *snapshot)
{
	vector_each(entry, &recording->maps.entries) {
		const struct recorded_map *recorded = entry->pointer;

		snapshot_note_count(snapshot, entry->key, recorded->dropped,
				    "dropped, for want of room in the map");
		snapshot_note_count(snapshot, entry->key, recorded->unreadable,
				    "unreadable: hits whose argument could not be read");
		snapshot_note_count(snapshot, entry->key, recorded->unfinished,
				    "unfinished: timings that never ended");
		if (recorded->is_out_of_range)
			snapshot_note(snapshot, entry->key,
				      "a value left its range, and was wrapped or clamped");
	}
}

void recording_free(struct recording *recording)
{
	vector_each(entry, &recording->maps.entries) {
		struct recorded_map *recorded = entry->pointer;

		vector_each(track, &recorded->tracks)
			if (track->histogram)
				free(track->histogram->counts);
		dictionary_free(&recorded->by_key);
		vector_free(&recorded->tracks);
		vector_free(&recorded->order);
	}
	dictionary_free(&recording->maps);
	vector_free(&recording->present);
	arena_free(&recording->arena);
}
