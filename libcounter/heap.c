/*
 * Allocation in the file. Memory is reserved before it is handed out, so a full file system fails
 * here and not with SIGBUS later. Reserving is idempotent and nothing is ever freed: a process that
 * dies here costs at most the bytes that it was taking.
 */
#include "libcounter/view.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

#define BATCH_SHARE 8 /* reserve this fraction of the heap ahead of need */
#define BATCH_MAX (128u << 10)

/* For kernels before 5.14: this futex call adds 0 to a word, or fails where a store would fault. */
static bool touch_pages(char *start, size_t size)
{
	const long add_zero = FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0);

	for (char *page = start; page < start + size; page += tally_page_size())
		if (syscall(SYS_futex, page, (long)FUTEX_WAKE_OP_PRIVATE, 0L, 0L, page, add_zero) <
		    0)
			return false;
	return true;
}

bool tally_populate(char *base, uint64_t from, uint64_t to)
{
	uint64_t start = from & -(uint64_t)tally_page_size();
	size_t size = (size_t)(to - start);
	int saved_errno = errno;
	bool done = madvise(base + start, size, MADV_POPULATE_WRITE) == 0 ||
		    (errno == EINVAL && touch_pages(base + start, size));

	errno = saved_errno;
	return done;
}

/* Raises `reserved` from the value that the caller saw to at least `needed`. */
static bool reserve(struct tally_map *map, uint64_t reserved, uint64_t needed)
{
	uint64_t page = tally_page_size();
	uint64_t ahead = tally_min(needed / BATCH_SHARE, BATCH_MAX);
	uint64_t least = tally_min(tally_round_up(needed, page), map->file_size);
	uint64_t end = tally_min(tally_round_up(needed + ahead, page), map->file_size);
	char *base = tally_window_over(map, end);

	if (!base || !tally_may_retry(map))
		return false;
	if (!tally_populate(base, reserved, end)) {
		if (end == least || !tally_populate(base, reserved, least)) {
			tally_back_off(map);
			return false;
		}
		end = least;
	}
	/* Pairs with the acquire in allocate_unless(): the pages exist before anyone takes them. */
	while (reserved < end && !le_exchange(&map->header->reserved, &reserved, end))
		;
	return true;
}

/* Gives up, with 0, once somebody else has set *taken: the loser of a race wastes no memory. */
static tally_ref allocate_unless(struct tally_map *map, const tally_ref *taken, uint64_t size,
				 uint64_t alignment)
{
	struct tally_header *header = map->header;

	while (map->writable) {
		uint64_t used = le_acquire(&header->used);
		uint64_t reserved = le_acquire(&header->reserved);
		uint64_t start = tally_round_up(used, alignment);
		uint64_t end = start + size;

		if (le_relaxed(taken) || used < map->heap_start || used > map->file_size ||
		    end > map->file_size)
			break;
		if (end > reserved) {
			if (!reserve(map, reserved, end))
				break;
		} else if (le_exchange(&header->used, &used, end)) {
			return (tally_ref)(start / TALLY_REF_UNIT);
		}
	}
	return 0;
}

tally_ref tally_allocate(struct tally_map *map, uint64_t size, uint64_t alignment)
{
	const tally_ref never = 0;

	return allocate_unless(map, &never, size, alignment);
}

void *tally_claim(struct tally_map *map, tally_ref *place, uint64_t size, uint64_t alignment)
{
	tally_ref ours = allocate_unless(map, place, size, alignment);
	tally_ref ref = 0;

	if (ours)
		le_exchange(place, &ref, ours);
	ref = le_acquire(place);
	return tally_offset(ref) & (alignment - 1) ? NULL : tally_at(map, ref, size);
}
