/*
 * Adding, beyond the inline code: on an rseq lane if this thread can, else on an atomic lane, else
 * on the global one. An rseq add is a plain store, so no other kind of writer shares its cell.
 */
#include "libcounter/add.h"

#include <errno.h>

#include "libcounter/arch/getcpu.h"
#include "libcounter/estimates.h"

/* A debugger that steps through the sequence aborts it every time. */
#define RSEQ_ATTEMPTS 3

static bool atomics_forced;

void tally_force_atomics(void)
{
	__atomic_store_n(&atomics_forced, true, __ATOMIC_RELAXED);
}

bool tally_uses_rseq(void)
{
	return tally_libc_has_rseq() && !tally_relaxed(&atomics_forced);
}

const char *tally_add_method(void)
{
	return tally_rseq_cpu() < 0 || tally_relaxed(&atomics_forced) ? "atomic" : "rseq";
}

/* Any number is correct; the true one avoids contention. */
static uint32_t current_cpu(void)
{
	int cpu = tally_rseq_cpu();

	if (cpu < 0) {
		int saved_errno = errno;

		cpu = tally_getcpu();
		errno = saved_errno;
	}
	return cpu < 0 ? 0 : (uint32_t)cpu;
}

void tally_drop(struct tally_map *map, uint64_t amount)
{
	if (map && map->writable)
		le_add(&map->header->dropped[current_cpu() % TALLY_DROPPED_STRIPES].count, amount);
}

static __attribute__((noinline)) uintptr_t fill(struct tally_row *row, size_t entry, uint32_t lane)
{
	struct tally_map *map = row->map;
	struct tally_place place = tally_place_of(row);
	uintptr_t chunk;

	/* Nothing may be added that the estimate would have no room to show. */
	if (map->options.sum_step && !tally_estimates_claim(map, place))
		return 0;
	chunk = (uintptr_t)tally_lane_claim(map, place, lane);
	/* Pairs with chunk_of(), and with the loads of the inline add that depend on this word. */
	if (chunk)
		tally_release(&row->chunks[entry], chunk);
	return chunk;
}

static uintptr_t chunk_of(struct tally_row *row, size_t entry, uint32_t lane)
{
	uintptr_t chunk = tally_acquire(&row->chunks[entry]);

	return chunk ? chunk : fill(row, entry, lane);
}

/* The file may have been made where fewer CPUs, or more, were to be seen. */
static uint32_t usable_cpus(const struct tally_row *row)
{
	return (uint32_t)tally_min(row->length, row->map->cpus);
}

static bool add_with_rseq(struct tally_row *row, uintptr_t cell, int64_t amount)
{
	if (row->map->options.sum_step || tally_relaxed(&atomics_forced))
		return false;
	for (int attempt = 0; attempt < RSEQ_ATTEMPTS; attempt++) {
		uint32_t cpu = (uint32_t)tally_rseq_cpu();

		if (cpu >= usable_cpus(row) || !chunk_of(row, cpu, cpu))
			break;
		if (tally_try_add((struct tally_counter){ cell, row->chunks }, amount))
			return true;
	}
	return false;
}

