/*
 * The tools' views of named maps. Such a file cannot be sealed, and touching what has been cut off
 * it raises SIGBUS. The handler puts zeroes in its place, which the reader checks like any other
 * garbage, and marks the view.
 */
#include "libcounter/directory.h"
#include "libcounter/journal.h"
#include "libcounter/live.h"
#include "libcounter/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

/* No map is touched with the lock held, so the handler may take it. */
static pthread_mutex_t guard_lock = PTHREAD_MUTEX_INITIALIZER;
static struct tally_map *guarded;
static struct sigaction earlier_action;

static bool blank_out(struct tally_map *map, const char *address)
{
	for (const struct tally_window *window = map->windows;
	     window < map->windows + TALLY_WINDOWS; window++) {
		char *base = tally_acquire(&window->base);

		if (!base || address < base || address >= base + window->size)
			continue;
		__atomic_store_n(&map->truncated, true, __ATOMIC_RELAXED);
		return mmap(base, window->size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1,
			    0) != MAP_FAILED;
	}
	return false;
}

static bool repair(const char *address)
{
	struct tally_map *map;

	pthread_mutex_lock(&guard_lock);
	for (map = guarded; map && !blank_out(map, address);)
		map = map->next_guarded;
	pthread_mutex_unlock(&guard_lock);
	return map;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
	int saved_errno = errno;

	(void)context;
	if (info->si_code != BUS_ADRERR || !repair(info->si_addr)) {
		sigaction(number, &earlier_action, NULL);
		raise(number);
	}
	errno = saved_errno;
}

static void install_handler(void)
{
	const struct sigaction action = { .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO };

	sigaction(SIGBUS, &action, &earlier_action);
}

static void guard(struct tally_map *map)
{
	static pthread_once_t installed = PTHREAD_ONCE_INIT;

	pthread_once(&installed, install_handler);
	pthread_mutex_lock(&guard_lock);
	map->next_guarded = guarded;
	guarded = map;
	pthread_mutex_unlock(&guard_lock);
}

static int open_as_allowed(const char *path, const char *file)
{
	int directory = tally_directory_open(path);
	int fd;

	if (directory < 0)
		return directory;
	fd = tally_file_open(directory, file, O_RDWR);
	if (fd == -EACCES || fd == -EROFS || fd == -EPERM)
		fd = tally_file_open(directory, file, O_RDONLY);
	close(directory);
	return fd;
}

int tally_map_find(const char *directory, const char *name, struct tally_map **out)
{
	char file[TALLY_FILE_NAME_SIZE];
	int err = tally_file_name(name, file);
	int fd = err ? err : open_as_allowed(directory, file);
	struct tally_map *map;

	if (fd < 0)
		return fd;
	err = tally_map_attach(fd, &map);
	close(fd);
	if (err)
		return err;
	guard(map);
	err = tally_live_open(map, directory, file);
	if (err) {
		tally_map_release(map);
		return err;
	}
	*out = map;
	return 0;
}

void tally_map_release(struct tally_map *map)
{
	struct tally_map **link = &guarded;

	if (!map)
		return;
	pthread_mutex_lock(&guard_lock);
	while (*link != map)
		link = &(*link)->next_guarded;
	*link = map->next_guarded;
	pthread_mutex_unlock(&guard_lock);
	tally_journal_close(map);
	tally_live_close(map);
	tally_map_detach(map);
}

const char *const *tally_map_labels(const struct tally_map *map, size_t *count)
{
	*count = map->label_count;
	return map->labels;
}

bool tally_map_is_writable(const struct tally_map *map)
{
	return map->writable;
}

static void prefetch(const void *start, size_t size)
{
	for (size_t at = 0; at < size; at += TALLY_CACHE_LINE)
		__builtin_prefetch((const char *)start + at);
}

void tally_map_prefetch_view(const struct tally_map *map)
{
	prefetch(map, offsetof(struct tally_map, windows[1]));
}

void tally_map_prefetch_header(const struct tally_map *map)
{
	const struct tally_header *header = map->header;

	__builtin_prefetch(&header->index);
	__builtin_prefetch(&header->newest);
	__builtin_prefetch(&header->cells);
	prefetch(header->dropped, sizeof(header->dropped));
}

/* What leads to the cells of a small map follows its key. A prefetch never faults. */
void tally_map_prefetch_key(const struct tally_map *map)
{
	uintptr_t base = (uintptr_t)tally_acquire(&map->window)->base;

	prefetch((void *)(base + (uintptr_t)tally_offset(le_relaxed(&map->header->newest))),
		 (size_t)6 * TALLY_CACHE_LINE);
}
