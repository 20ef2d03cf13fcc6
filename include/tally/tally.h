/*
 * Tally: counters, gauges and histograms in shared memory, summed over all threads and processes.
 *
 * Calls that can fail return a negative errno value, which tally_strerror() puts into words.
 * Getting a handle and updating through it never fail, never block, leave errno alone and are safe
 * in signal handlers. Handles are plain values: copy them, share them between threads, keep them
 * across fork().
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)
/* In C++, tally_gauge() and tally_histogram() hide the structs that they return. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"

/* The library compiles these bodies once more, for callers that cannot inline them. */
#ifndef TALLY_INLINE
#define TALLY_INLINE extern __inline__ __attribute__((__gnu_inline__, __always_inline__))
#endif

#define TALLY_NAME_MAX 240    /* bytes in a map's name */
#define TALLY_LABELS_MAX 16   /* labels of a map */
#define TALLY_TEXT_MAX 16384  /* bytes in a map's list of labels, and in its help */
#define TALLY_KEY_MAX 65536   /* bytes in a key, with one more for each part */
#define TALLY_BOUNDS_MAX 1023 /* bounds of a histogram */
#define TALLY_CAPACITY_MAX 100000000

/* Maps */

struct tally_map;

enum tally_kind {
	TALLY_COUNTER,
	TALLY_GAUGE,	  /* keeps what dead processes added */
	TALLY_LIVE_GAUGE, /* the sum over the processes that are alive */
	TALLY_HISTOGRAM
};

/* What becomes of a value that the map's width cannot hold. It is flagged either way. */
enum tally_arithmetic {
	TALLY_MODULAR,
	TALLY_SATURATING
};

/* What exporters should know about a map's values. */
#define TALLY_MAY_FALL 1u    /* a counter that takes negative amounts: Prometheus sees a gauge */
#define TALLY_NANOSECONDS 2u /* they are times, exported as NAME_seconds whatever the scale */

/* Zero selects the default of every member after `size`. */
struct tally_options {
	size_t size; /* of this struct */
	enum tally_kind kind;
	enum tally_arithmetic arithmetic;
	const char *labels; /* names with commas between them, or "" for none; default "key" */
	const char *help;
	double scale;		/* exporters multiply values and bounds by this; default 1 */
	uint32_t width;		/* values are signed integers of 32 or 64 bits; default 64 */
	uint32_t reserve;	/* 1 takes all memory now, so that counting makes no system call */
	uint64_t capacity;	/* in keys; default 1,000,000, or 1,000 with `reserve` */
	uint64_t sum_step;	/* of a counter: see tally_counter_estimate() */
	const uint64_t *bounds; /* of a histogram: inclusive and rising; default log-linear */
	size_t bound_count;
	uint64_t traits; /* TALLY_MAY_FALL, TALLY_NANOSECONDS */
};

/* clang-format off */
#define TALLY_OPTIONS_INIT \
	{ sizeof(struct tally_options), TALLY_COUNTER, TALLY_MODULAR, NULL, NULL, 0, 0, 0, 0, 0, \
	  NULL, 0, 0 }
/* clang-format on */

/*
 * Opens the map `name` in $TALLY_DIR, creating it if need be. `options` may be NULL. Gives -EEXIST
 * if the map exists with another kind, labels, width, arithmetic or bounds, or lacks a `reserve`
 * that is asked for. On failure *map is NULL, whose handles count nowhere.
 */
int tally_map_open(const char *name, const struct tally_options *options, struct tally_map **map);

/* Undoes one tally_map_open(); the map's handles end with the last. The counts stay. Optional. */
void tally_map_close(struct tally_map *map);

/* Deletes the name. Whoever has the map open goes on counting into the old one, unseen. */
int tally_map_remove(const char *name);

/* What the map was created with, defaults filled in. Valid while the map is open. */
const struct tally_options *tally_map_options(const struct tally_map *map);

/* Counters */

/*
 * The cell of CPU n is at address cell + row[n], unless row[n] is zero or n is not below row[-1]:
 * then the library does the adding.
 */
struct tally_counter {
	uintptr_t cell;
	const uintptr_t *row;
};

/*
 * A key has one part for each label; an integer is the same part as its decimal text. A new key
 * starts at 0. If it cannot be added, or does not suit the map, the handle counts as dropped.
 */
struct tally_counter tally_counter_str(struct tally_map *map, const char *key);
struct tally_counter tally_counter_int(struct tally_map *map, int64_t key);
struct tally_counter tally_counter_labels(struct tally_map *map, const char *const *key,
					  size_t parts);

TALLY_INLINE void tally_add(struct tally_counter counter, int64_t amount);

/* Count into a map without labels, opened on first use. `name` must be a string literal. */
#define TALLY_INC(name) TALLY_ADD(name, 1)
#define TALLY_ADD(name, amount)                                                            \
	do {                                                                               \
		static struct tally_site tally_site_ = { { 0 }, tally_site_.no_cpus + 1 }; \
		tally_site_add(&tally_site_, "" name, amount);                             \
	} while (0)

/* Gauges */

struct tally_gauge {
	uintptr_t position;
	struct tally_map *map;
};

struct tally_gauge tally_gauge(struct tally_map *map, const char *const *key, size_t parts);
void tally_gauge_add(struct tally_gauge gauge, int64_t amount);

