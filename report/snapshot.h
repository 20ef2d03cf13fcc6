/*
 * Values as they were at one moment, with everything that qualifies them: the one type that feeds
 * every format. All zeroes is an empty snapshot. It owns copies of all the text that it is given,
 * and must not move once it has a map.
 *
 * A report is made in this order: add maps (agent/maps/collect.h), set the extras,
 * snapshot_select(), format_write() (report/format/format.h).
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "util/buffer.h"
#include "util/dictionary.h"

/* Holds any signed or unsigned 64-bit value, and their sums and differences. */
typedef __int128 wide_int __attribute__((aligned(8)));

enum snapshot_kind {
	SNAPSHOT_COUNTER,
	SNAPSHOT_GAUGE,
	SNAPSHOT_HISTOGRAM,
};

enum snapshot_unit {
	SNAPSHOT_UNITLESS,
	SNAPSHOT_NANOSECONDS,
};

enum snapshot_order {
	SNAPSHOT_UNSORTED,
	SNAPSHOT_BY_VALUE, /* largest first; histograms by their count */
	SNAPSHOT_BY_SUM,   /* the same, but histograms by their sum */
	SNAPSHOT_BY_KEY,
};

struct snapshot_selection {
	enum snapshot_order order;
	size_t limit; /* series per map; 0 for all */
	bool non_zero;
};

enum series_flag {
	SERIES_OVERFLOW = 1,
	SERIES_UNDERFLOW = 2,
	SERIES_NEW = 4,	 /* in a comparison, only the later run has it */
	SERIES_GONE = 8, /* only the earlier run has it */
};

/* By bit number. */
extern const char *const series_flag_names[4];

struct series_bucket {
	uint64_t lowest, highest; /* inclusive; the last bucket reaches UINT64_MAX */
	uint64_t count;
};

/* What most series of counters do without. */
struct series_detail {
	wide_int sum;
	struct series_bucket *buckets; /* rising, not cumulative, none empty */
	size_t bucket_count;
	size_t bucket_room;  /* only for collect_again() */
	uint64_t unfinished; /* timings that never ended */
	uint64_t unreadable; /* hits whose argument could not be read */
	wide_int before;     /* in a comparison, where the value is the change */
};

struct series {
	wide_int value;		      /* of a histogram, the total of its buckets */
	const char *key;	      /* a part per label, back to back, each UTF-8 and a NUL */
	struct series_detail *detail; /* may be NULL */
	uint32_t key_size;	      /* with the NULs */
	uint32_t flags;
};

/* One source's part in the figures of a map. */
struct snapshot_share {
	const char *source;
	uint64_t dropped, keys, capacity, bytes, omitted;
};

struct snapshot_map {
	const char *name;
	const char *help; /* of a rule's map, the rule; may be NULL */
	enum snapshot_kind kind;
	enum snapshot_unit unit;
	double scale;  /* what a value is multiplied by for Prometheus and for people; 0 means 1 */
	bool may_fall; /* a counter that takes negative amounts */
	const char **labels;
	size_t label_count;

	const uint64_t *bounds; /* of a histogram whose owner chose them */
	size_t bound_count;

	uint64_t dropped;		      /* what found no slot */
	uint64_t capacity;		      /* in keys; 0 if not known */
	uint64_t keys;			      /* in use */
	uint64_t bytes;			      /* of memory */
	VECTOR(struct snapshot_share) shares; /* if its first label is the source */
	VECTOR(struct series) series;
	size_t omitted;	   /* series that a limit cut off */
	bool of_rule;	   /* a rule fills it, so a table folds the events that were never hit */
	bool is_unmatched; /* its rules have found no place, so a table shows no zero for it */
	bool compared;	   /* it holds the changes between two runs */

	/* Private. */
	struct arena *arena;
	struct series_slot *index; /* by key, made on demand */
	size_t index_size;
	size_t indexed; /* the series before this one are in it */
	bool keys_mended;
};

struct snapshot_remark {
	const char *subject; /* an event, or a program's name; "" for a note about everything */
	const char *text;
	uint64_t count; /* of sites or processes */
};

/* A remark that is made again only adds to its count. */
struct snapshot_remarks {
	VECTOR(struct snapshot_remark) list;
	struct dictionary seen;
};

/* A number about the agent itself, for the formats that are scraped. Its texts are static. */
struct snapshot_measure {
	const char *name; /* without the _total of a counter */
	const char *help;
	enum snapshot_kind kind;
	uint64_t value;
};

struct snapshot {
	VECTOR(struct snapshot_map *) maps;
	struct snapshot_remarks skipped;    /* sites that could not be counted */
	struct snapshot_remarks unobserved; /* processes that ran without being counted */
	struct snapshot_remarks notes;
	VECTOR(struct snapshot_measure) measures;
	uint64_t elapsed_ns;		     /* in a stream, from its start to this snapshot */
	bool info_only;			     /* it is about the maps' sizes, and has no series */
	bool compared;			     /* it holds the changes between two runs */
	struct snapshot_selection selection; /* set by snapshot_select() */
	struct arena arena;
};

