/*
 * Counts order nothing else, so their updates are relaxed. Flags are reached a byte at a time,
 * which is always aligned and never passes the end of a bitmap.
 */
#include "abi/plain.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Holds any sum of cells exactly. */
typedef __int128 wide;

static size_t bitmap_size(const struct plain_counter *counter)
{
	return (counter->slots + CHAR_BIT - 1) / CHAR_BIT;
}

void plain_init(struct plain_counter *counter, const struct tally_abi_counter *config,
		uintptr_t *row, uint32_t cpu_count)
{
	*counter = (struct plain_counter){
		.config = *config,
		.slots = 1,
		.cell_size =
			config->bitness == TALLY_ABI_32_BITS ? sizeof(int32_t) : sizeof(int64_t),
		.cpu_count = cpu_count,
		.shards = row,
	};
	for (uint32_t i = 0; i < config->dimension_count; i++)
		counter->slots *= config->dimensions[i].size;
	counter->file_size = counter->slots * counter->cell_size + 2 * bitmap_size(counter);
	for (uint32_t cpu = 0; cpu < cpu_count; cpu++)
		row[cpu] = 0;
}

/* A store to a hole in a full file system would be SIGBUS. */
static int reserve_pages(void *address, size_t size, int fd)
{
	if (madvise(address, size, MADV_POPULATE_WRITE) == 0)
		return 0;
	if (errno != EINVAL)
		return errno == EFAULT ? -ENOSPC : -errno;
	/* Linux before 5.14. */
	return syscall(SYS_fallocate, (long)fd, 0L, 0L, size) == 0 ? 0 : -errno;
}

static int map_shard(int fd, size_t size, uintptr_t *shard)
{
	struct stat status;
	void *address;
	int err;

	if (fstat(fd, &status) != 0)
		return -errno;
	if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size < size)
		return -EINVAL;
	address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (address == MAP_FAILED)
		return -errno;
	err = reserve_pages(address, size, fd);
	if (err) {
		munmap(address, size);
		return err;
	}
	/* [shard] Mapping before address. Pairs with global_shard(), which running adds call. */
	__atomic_store_n(shard, (uintptr_t)address, __ATOMIC_RELEASE);
	return 0;
}

static uintptr_t global_shard(const struct plain_counter *counter)
{
	/* [shard] Pairs with map_shard(). */
	return __atomic_load_n(&counter->global, __ATOMIC_ACQUIRE);
}

int plain_attach(struct plain_counter *counter, int64_t cpu, int fd)
{
	uintptr_t *shard;
	int err;

	if (cpu < TALLY_ABI_GLOBAL || cpu >= counter->cpu_count)
		return -EINVAL;
	shard = cpu == TALLY_ABI_GLOBAL ? &counter->global : &counter->shards[cpu];
	if (*shard)
		return -EBUSY;
	err = map_shard(fd, counter->file_size, shard);
	if (!err && cpu != TALLY_ABI_GLOBAL)
		counter->attached++;
	return err;
}

/* The global shard, which may be absent, and then the CPUs': n goes from 0 to cpu_count. */
static uintptr_t nth_shard(const struct plain_counter *counter, uint32_t n)
{
	return n == 0 ? global_shard(counter) : counter->shards[n - 1];
}

void plain_detach(struct plain_counter *counter)
{
	for (uint32_t n = 0; n <= counter->cpu_count; n++)
		if (nth_shard(counter, n))
			munmap((void *)nth_shard(counter, n), counter->file_size);
	for (uint32_t cpu = 0; cpu < counter->cpu_count; cpu++)
		counter->shards[cpu] = 0;
	counter->global = 0;
	counter->attached = 0;
}