static bool add_atomically(struct tally_row *row, uint32_t cpu, uintptr_t cell, int64_t amount)
{
	uint64_t step = row->map->options.sum_step;
	uint32_t cpus = usable_cpus(row);
	int64_t *value, old, new;
	uintptr_t chunk;

	if (cpu >= cpus)
		cpu = cpus > 1 ? cpu % cpus : 0;
	chunk = chunk_of(row, row->length + cpu, row->map->cpus + cpu);
	if (!chunk)
		return false;
	value = (int64_t *)(chunk + cell);
	old = le_relaxed(value);
	/* A count orders nothing, until count_crossings() in estimates.c publishes it. */
	do {
		if (__builtin_add_overflow(old, amount, &new))
			return false;
	} while (!le_exchange_with(value, &old, new, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
	if (step && (uint64_t)old / step != (uint64_t) new / step)
		tally_estimate_refresh(row->map, tally_place_of(row),
				       (uint32_t)(cell / sizeof(old)));
	return true;
}

static __attribute__((noinline)) bool add_globally(struct tally_row *row, uintptr_t cell,
						   tally_sum amount)
{
	struct tally_map *map = row->map;
	tally_wide *cells = tally_shared_claim(map, tally_place_of(row), TALLY_LANE_GLOBAL);
	uint32_t number = (uint32_t)(cell / sizeof(int64_t));

	if (!cells || tally_wide_add(map, &cells[number], amount) != 0)
		return false;
	if (map->options.sum_step)
		tally_estimate_refresh(map, tally_place_of(row), number);
	return true;
}

/* `cpu` is from current_cpu(). */
static bool add_anyhow(struct tally_row *row, uint32_t cpu, uintptr_t cell, int64_t amount)
{
	return row->chunk != TALLY_NO_CHUNK &&
	       (add_with_rseq(row, cell, amount) || add_atomically(row, cpu, cell, amount) ||
		add_globally(row, cell, tally_sum_of(amount)));
}

/* Returns false, for the callers below to pass on. */
static bool drop(const struct tally_row *row, uint64_t amount)
{
	tally_drop(row->map, amount);
	return false;
}

bool tally_add_checked(struct tally_counter counter, int64_t amount)
{
	struct tally_row *row = tally_row_of(counter.row);

	if (add_anyhow(row, current_cpu(), counter.cell, amount))
		return true;
	if (!row->map || row->map->options.kind != TALLY_COUNTER)
		return drop(row, 1);
	return drop(row, amount < 0 ? -(uint64_t)amount : (uint64_t)amount);
}

/* Without rseq, this is every add. */
__attribute__((flatten)) void tally_add_slow(struct tally_counter counter, int64_t amount)
{
	tally_add_checked(counter, amount);
}

/* `cell` is the first of a group. */
static bool add_to_sum(struct tally_row *row, uint32_t cpu, uintptr_t cell, uint64_t value)
{
	cell += TALLY_GROUP_BUCKETS * sizeof(int64_t);
	return (value > INT64_MAX ? add_globally(row, cell, (tally_sum){ value, 0 })
				  : add_anyhow(row, cpu, cell, (int64_t)value)) ||
	       drop(row, 1);
}

static __attribute__((noinline)) void finish_slowly(struct tally_row *row, uintptr_t cell,
						    uint64_t value)
{
	/* Pairs with fill(): only the inline add may have seen that this row is ready. */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	add_to_sum(row, current_cpu(), cell, value);
}

/* Without rseq, this is every observation. */
static __attribute__((noinline, flatten)) bool
observe_slowly(struct tally_row *first, uintptr_t cell, uint32_t bucket, uint64_t value)
{
	uint32_t group = bucket / TALLY_GROUP_BUCKETS, cpu = current_cpu();
	struct tally_row *row = tally_group_row(first, group);

	if (!add_anyhow(row, cpu, cell + bucket % TALLY_GROUP_BUCKETS * sizeof(int64_t), 1))
		return drop(row, 1);
	return add_to_sum(row, cpu, cell, value);
}

bool tally_observe_checked(struct tally_histogram histogram, uint64_t value)
{
	struct tally_row *first = tally_row_of(histogram.row);

	if (first->chunk == TALLY_NO_CHUNK)
		return drop(first, 1);
	return observe_slowly(first, histogram.cell, tally_bucket_of(first->map, value), value);
}

void tally_observe(struct tally_histogram histogram, uint64_t value)
{
	struct tally_row *first = tally_row_of(histogram.row);
	struct tally_counter count, sum;
	uint32_t bucket;

	if (first->chunk == TALLY_NO_CHUNK) {
		tally_drop(first->map, 1);
		return;
	}
	bucket = tally_bucket_of(first->map, value);
	count.cell = histogram.cell + bucket % TALLY_GROUP_BUCKETS * sizeof(int64_t);
	count.row = histogram.row +
		    bucket / TALLY_GROUP_BUCKETS * first->map->row_size / sizeof(uintptr_t);
	sum = (struct tally_counter){ histogram.cell + TALLY_GROUP_BUCKETS * sizeof(int64_t),
				      count.row };
	if (!tally_try_add(count, 1))
		observe_slowly(first, histogram.cell, bucket, value);
	else if (value > INT64_MAX || !tally_try_add(sum, (int64_t)value))
		finish_slowly(tally_row_of(sum.row), histogram.cell, value);
}