/* On a live gauge, this sets the share of the calling process. */
void tally_gauge_set(struct tally_gauge gauge, int64_t value);

/* Histograms */

struct tally_histogram {
	uintptr_t cell;
	const uintptr_t *row;
};

struct tally_histogram tally_histogram(struct tally_map *map, const char *const *key, size_t parts);
void tally_observe(struct tally_histogram histogram, uint64_t value);

/* Reading */

/* How to read. The first two do not affect a gauge's values. */
#define TALLY_READ_RESET 1u /* the next read starts from zero; no update is lost in between */
#define TALLY_READ_TOTAL 2u /* give everything since the map was created, ignoring resets */
#define TALLY_READ_PER_CPU 4u

/* The true value is above, or below, what the map's width holds. */
#define TALLY_OVERFLOW 1u
#define TALLY_UNDERFLOW 2u

struct tally_value {
	int64_t value;
	uint32_t flags; /* TALLY_OVERFLOW, TALLY_UNDERFLOW */
};

int tally_counter_read(struct tally_counter counter, unsigned int how, struct tally_value *value);
int tally_gauge_read(struct tally_gauge gauge, struct tally_value *value);

/*
 * With a sum step S, takes constant time and is off by less than S for each CPU that has added.
 * Without one, it is the exact value.
 */
int64_t tally_counter_estimate(struct tally_counter counter);

struct tally_bucket {
	uint64_t lowest;
	uint64_t highest; /* inclusive; UINT64_MAX in the bucket above the last bound */
	uint64_t count;
};

struct tally_series {
	const char *const *key;
	const size_t *key_lengths;
	size_t parts;
	int64_t value;	/* of a histogram: the sum of its buckets' counts */
	uint32_t flags; /* TALLY_OVERFLOW, TALLY_UNDERFLOW; of a histogram, they describe `sum` */
	uint64_t sum;	/* of the values that a histogram observed */
	const struct tally_bucket *buckets; /* rising, not cumulative, without the empty ones */
	size_t bucket_count;
	/* With TALLY_READ_PER_CPU: each CPU's part of the value, before wrapping or clamping. */
	const int64_t *per_cpu;
	size_t cpu_count;
};

struct tally_cursor;

/* Starts a pass over the series, oldest key first. A cursor is for one thread at a time. */
int tally_cursor_open(struct tally_map *map, unsigned int how, struct tally_cursor **cursor);

/* Returns 1 and a series that is valid until the next call, 0 at the end, or an error. */
int tally_cursor_next(struct tally_cursor *cursor, const struct tally_series **series);

/* What found no slot: the amounts of a counter, the updates of other kinds. Read as `how` says. */
uint64_t tally_cursor_dropped(const struct tally_cursor *cursor);

void tally_cursor_close(struct tally_cursor *cursor);

/* Makes every series, and the dropped count, read 0. Keys stay. */
int tally_map_clear(struct tally_map *map);

uint64_t tally_map_keys(struct tally_map *map);

/* The shared memory that the map occupies. */
uint64_t tally_map_bytes(const struct tally_map *map);

/* Diagnostics */

/* What a negative result of this library means. The text is static. */
const char *tally_strerror(int error);

/* Why tally_map_open() refuses these options, as static text; or NULL if it does not. */
const char *tally_options_problem(const struct tally_options *options);

/* Replaces the writing of messages to standard error; NULL restores it. */
void tally_set_log(void (*log)(const char *message));

/* How the calling thread adds: "rseq", or "atomic" without rseq or with TALLY_NO_RSEQ=1. */
const char *tally_add_method(void);

/* What the calls above are made of. Compiled programs depend on all of it. */

struct tally_site {
	uintptr_t no_cpus[1]; /* `row` ends here until the map is open, so the library is called */
	const uintptr_t *row;
};

void tally_add_slow(struct tally_counter counter, int64_t amount);
void tally_site_add_slow(struct tally_site *site, const char *name, int64_t amount);

/* Adds to this CPU's cell and returns 1, or does nothing and returns 0. */
TALLY_INLINE int tally_try_add(struct tally_counter counter, int64_t amount);
TALLY_INLINE void tally_site_add(struct tally_site *site, const char *name, int64_t amount);

/* The sequence needs the rseq area of glibc 2.35. */
#if defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 235 && defined(__LP64__)
#if defined(__x86_64__)
#include "arch/x86_64.h"
#elif defined(__aarch64__)
#include "arch/aarch64.h"
#endif
#endif
#ifndef TALLY_HAS_SEQUENCE
#include "arch/generic.h"
#endif

TALLY_INLINE void tally_add(struct tally_counter counter, int64_t amount)
{
	if (__builtin_expect(!tally_try_add(counter, amount), 0))
		tally_add_slow(counter, amount);
}

TALLY_INLINE void tally_site_add(struct tally_site *site, const char *name, int64_t amount)
{
	/* Pairs with the exchange in tally_site_add_slow(): the add's loads depend on this. */
	struct tally_counter counter = { 0, __atomic_load_n(&site->row, __ATOMIC_RELAXED) };

	if (__builtin_expect(!tally_try_add(counter, amount), 0))
		tally_site_add_slow(site, name, amount);
}

#pragma GCC diagnostic pop
#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