int64_t plain_slot(const struct plain_counter *counter, const int64_t *indexes)
{
	uint64_t slot = 0;

	for (uint32_t i = 0; i < counter->config.dimension_count; i++) {
		const struct tally_abi_dimension *dimension = &counter->config.dimensions[i];
		uint64_t index = (uint64_t)indexes[i];

		if (index >= dimension->size) {
			bool below = indexes[i] < 0;

			if (!(dimension->flags &
			      (below ? TALLY_ABI_HAS_UNDERFLOW_SLOT : TALLY_ABI_HAS_OVERFLOW_SLOT)))
				return -ERANGE;
			index = below ? dimension->underflow_index : dimension->overflow_index;
		}
		slot = slot * dimension->size + index;
	}
	return (int64_t)slot;
}

static bool is_narrow(const struct plain_counter *counter)
{
	return counter->cell_size == sizeof(int32_t);
}

static int64_t load_cell(const struct plain_counter *counter, uintptr_t shard, uint64_t slot)
{
	if (is_narrow(counter))
		return __atomic_load_n((int32_t *)shard + slot, __ATOMIC_RELAXED);
	return __atomic_load_n((int64_t *)shard + slot, __ATOMIC_RELAXED);
}

static void zero_cell(const struct plain_counter *counter, uintptr_t shard, uint64_t slot)
{
	if (is_narrow(counter))
		__atomic_store_n((int32_t *)shard + slot, 0, __ATOMIC_RELAXED);
	else
		__atomic_store_n((int64_t *)shard + slot, 0, __ATOMIC_RELAXED);
}

/* Returns the value before. */
static int64_t add_to_cell(const struct plain_counter *counter, uintptr_t shard, uint64_t slot,
			   int64_t amount)
{
	if (is_narrow(counter))
		return __atomic_fetch_add((int32_t *)shard + slot, (int32_t)amount,
					  __ATOMIC_RELAXED);
	return __atomic_fetch_add((int64_t *)shard + slot, amount, __ATOMIC_RELAXED);
}

