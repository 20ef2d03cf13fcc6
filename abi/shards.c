/* The daemon's side of a counter's shared memory. */
#include "abi/shards.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "abi/command.h"
#include "libcounter/guest.h"

/* A memory policy set through one mapping of shared memory stays with the file. */
static int show_to(tally_abi_place *place, void *context, int cpu, int fd, size_t size)
{
	void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (address == MAP_FAILED)
		return -errno;
	place(context, cpu, address, size);
	munmap(address, size);
	return 0;
}

static int add_file(struct tally_abi_shards *shards, int cpu, tally_abi_place *place, void *context)
{
	size_t size = shards->counter.file_size;
	int fd = memfd_create("tally-shard", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	int err = 0;

	if (fd < 0)
		return -errno;
	shards->fds[shards->count++] = fd;
	if (ftruncate(fd, (off_t)size) != 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
		return -errno;
	if (place)
		err = show_to(place, context, cpu, fd, size);
	return err ?: plain_attach(&shards->counter, cpu, fd);
}

struct tally_abi_shards *abi_shards_alloc(const struct tally_abi_counter *counter)
{
	uint32_t cpus = (uint32_t)tally_row_length();
	struct tally_abi_shards *shards =
		calloc(1, sizeof(*shards) + (cpus + 1) * sizeof(*shards->fds));
	uintptr_t *row = calloc(cpus, sizeof(*row));

	if (!shards || !row) {
		free(shards);
		free(row);
		return NULL;
	}
	plain_init(&shards->counter, counter, row, cpus);
	return shards;
}

int tally_abi_shards_new(const struct tally_abi_counter *counter, tally_abi_place *place,
			 void *context, struct tally_abi_shards **result)
{
	struct tally_abi_shards *shards;
	int err = abi_counter_check(counter);

	if (err)
		return err;
	shards = abi_shards_alloc(counter);
	if (!shards)
		return -ENOMEM;
	for (uint32_t cpu = 0; cpu < shards->counter.cpu_count && !err; cpu++)
		err = add_file(shards, (int)cpu, place, context);
	if (!err && counter->sum_step)
		err = add_file(shards, TALLY_ABI_GLOBAL, NULL, NULL);
	if (err) {
		tally_abi_shards_free(shards);
		return err;
	}
	*result = shards;
	return 0;
}

void tally_abi_shards_free(struct tally_abi_shards *shards)
{
	if (!shards)
		return;
	for (uint32_t i = 0; i < shards->count; i++)
		close(shards->fds[i]);
	plain_detach(&shards->counter);
	free(shards->counter.shards);
	free(shards);
}

int tally_abi_shards_command(const struct tally_abi_shards *shards, uint32_t counter, uint32_t n,
			     struct tally_abi_command *command)
{
	bool global = n == shards->counter.cpu_count;

	if (n >= shards->count)
		return -ENOENT;
	*command = (struct tally_abi_command){
		.handle = counter,
		.type = global ? TALLY_ABI_COUNTER_GLOBAL : TALLY_ABI_COUNTER_CPU,
		.fd = shards->fds[n],
		.shard = { .size = shards->counter.file_size, .cpu = global ? 0 : n },
	};
	return 0;
}

int tally_abi_shards_share(const struct tally_abi_shards *shards, struct tally_abi_app *app,
			   uint32_t session, int timeout_ms)
{
	struct tally_abi_command command = { session, TALLY_ABI_COUNTER,
					     .counter = shards->counter.config };
	int handle = tally_abi_call(app, &command, NULL, timeout_ms);
	int result = handle;

	for (uint32_t n = 0; result >= 0; n++) {
		if (tally_abi_shards_command(shards, (uint32_t)handle, n, &command) != 0)
			return handle;
		result = tally_abi_call(app, &command, NULL, timeout_ms);
	}
	return result;
}

static int64_t find_slot(const struct plain_counter *counter, const uint64_t *indexes)
{
	int64_t checked[TALLY_ABI_MAX_DIMENSIONS] = { 0 };

	for (uint32_t i = 0; i < counter->config.dimension_count; i++) {
		if (indexes[i] >= counter->config.dimensions[i].size)
			return -ERANGE;
		checked[i] = (int64_t)indexes[i];
	}
	return plain_slot(counter, checked);
}

int tally_abi_shards_sum(const struct tally_abi_shards *shards, const uint64_t *indexes,
			 struct tally_abi_value *value)
{
	int64_t slot = find_slot(&shards->counter, indexes);

	if (slot < 0)
		return (int)slot;
	*value = plain_sum(&shards->counter, (uint64_t)slot);
	return 0;
}

int tally_abi_shards_read(const struct tally_abi_shards *shards, int cpu, const uint64_t *indexes,
			  struct tally_abi_value *value)
{
	const struct plain_counter *counter = &shards->counter;
	int64_t slot = find_slot(counter, indexes);
	uintptr_t shard = cpu == TALLY_ABI_GLOBAL ? counter->global : 0;

	if ((uint32_t)cpu < counter->cpu_count)
		shard = counter->shards[cpu];
	if (!shard)
		return -ENOENT;
	if (slot < 0)
		return (int)slot;
	*value = plain_read(counter, shard, (uint64_t)slot);
	return 0;
}

int tally_abi_shards_clear(struct tally_abi_shards *shards, const uint64_t *indexes)
{
	int64_t slot = find_slot(&shards->counter, indexes);

	if (slot < 0)
		return (int)slot;
	plain_clear(&shards->counter, (uint64_t)slot);
	return 0;
}
