/*
 * A counter in the layout of the LTTng-UST ABI, which other software reads and writes too.
 *
 * Each shard is a file of its own with no header: a signed cell per slot, an overflow bitmap and
 * an underflow bitmap. Any thread of any process may write to any shard, so every update is
 * atomic. Adding, reading and clearing are lock-free and safe in signal handlers.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <tally/abi.h>

struct plain_counter {
	struct tally_abi_counter config;
	uint64_t slots;
	size_t cell_size; /* slot n is at n * cell_size in each shard */
	size_t file_size;
	uint32_t cpu_count;
	uint32_t attached; /* CPUs */
	uintptr_t *shards; /* the address of each CPU's, or 0 */
	uintptr_t global;
};

/* The configuration has passed abi_counter_check(). `row` has room for `cpu_count` addresses. */
void plain_init(struct plain_counter *counter, const struct tally_abi_counter *config,
		uintptr_t *row, uint32_t cpu_count);

/*
 * Maps the shard of a CPU, or of TALLY_ABI_GLOBAL, and reserves its pages. The descriptor stays
 * the caller's. -EINVAL: no such CPU, or the file is too short. -EBUSY: it has one already.
 */
int plain_attach(struct plain_counter *counter, int64_t cpu, int fd);

/* Unmaps the shards, once nobody can be adding. */
void plain_detach(struct plain_counter *counter);

/* Whether every CPU has its shard, as all that follows requires. The global one is optional. */
static inline bool plain_is_ready(const struct plain_counter *counter)
{
	return counter->attached == counter->cpu_count;
}

/* To a cell from 0 to below this, adding 1 raises no flag and moves no half step. */
static inline int64_t plain_quiet_limit(const struct plain_counter *counter)
{
	int64_t largest = counter->cell_size == sizeof(int32_t) ? INT32_MAX : INT64_MAX;

	return counter->config.sum_step ? counter->config.sum_step : largest;
}

/* For an unsigned value, such as a daemon's answer: what is too large must not turn negative. */
static inline int64_t plain_index(uint64_t value)
{
	return value > INT64_MAX ? INT64_MAX : (int64_t)value;
}

/*
 * The slot for an index per dimension. One out of range goes to its dimension's underflow or
 * overflow slot; without that, the result is -ERANGE.
 */
int64_t plain_slot(const struct plain_counter *counter, const int64_t *indexes);

/* A CPU number out of range, as from a failed sched_getcpu(), stands for CPU 0. */
void plain_add(const struct plain_counter *counter, uint32_t cpu, uint64_t slot, int64_t amount);

/* Raises TALLY_ABI_OVERFLOWED or TALLY_ABI_UNDERFLOWED in the shard at that address. */
void plain_flag(const struct plain_counter *counter, uintptr_t shard, uint64_t slot, uint32_t flag);

struct tally_abi_value plain_read(const struct plain_counter *counter, uintptr_t shard,
				  uint64_t slot);

/* Over all shards, wrapped or clamped to the counter's width. */
struct tally_abi_value plain_sum(const struct plain_counter *counter, uint64_t slot);

void plain_clear(const struct plain_counter *counter, uint64_t slot);