static bool replace_cell(const struct plain_counter *counter, uintptr_t shard, uint64_t slot,
			 int64_t before, int64_t after)
{
	if (is_narrow(counter))
		return __atomic_compare_exchange_n((int32_t *)shard + slot,
						   &(int32_t){ (int32_t)before }, (int32_t)after,
						   true, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
	return __atomic_compare_exchange_n((int64_t *)shard + slot, &before, after, true,
					   __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

static uint8_t *flag_byte(const struct plain_counter *counter, uintptr_t shard, uint64_t slot,
			  uint32_t flag)
{
	size_t bitmap = flag == TALLY_ABI_UNDERFLOWED ? bitmap_size(counter) : 0;

	return (uint8_t *)shard + counter->slots * counter->cell_size + bitmap + slot / CHAR_BIT;
}

static uint8_t flag_bit(uint64_t slot)
{
	return (uint8_t)(1u << slot % CHAR_BIT);
}

/* Returns the flag, or 0. */
static uint32_t read_flag(const struct plain_counter *counter, uintptr_t shard, uint64_t slot,
			  uint32_t flag)
{
	uint8_t byte = __atomic_load_n(flag_byte(counter, shard, slot, flag), __ATOMIC_RELAXED);

	return byte & flag_bit(slot) ? flag : 0;
}

void plain_flag(const struct plain_counter *counter, uintptr_t shard, uint64_t slot, uint32_t flag)
{
	/* A saturated cell comes here on every add. */
	if (!read_flag(counter, shard, slot, flag))
		__atomic_fetch_or(flag_byte(counter, shard, slot, flag), flag_bit(slot),
				  __ATOMIC_RELAXED);
}

static void lower_flag(const struct plain_counter *counter, uintptr_t shard, uint64_t slot,
		       uint32_t flag)
{
	__atomic_fetch_and(flag_byte(counter, shard, slot, flag), (uint8_t)~flag_bit(slot),
			   __ATOMIC_RELAXED);
}

/* Wraps or clamps an exact value to the counter's width. */
static struct tally_abi_value fit(const struct plain_counter *counter, wide exact)
{
	int64_t largest = is_narrow(counter) ? INT32_MAX : INT64_MAX;
	int64_t wrapped = is_narrow(counter) ? (int32_t)exact : (int64_t)exact;
	bool clamps = counter->config.arithmetic == TALLY_ABI_SATURATING;

	if (wrapped == exact)
		return (struct tally_abi_value){ wrapped, 0 };
	if (exact > 0)
		return (struct tally_abi_value){ clamps ? largest : wrapped, TALLY_ABI_OVERFLOWED };
	return (struct tally_abi_value){ clamps ? -largest - 1 : wrapped, TALLY_ABI_UNDERFLOWED };
}

/* What a shard with this value passes on to the global one. */
static int64_t excess(wide value, int64_t step)
{
	int64_t half = step == 1 ? 1 : step / 2;

	if (value > step)
		return half;
	return value < -step ? -half : 0;
}

/* Returns the excess that it has taken out of the shard. A step of 0 takes nothing. */
static int64_t add_to_shard(const struct plain_counter *counter, uintptr_t shard, uint64_t slot,
			    int64_t amount, int64_t step)
{
	struct tally_abi_value after;
	int64_t before, moved = 0;

	if (step == 0 && counter->config.arithmetic == TALLY_ABI_MODULAR) {
		after = fit(counter, (wide)add_to_cell(counter, shard, slot, amount) + amount);
	} else {
		do {
			before = load_cell(counter, shard, slot);
			moved = excess((wide)before + amount, step);
			after = fit(counter, (wide)before + amount - moved);
		} while (!replace_cell(counter, shard, slot, before, after.value));
	}
	if (after.flags)
		plain_flag(counter, shard, slot, after.flags);
	return moved;
}

void plain_add(const struct plain_counter *counter, uint32_t cpu, uint64_t slot, int64_t amount)
{
	uintptr_t shard = counter->shards[cpu < counter->cpu_count ? cpu : 0];
	uintptr_t global = global_shard(counter);
	int64_t moved =
		add_to_shard(counter, shard, slot, amount, global ? counter->config.sum_step : 0);

	if (moved == 0)
		return;
	/*
	 * [move] Out of the CPU's shard before into the global one. Pairs with the fence in
	 * plain_sum(), which could otherwise see the half step in both.
	 */
	__atomic_thread_fence(__ATOMIC_RELEASE);
	add_to_shard(counter, global, slot, moved, 0);
}

struct tally_abi_value plain_read(const struct plain_counter *counter, uintptr_t shard,
				  uint64_t slot)
{
	return (struct tally_abi_value){
		.value = load_cell(counter, shard, slot),
		.flags = read_flag(counter, shard, slot, TALLY_ABI_OVERFLOWED) |
			 read_flag(counter, shard, slot, TALLY_ABI_UNDERFLOWED),
	};
}

struct tally_abi_value plain_sum(const struct plain_counter *counter, uint64_t slot)
{
	struct tally_abi_value value;
	uint32_t flags = 0;
	wide sum = 0;

	for (uint32_t n = 0; n <= counter->cpu_count; n++) {
		uintptr_t shard = nth_shard(counter, n);

		if (!shard)
			continue;
		value = plain_read(counter, shard, slot);
		sum += value.value;
		flags |= value.flags;
		/* [move] The global shard before the CPUs'. Pairs with plain_add(). */
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
	}
	value = fit(counter, sum);
	value.flags |= flags;
	return value;
}

void plain_clear(const struct plain_counter *counter, uint64_t slot)
{
	for (uint32_t n = 0; n <= counter->cpu_count; n++) {
		uintptr_t shard = nth_shard(counter, n);

		if (!shard)
			continue;
		zero_cell(counter, shard, slot);
		lower_flag(counter, shard, slot, TALLY_ABI_OVERFLOWED);
		lower_flag(counter, shard, slot, TALLY_ABI_UNDERFLOWED);
	}
}
