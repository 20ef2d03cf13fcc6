/* Counters in the ABI's own layout. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "abi/plain.h"
#include "libcounter/guest.h"
#include "tests/unit/wire.h"

#define CPUS 3
#define SLOTS 11
#define GLOBAL CPUS /* in the model */

typedef __int128 wide;

static struct plain_counter counter;
static uintptr_t row[CPUS];

static struct tally_abi_counter one_dimension(uint32_t bitness, uint64_t size)
{
	return (struct tally_abi_counter){ .bitness = bitness,
					   .dimension_count = 1,
					   .dimensions = { { .size = size } } };
}

static void set_up(struct tally_abi_counter config)
{
	plain_init(&counter, &config, row, CPUS);
	for (int cpu = config.sum_step ? TALLY_ABI_GLOBAL : 0; cpu < CPUS; cpu++) {
		int fd = new_file(counter.file_size);

		ck_assert(!plain_is_ready(&counter));
		ck_assert_int_eq(plain_attach(&counter, cpu, fd), 0);
		close(fd);
	}
	ck_assert(plain_is_ready(&counter));
}

static void assert_image(FILE *images, uint32_t cpu)
{
	static struct capture_record image;

	ck_assert(read_record(images, &image));
	assert_bytes((void *)row[cpu], counter.file_size, image.bytes, image.size);
}

START_TEST(files_are_as_liblttng_ust_writes_them)
{
	FILE *images = open_capture("shm-images");

	set_up(one_dimension(TALLY_ABI_64_BITS, 10));
	plain_add(&counter, 0, 0, 3);
	plain_add(&counter, 0, 1, 10);
	plain_add(&counter, 0, 2, 2);
	assert_image(images, 0);
	assert_image(images, 1);
	for (uint32_t bitness = TALLY_ABI_32_BITS; bitness <= TALLY_ABI_64_BITS; bitness++) {
		plain_detach(&counter);
		set_up(one_dimension(bitness, 100));
		plain_add(&counter, 0, 3,
			  (bitness == TALLY_ABI_32_BITS ? INT32_MAX : INT64_MAX) - 1);
		for (int i = 0; i < 3; i++)
			plain_add(&counter, 0, 3, 1);
		assert_image(images, 0);
	}
	fclose(images);
}
END_TEST

START_TEST(each_flag_is_its_own_bit)
{
	set_up(one_dimension(TALLY_ABI_32_BITS, 100));
	for (uint64_t slot = 0; slot < 100; slot++) {
		unsigned char expected[426] = { 0 };

		plain_flag(&counter, row[0], slot, TALLY_ABI_OVERFLOWED);
		plain_flag(&counter, row[0], 99 - slot, TALLY_ABI_UNDERFLOWED);
		plain_clear(&counter, slot ^ 1);
		expected[400 + slot / 8] = (unsigned char)(1u << slot % 8);
		expected[413 + (99 - slot) / 8] = (unsigned char)(1u << (99 - slot) % 8);
		ck_assert_mem_eq((void *)row[0], expected, sizeof(expected));
		plain_clear(&counter, slot);
		plain_clear(&counter, 99 - slot);
	}
}
END_TEST

struct cell {
	wide value;
	uint32_t flags;
};

static void model_add(struct cell *cell, wide amount)
{
	wide range = (wide)1 << 8 * counter.cell_size, most = range / 2 - 1, least = -range / 2;
	bool clamps = counter.config.arithmetic == TALLY_ABI_SATURATING;

	cell->value += amount;
	if (cell->value > most) {
		cell->flags |= TALLY_ABI_OVERFLOWED;
		cell->value = clamps ? most : least + (cell->value - least) % range;
	} else if (cell->value < least) {
		cell->flags |= TALLY_ABI_UNDERFLOWED;
		cell->value = clamps ? least : most - (most - cell->value) % range;
	}
}

static bool agrees(struct tally_abi_value value, struct cell expected)
{
	return value.value == expected.value && value.flags == expected.flags;
}

static bool matches_model(const struct cell *cells, uint64_t slot)
{
	struct cell sum = { 0 };
	wide exact = 0;

	for (int i = 0; i <= GLOBAL; i++) {
		uintptr_t shard = i == GLOBAL ? counter.global : row[i];

		if (shard && !agrees(plain_read(&counter, shard, slot), cells[i]))
			return false;
		exact += cells[i].value;
		sum.flags |= cells[i].flags;
	}
	model_add(&sum, exact);
	return agrees(plain_sum(&counter, slot), sum);
}

