#include "agent/lttng/slots.h"

#include <errno.h>
#include <fcntl.h>
#include <numa.h>
#include <numaif.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"

#define TOKEN_SIZE sizeof(uint64_t)
#define MAX_RECORD (TOKEN_SIZE + TALLY_ABI_TEXT_SIZE)

static const struct tally_abi_counter counter = {
	.bitness = TALLY_ABI_64_BITS,
	.dimension_count = 1,
	.dimensions = { { TALLY_ABI_KEY_TOKENS, .size = SLOTS_MAX } },
};

/* The policy stays with the file. Where the kernel refuses it, any node will do. */
static void bind_to_node(void *address, size_t size, int cpu)
{
	int node = numa_available() < 0 ? -1 : numa_node_of_cpu(cpu);
	struct bitmask *nodes;

	if (node < 0)
		return;
	nodes = numa_bitmask_setbit(numa_allocate_nodemask(), (unsigned)node);
	mbind(address, size, MPOL_PREFERRED, nodes->maskp, nodes->size + 1, 0);
	numa_free_nodemask(nodes);
}

static int open_file(const char *directory, const char *name)
{
	char *path = xasprintf("%s/%s", directory, name);
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
	int err = -errno;

	free(path);
	return fd < 0 ? err : fd;
}

/* Programs get our own descriptor, so its lock lasts as long as their mappings. */
static int add_shard(struct slots *slots, const char *directory, uint32_t cpu)
{
	struct tally_abi_shards *shards = slots->shards;
	size_t size = shards->counter.file_size;
	char *name = xasprintf("cpu%u", cpu);
	int fd = open_file(directory, name);
	void *address;

	free(name);
	if (fd < 0)
		return fd;
	shards->fds[shards->count++] = fd;
	slots->is_unshared &= flock(fd, LOCK_EX | LOCK_NB) == 0;
	if (flock(fd, LOCK_SH | LOCK_NB) != 0 || ftruncate(fd, (off_t)size) != 0)
		return -errno;
	address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (address == MAP_FAILED)
		return -errno;
	bind_to_node(address, size, (int)cpu);
	shards->counter.shards[cpu] = (uintptr_t)address;
	return 0;
}

static int64_t *cell_of(const struct slots *slots, uint32_t cpu, size_t slot)
{
	return (int64_t *)slots->shards->counter.shards[cpu] + slot;
}

/* A program that touched a page for which there is no room would get SIGBUS. */
static int reserve(struct slots *slots, size_t count)
{
	size_t page = (size_t)getpagesize();

	for (; slots->reserved < count; slots->reserved += page / sizeof(int64_t))
		for (uint32_t cpu = 0; cpu < slots->shards->count; cpu++)
			if (madvise(cell_of(slots, cpu, slots->reserved), page,
				    MADV_POPULATE_WRITE))
				return errno == EFAULT ? -ENOSPC : -errno;
	return 0;
}

/* A record that was cut short never had its slot handed out, and is written over. */
static int read_list(struct slots *slots)
{
	char *bytes;
	size_t size;
	int err = file_read_to_end(slots->list, SLOTS_MAX * MAX_RECORD, &bytes, &size);

	if (err)
		return err;
	while (slots->list_size + TOKEN_SIZE < size && slots_count(slots) < SLOTS_MAX) {
		const char *record = bytes + slots->list_size;
		size_t length = TOKEN_SIZE + strlen(record + TOKEN_SIZE);

		err = length < MAX_RECORD ? 0 : -EBADMSG;
		if (err || slots->list_size + length == size)
			break;
		dictionary_add(&slots->owners, record, length, NULL);
		slots->list_size += length + 1;
	}
	free(bytes);
	return err ?: ftruncate(slots->list, (off_t)slots->list_size) ? -errno : 0;
}

int slots_open(struct slots *slots, const char *directory, struct error *error)
{
	int err = mkdir(directory, S_IRWXU) == 0 || errno == EEXIST ? 0 : -errno;

	*slots = (struct slots){ .shards = alloc_checked(abi_shards_alloc(&counter)),
				 .list = err ?: open_file(directory, "slots"),
				 .is_unshared = true };
	err = slots->list < 0 ? slots->list : read_list(slots);
	for (uint32_t cpu = 0; !err && cpu < slots->shards->counter.cpu_count; cpu++)
		err = add_shard(slots, directory, cpu);
	err = err ?: reserve(slots, slots_count(slots));
	return err ? error_set(error, err, "cannot use %s: %s", directory, strerror(-err)) : 0;
}

void slots_close(struct slots *slots)
{
	if (slots->shards && slots->list >= 0)
		close(slots->list);
	tally_abi_shards_free(slots->shards);
	dictionary_free(&slots->owners);
}

bool slots_forget(struct slots *slots)
{
	if (ftruncate(slots->list, 0) != 0)
		return false;
	dictionary_free(&slots->owners);
	slots->list_size = 0;
	return true;
}

static int append(struct slots *slots, const char *record, size_t size)
{
	int err = slots_count(slots) < SLOTS_MAX ? reserve(slots, slots_count(slots) + 1) : -E2BIG;
	ssize_t written;

	if (err)
		return err;
	written = pwrite(slots->list, record, size, (off_t)slots->list_size);
	if (written != (ssize_t)size)
		return written < 0 ? -errno : -ENOSPC;
	slots->list_size += size;
	return 0;
}

int64_t slots_find(struct slots *slots, uint64_t token, const char *event)
{
	char record[MAX_RECORD];
	size_t length = TOKEN_SIZE + strlen(event);
	const struct dictionary_entry *entry;
	int err;

	memcpy(record, &token, TOKEN_SIZE);
	memcpy(record + TOKEN_SIZE, event, length - TOKEN_SIZE + 1);
	entry = dictionary_find(&slots->owners, record, length);
	err = entry ? 0 : append(slots, record, length + 1);
	if (err)
		return err;
	entry = entry ?: dictionary_add(&slots->owners, record, length, NULL);
	return entry - slots->owners.entries.items;
}

uint64_t slot_token(const struct slots *slots, size_t slot)
{
	uint64_t token;

	memcpy(&token, slots->owners.entries.items[slot].key, TOKEN_SIZE);
	return token;
}

const char *slot_event(const struct slots *slots, size_t slot)
{
	return slots->owners.entries.items[slot].key + TOKEN_SIZE;
}

/* Programs add atomically, so none of their hits falls between the reading and the zero. */
int64_t slot_take(const struct slots *slots, size_t slot)
{
	uint64_t hits = 0;

	for (uint32_t cpu = 0; cpu < slots->shards->count; cpu++) {
		int64_t *cell = cell_of(slots, cpu, slot);

		if (__atomic_load_n(cell, __ATOMIC_RELAXED))
			hits += (uint64_t)__atomic_exchange_n(cell, 0, __ATOMIC_RELAXED);
	}
	return (int64_t)hits;
}
