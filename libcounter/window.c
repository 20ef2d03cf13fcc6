/*
 * Mapping no more of the file than is in use. The file is sparse and sized for its capacity;
 * mapping all of it would count against RLIMIT_AS, and mlockall() would fill it. We keep no
 * descriptor, so a larger window is made by mremap() from a length of zero, which maps the same
 * file again.
 */
#include "libcounter/view.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FIRST_WINDOW_SIZE (256ull << 10)
#define WINDOW_GROWTH_BITS 2
#define SKIPPED_ATTEMPTS 1024

/* These leave most of a 32-bit address space to the program. */
#define LARGEST_WINDOW_SIZE ((uint64_t)SIZE_MAX / 4 + 1)
#define ONLY_WINDOW_SIZE tally_min(1u << 30, LARGEST_WINDOW_SIZE / 16)

_Static_assert(FIRST_WINDOW_SIZE << WINDOW_GROWTH_BITS * (TALLY_WINDOWS - 1) >= TALLY_FILE_MAX,
	       "the last window covers any file");

bool tally_may_retry(struct tally_map *map)
{
	uint32_t left = tally_relaxed(&map->attempts_to_skip);

	if (left)
		__atomic_store_n(&map->attempts_to_skip, left - 1, __ATOMIC_RELAXED);
	return !left;
}

void tally_back_off(struct tally_map *map)
{
	__atomic_store_n(&map->attempts_to_skip, SKIPPED_ATTEMPTS, __ATOMIC_RELAXED);
}

static char *map_again(char *base, size_t size)
{
	int saved_errno = errno;
	long address = syscall(SYS_mremap, base, 0L, size, (long)MREMAP_MAYMOVE, 0L);

	errno = saved_errno;
	return address == -1 ? NULL : (char *)address;
}

/* Valgrind and user-mode emulators cannot. */
static bool can_map_again(char *base)
{
	static bool known_to_work;
	char *again;

	if (tally_relaxed(&known_to_work))
		return true;
	again = map_again(base, tally_page_size());
	if (!again)
		return false;
	munmap(again, tally_page_size());
	__atomic_store_n(&known_to_work, true, __ATOMIC_RELAXED);
	return true;
}

static int map_first(struct tally_map *map, int fd, uint64_t size)
{
	int protection = map->writable ? PROT_READ | PROT_WRITE : PROT_READ;
	uint64_t largest = tally_min(map->file_size, LARGEST_WINDOW_SIZE);
	char *base;

	if (map->options.reserve && largest < map->file_size)
		return -ENOMEM;
	for (int i = 0; i < TALLY_WINDOWS; i++)
		map->windows[i].size = (size_t)tally_min(size << WINDOW_GROWTH_BITS * i, largest);
	base = mmap(NULL, map->windows[0].size, protection, MAP_SHARED, fd, 0);
	if (base == MAP_FAILED)
		return -errno;
	/* A core dump or a huge page would fill the holes. Later windows inherit this advice. */
	madvise(base, map->windows[0].size, MADV_DONTDUMP);
	madvise(base, map->windows[0].size, MADV_NOHUGEPAGE);
	map->windows[0].base = base;
	map->window = map->windows;
	map->header = (struct tally_header *)base;
	return 0;
}

int tally_window_open(struct tally_map *map, int fd)
{
	int err;

	map->writable = (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
	err = map_first(map, fd, map->options.reserve ? map->file_size : FIRST_WINDOW_SIZE);
	if (err || map->window->size == map->file_size || can_map_again(map->window->base))
		return err;
	tally_windows_close(map);
	return map_first(map, fd, ONLY_WINDOW_SIZE);
}

void tally_windows_close(struct tally_map *map)
{
	for (struct tally_window *window = map->windows; window < map->windows + TALLY_WINDOWS;
	     window++) {
		if (window->base)
			munmap(window->base, window->size);
		window->base = NULL;
	}
}

static char *open_window(struct tally_map *map, struct tally_window *window)
{
	char *found = tally_acquire(&window->base);
	char *base;

	if (found || !tally_may_retry(map))
		return found;
	base = map_again(map->windows[0].base, window->size);
	if (!base) {
		tally_back_off(map);
		return NULL;
	}
	if (tally_exchange(&window->base, &found, base))
		return base;
	munmap(base, window->size);
	return found;
}

/* A page that two windows map would count twice as resident. Old pointers fault it back in. */
static void retire(const struct tally_window *window)
{
	int saved_errno = errno;

	madvise(window->base, window->size, MADV_DONTNEED);
	errno = saved_errno;
}

char *tally_window_widen(struct tally_map *map, const struct tally_window *current, uint64_t end)
{
	struct tally_window *window = map->windows;
	char *base;

	if (end > map->windows[TALLY_WINDOWS - 1].size)
		return NULL;
	while (window->size < end)
		window++;
	base = open_window(map, window);
	while (base && current < window) {
		if (tally_exchange(&map->window, &current, window)) {
			retire(current);
			break;
		}
	}
	return base;
}