static void model_hit(struct cell *cells, uint32_t cpu, int64_t amount)
{
	int64_t step = counter.config.sum_step;
	wide after = cells[cpu].value + amount;
	wide moved = (wide)((after > step) - (after < -step)) * (step / 2);

	model_add(&cells[cpu], amount - moved);
	model_add(&cells[GLOBAL], moved);
}

START_TEST(arithmetic_matches_a_wide_model)
{
	static const int64_t steps[] = { 0, 7, 1000, INT32_MAX };
	struct tally_abi_counter config = one_dimension((uint32_t)_i % 2, SLOTS);
	struct cell model[SLOTS][CPUS + 1] = { 0 };
	uint64_t seed = (uint64_t)_i;

	config.arithmetic = (uint32_t)_i / 2 % 2;
	config.sum_step = steps[_i / 4];
	set_up(config);
	for (int i = 0; i < 50000; i++) {
		uint64_t slot = next_random(&seed) % SLOTS;
		uint32_t cpu = (uint32_t)(next_random(&seed) % CPUS);
		int64_t amount = (int64_t)next_random(&seed) >> (slot * 6 + next_random(&seed) % 4);

		if (next_random(&seed) % 20 == 0) {
			plain_clear(&counter, slot);
			memset(model[slot], 0, sizeof(model[slot]));
		}
		plain_add(&counter, cpu, slot, amount);
		model_hit(model[slot], cpu, amount);
		if (!matches_model(model[slot], slot))
			ck_abort_msg("add %d", i);
	}
}
END_TEST

static void *add_many(void *unused)
{
	for (uint32_t i = 0; i < 500000; i++)
		plain_add(&counter, i % 2 ? 0 : UINT32_MAX, 1, 1);
	return unused;
}

START_TEST(threads_that_share_a_shard_lose_nothing)
{
	struct tally_abi_counter config = one_dimension((uint32_t)_i % 2, 2);
	pthread_t threads[4];

	config.sum_step = _i / 2;
	set_up(config);
	for (int i = 0; i < 4; i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, add_many, NULL), 0);
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
	ck_assert_int_eq(plain_sum(&counter, 1).value, 2000000);
	ck_assert_int_le(plain_read(&counter, row[0], 1).value, config.sum_step ?: 2000000);
}
END_TEST

START_TEST(indexes_find_their_slots)
{
	struct tally_abi_counter config = {
		.dimension_count = 4,
		.dimensions = {
			{ .size = 2 },
			{ .flags = TALLY_ABI_HAS_UNDERFLOW_SLOT, .size = 3, .underflow_index = 2 },
			{ .flags = TALLY_ABI_HAS_OVERFLOW_SLOT, .size = 5, .overflow_index = 4 },
			{ .size = 7 },
		},
	};

	plain_init(&counter, &config, row, CPUS);
	ck_assert_uint_eq(counter.file_size, 210 * 4 + 2 * 27);
	ck_assert_int_eq(plain_slot(&counter, (int64_t[]){ 1, 1, 2, 3 }), 105 + 35 + 14 + 3);
	ck_assert_int_eq(plain_slot(&counter, (int64_t[]){ 0, INT64_MIN, 5, 0 }), 70 + 28);
	ck_assert_int_eq(plain_slot(&counter, (int64_t[]){ 0, 0, plain_index(UINT64_MAX), 0 }), 28);
	ck_assert_int_eq(plain_slot(&counter, (int64_t[]){ 0, 3, 0, 0 }), -ERANGE);
	ck_assert_int_eq(plain_slot(&counter, (int64_t[]){ 0, 0, -1, 0 }), -ERANGE);
	ck_assert_int_eq(plain_slot(&counter, (int64_t[]){ 0, 0, 0, 7 }), -ERANGE);
}
END_TEST