void snapshot_free(struct snapshot *snapshot);

void snapshot_skip(struct snapshot *snapshot, const char *event, const char *reason);
void snapshot_unobserved(struct snapshot *snapshot, const char *program, uint64_t count,
			 const char *reason);
void snapshot_note(struct snapshot *snapshot, const char *event, const char *text);

/* A note that begins with the count, unless that is zero. */
void snapshot_note_count(struct snapshot *snapshot, const char *event, uint64_t count,
			 const char *format, ...) __attribute__((format(printf, 4, 5)));

bool snapshot_has_remark(const struct snapshot_remarks *remarks,
			 const struct snapshot_remark *like);

/* Adds a map with no series, under a name that no other has. It never moves. */
struct snapshot_map *snapshot_add_map(struct snapshot *snapshot, const char *name,
				      enum snapshot_kind kind, const char *const *labels,
				      size_t label_count);

/* Whether the series of one map would mean the same in the other. */
bool snapshot_same_shape(const struct snapshot_map *a, const struct snapshot_map *b);

/* Frees the map that was added last. */
void snapshot_drop_last_map(struct snapshot *snapshot);

/* A copy that is valid UTF-8, as all text in a snapshot must be. */
const char *snapshot_text(struct arena *arena, const char *text);

/* For putting keys together. Set the size to zero for the next one. */
static inline void key_add_part(struct buffer *key, const char *part, size_t length)
{
	buffer_add(key, part, length);
	key->size++;
}

/*
 * Appends a series of zero without looking for its key, which is laid out as in struct series.
 * Bytes that are not UTF-8 become \xNN. A series stays in place until the next addition.
 */
struct series *snapshot_append(struct snapshot_map *map, const char *key, size_t key_size);

/* Makes room for that many more series at once. */
void snapshot_reserve(struct snapshot_map *map, size_t count);

/* Finds the series with one part for each of the map's labels, or adds it as zero. */
struct series *snapshot_series(struct snapshot_map *map, const char *const *parts);

/* The series of `map` that has the key of `like`, or NULL. */
struct series *snapshot_find(struct snapshot_map *map, const struct series *like);

/* Call this after moving or removing series. */
void snapshot_forget_index(struct snapshot_map *map);

/* For setting: snapshot_detail(map, snapshot_series(map, parts))->unfinished += n. */
struct series_detail *snapshot_detail(struct snapshot_map *map, struct series *series);

/* Adds the values and caveats of `from` to those of a series of the map. */
void snapshot_add_series(struct snapshot_map *map, struct series *to, const struct series *from);

/* Adds up the series whose keys are equal. Returns by how many there are now fewer. */
size_t snapshot_merge_equal(struct snapshot_map *map);

/* Sorts the series of every map, and leaves out those that are not wanted. */
void snapshot_select(struct snapshot *snapshot, const struct snapshot_selection *selection);

/* The same for one map. */
void snapshot_select_map(struct snapshot_map *map, const struct snapshot_selection *selection);

/* Appends the parts of its key, for people to read. */
void series_join_key(struct buffer *text, const struct series *series, const char *separator);

extern const char *const snapshot_kind_names[3];

static inline struct snapshot_share snapshot_share_of(const struct snapshot_map *map,
						      const char *source)
{
	return (struct snapshot_share){ source,	       map->dropped, map->keys,
					map->capacity, map->bytes,   map->omitted };
}

static inline const char *series_next_part(const char *part)
{
	return part + strlen(part) + 1;
}

static inline bool series_same_key(const struct series *a, const struct series *b)
{
	return a->key_size == b->key_size && memcmp(a->key, b->key, a->key_size) == 0;
}

/* Sorting scatters the keys: a loop over many series calls this for each, to ask for them early. */
static inline void series_look_ahead(const struct snapshot_map *map, const struct series *series)
{
	const ptrdiff_t ahead = 16;

	if (map->series.items + map->series.count - series > ahead)
		__builtin_prefetch(series[ahead].key);
}

/* The detail for reading: all zeroes if the series has none. */
static inline const struct series_detail *series_detail(const struct series *series)
{
	static const struct series_detail none;

	return series->detail ? series->detail : &none;
}

/* By how much it has grown since it had that value. One that has wrapped has moved but a little. */
static inline int64_t series_growth(const struct series *series, wide_int earlier)
{
	int64_t growth = (int64_t)(series->value - earlier);
	bool may_be_narrow = series->value == (int32_t)series->value && earlier == (int32_t)earlier;

	return series->flags && may_be_narrow ? (int32_t)growth : growth;
}

/* Whether there is nothing at all to say about the series. */
static inline bool series_is_zero(const struct series *series)
{
	const struct series_detail *detail = series_detail(series);

	return !series->value && !series->flags && !detail->unfinished && !detail->unreadable;
}
