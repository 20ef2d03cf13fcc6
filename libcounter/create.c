#include "libcounter/create.h"

#include "libcounter/description.h"
#include "libcounter/shape.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define MIB ((uint64_t)1 << 20)
#define AVERAGE_KEY_BYTES 256
#define INDEX_BYTES_PER_KEY 64 /* all its sizes so far, and some for lost races */
#define BOX_WORDS 3 /* twice this is a box for a global cell, its baseline and its estimate */
#define AVERAGE_GROUPS 2
#define SMALL_MAP_KEY_BYTES (32 * MIB)
#define SMALL_MAP_CELL_BYTES (256 * MIB)
#define LIVE_SHARES 1024
#define RESERVED_LIVE_SHARES 16

/* What one group of every slot can take: all lanes, their baselines, and the tables for both. */
static uint64_t bytes_per_group(const struct tally_description *description,
				const struct tally_shape *shape)
{
	uint32_t chunks = tally_chunk_count(shape->chunking, description->capacity);
	uint64_t cells = description->capacity * shape->chunking.slot_cells +
			 tally_chunk_cells(shape->chunking, chunks - 1);
	uint64_t words = cells * (shape->lanes + BOX_WORDS);
	uint64_t padding = (uint64_t)chunks * shape->lanes * 2 * TALLY_CACHE_LINE;

	return 2 * (words * sizeof(int64_t) + padding);
}

/*
 * Holes cost nothing, but a file of terabytes alarms people and backups. So a small map has room
 * for the worst case, and a large one for generous averages.
 */
static uint64_t wanted_size(const struct tally_description *description)
{
	struct tally_shape shape = tally_shape_of(description);
	uint64_t capacity = description->capacity;
	uint64_t group = bytes_per_group(description, &shape);
	uint64_t keys = capacity * (AVERAGE_KEY_BYTES + INDEX_BYTES_PER_KEY) + TALLY_KEY_MAX;
	uint64_t cells = group * shape.groups;

	if (description->kind == TALLY_LIVE_GAUGE)
		cells *= description->reserve ? RESERVED_LIVE_SHARES : LIVE_SHARES;
	if (description->reserve)
		return keys + cells;
	return keys + tally_min(capacity * TALLY_KEY_MAX, SMALL_MAP_KEY_BYTES) +
	       tally_min(cells, group * AVERAGE_GROUPS + SMALL_MAP_CELL_BYTES);
}

/* Going past RLIMIT_FSIZE would raise SIGXFSZ. */
static uint64_t largest_size(void)
{
	struct rlimit limit = { .rlim_cur = RLIM_INFINITY };

	getrlimit(RLIMIT_FSIZE, &limit);
	return tally_min(limit.rlim_cur, TALLY_FILE_MAX) & -(uint64_t)tally_page_size();
}

/* Keeps those who choose the keys from choosing collisions. */
static uint64_t random_seed(void)
{
	struct timespec now;
	uint64_t seed;

	if (getrandom(&seed, sizeof(seed), GRND_NONBLOCK) == sizeof(seed))
		return seed;
	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_nsec << 32 ^ (uint64_t)now.tv_sec ^ (uintptr_t)&now;
}

/* Differs between the maps of one process, and mostly between those of two. */
static uint32_t next_map_number(void)
{
	static uint32_t made;

	return (uint32_t)getpid() + __atomic_fetch_add(&made, 1, __ATOMIC_RELAXED);
}

/* In small steps, because a signal undoes a whole call. */
static int reserve_all(int fd, uint64_t size)
{
	for (uint64_t done = 0; done < size;) {
		uint64_t step = tally_min(size - done, MIB / 4);
		int err = posix_fallocate(fd, (off_t)done, (off_t)step);

		if (err && err != EINTR)
			return -err;
		done += err ? 0 : step;
	}
	return 0;
}

/* Leaves the header in the file's byte order. */
static int write_header(int fd, struct tally_header *header, const struct tally_options *options)
{
	struct tally_description *description = &header->description;
	size_t size = sizeof(*header) + tally_texts_size(description);
	uint64_t bounds[options->bound_count + 1];
	const struct iovec pieces[] = {
		{ header, sizeof(*header) },
		{ bounds, options->bound_count * sizeof(*bounds) },
		{ (void *)options->labels, description->labels_size },
		{ (void *)options->help, description->help_size },
	};
	ssize_t written;

	tally_bounds_convert(bounds, options->bounds, options->bound_count);
	description->checksum =
		tally_description_checksum(description, bounds, options->labels, options->help);
	tally_description_convert(description);
	header->reserved = le(header->reserved);
	header->used = le(header->used);
	written = pwritev(fd, pieces, sizeof(pieces) / sizeof(*pieces), 0);
	if (written < 0)
		return -errno;
	return (size_t)written == size ? 0 : -ENOSPC;
}

int tally_format(int fd, const struct tally_recipe *recipe)
{
	const struct tally_options *options = &recipe->options;
	struct tally_header header = { .description = recipe->description };
	struct tally_description *description = &header.description;
	uint64_t heap_start = sizeof(header) + tally_texts_size(description);
	uint64_t wanted, size;
	int err;

	header.reserved = tally_round_up(heap_start, tally_page_size());
	header.used = heap_start + tally_stagger(next_map_number());
	wanted = tally_round_up(header.used + wanted_size(description), tally_page_size());
	if (options->reserve)
		header.reserved = wanted;
	size = description->file_size = tally_min(wanted, largest_size());
	if (size < header.reserved || size <= header.used)
		return -EFBIG;
	description->seed = random_seed();
	/* While the file is still short, tmpfs sees no reason to give the header a huge page. */
	err = write_header(fd, &header, options);
	if (!err && ftruncate(fd, (off_t)size) != 0)
		err = -errno;
	return err || !options->reserve ? err : reserve_all(fd, size);
}