START_TEST(only_sound_files_are_attached_and_their_pages_are_reserved)
{
	struct tally_abi_counter config = one_dimension(TALLY_ABI_64_BITS, 4096);
	struct stat status;
	int fd, ends[2];

	plain_init(&counter, &config, row, CPUS);
	fd = new_file(counter.file_size);
	ck_assert_int_eq(pipe(ends), 0);
	ck_assert_int_eq(plain_attach(&counter, 0, ends[0]), -EINVAL);
	ck_assert_int_eq(plain_attach(&counter, 0, new_file(counter.file_size - 1)), -EINVAL);
	ck_assert_int_eq(plain_attach(&counter, CPUS, fd), -EINVAL);
	ck_assert_int_eq(plain_attach(&counter, UINT32_MAX, fd), -EINVAL);
	ck_assert_int_eq(plain_attach(&counter, 0, fd), 0);
	ck_assert_int_eq(plain_attach(&counter, 0, fd), -EBUSY);
	ck_assert_int_eq(fstat(fd, &status), 0);
	ck_assert_int_ge(status.st_blocks * 512, status.st_size);
}
END_TEST

static void check_untouched(void *context, int cpu, void *address, size_t size)
{
	unsigned char resident = 1;

	ck_assert_int_eq(cpu, (*(int *)context)++);
	ck_assert_int_eq(mincore(address, size, &resident), 0);
	ck_assert_uint_eq(resident & 1u, 0);
}

static void attach_shards(const struct tally_abi_shards *shards)
{
	struct tally_abi_command command;

	for (uint32_t n = 0; tally_abi_shards_command(shards, 5, n, &command) == 0; n++) {
		int64_t cpu = command.shard.cpu;

		ck_assert(command.handle == 5 && command.shard.size == counter.file_size);
		ck_assert_int_eq(ftruncate(command.fd, 0), -1);
		if (command.type == TALLY_ABI_COUNTER_GLOBAL)
			cpu = TALLY_ABI_GLOBAL;
		ck_assert_int_eq(plain_attach(&counter, cpu, command.fd), 0);
	}
	ck_assert(plain_is_ready(&counter));
}

START_TEST(a_daemon_reads_what_is_added_to_its_shards)
{
	struct tally_abi_counter config = { .dimension_count = 2,
					    .sum_step = 10,
					    .dimensions = { { .size = 2 }, { .size = 3 } } };
	size_t descriptors = count_descriptors();
	uint32_t cpus = (uint32_t)tally_row_length();
	const uint64_t indexes[] = { 1, 1 };
	struct tally_abi_shards *shards;
	struct tally_abi_value value;
	uintptr_t addresses[cpus];
	int placed = 0;

	ck_assert_int_eq(tally_abi_shards_new(&config, check_untouched, &placed, &shards), 0);
	ck_assert_int_eq(placed, cpus);
	plain_init(&counter, &config, addresses, cpus);
	attach_shards(shards);
	plain_add(&counter, cpus - 1, 4, 12);
	ck_assert(tally_abi_shards_sum(shards, indexes, &value) == 0 && value.value == 12);
	ck_assert(tally_abi_shards_read(shards, placed - 1, indexes, &value) == 0 &&
		  value.value == 7);
	ck_assert(tally_abi_shards_read(shards, TALLY_ABI_GLOBAL, indexes, &value) == 0 &&
		  value.value == 5);
	ck_assert_int_eq(tally_abi_shards_read(shards, placed, indexes, &value), -ENOENT);
	ck_assert_int_eq(tally_abi_shards_sum(shards, (uint64_t[]){ 0, 3 }, &value), -ERANGE);
	ck_assert_int_eq(tally_abi_shards_clear(shards, indexes), 0);
	ck_assert_int_eq(plain_sum(&counter, 4).value, 0);
	plain_detach(&counter);
	counter.shards = NULL;
	tally_abi_shards_free(shards);
	ck_assert_uint_eq(count_descriptors(), descriptors);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, files_are_as_liblttng_ust_writes_them);
	tcase_add_test(tests, each_flag_is_its_own_bit);
	tcase_add_loop_test(tests, arithmetic_matches_a_wide_model, 0, 16);
	tcase_add_loop_test(tests, threads_that_share_a_shard_lose_nothing, 0, 6);
	tcase_add_test(tests, indexes_find_their_slots);
	tcase_add_test(tests, only_sound_files_are_attached_and_their_pages_are_reserved);
	tcase_add_test(tests, a_daemon_reads_what_is_added_to_its_shards);
}
