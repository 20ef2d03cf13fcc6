/*
 * Putting a CPU's cells on its NUMA node. Each CPU has an arena: whole pages of the heap that it
 * has touched first. That needs no mbind() or move_pages(), which sandboxes forbid, and it leaves a
 * memory policy of the program in force.
 */
#include "libcounter/view.h"

#include <errno.h>
#include <sys/mman.h>

#define LEAST_ARENA_SIZE (32u << 10)

uint64_t tally_arena_size(void)
{
	return tally_round_up(LEAST_ARENA_SIZE, tally_page_size());
}

/* Any CPU may have reserved these pages, so they are given back and taken again. */
static tally_ref allocate_locally(struct tally_map *map, size_t size)
{
	tally_ref ref = tally_allocate(map, size, tally_page_size());
	char *pages = tally_at(map, ref, size);
	int saved_errno = errno;

	if (!pages)
		return 0;
	madvise(pages, size, MADV_REMOVE);
	errno = saved_errno;
	return tally_populate(pages, 0, size) ? ref : 0;
}

static tally_ref take(struct tally_map *map, tally_arena *arena, uint32_t units)
{
	uint64_t size = tally_arena_size(), taking = units - ((uint64_t)units << 32);
	tally_arena rest = le_acquire(arena);
	tally_ref ref;

	while (rest >> 32 >= units)
		if (le_exchange(arena, &rest, rest + taking))
			return (tally_ref)rest;
	ref = allocate_locally(map, (size_t)size);
	if (ref)
		le_release(arena, (size / TALLY_REF_UNIT << 32 | ref) + taking);
	return ref;
}

void tally_claim_near(struct tally_map *map, uint32_t cpu, tally_ref *place, uint64_t size)
{
	tally_arena *arenas =
		tally_claim(map, &map->header->arenas, map->cpus * sizeof(*arenas), TALLY_REF_UNIT);
	tally_ref ref = arenas ? take(map, &arenas[cpu], (uint32_t)(size / TALLY_REF_UNIT)) : 0;
	tally_ref none = 0;

	if (ref)
		le_exchange(place, &none, ref);
}
