#include "libcounter/guard.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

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
		/* Before the zeroes appear. Pairs with the fence in tally_cursor_next(). */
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

void tally_guard(struct tally_map *map)
{
	static pthread_once_t installed = PTHREAD_ONCE_INIT;

	pthread_once(&installed, install_handler);
	pthread_mutex_lock(&guard_lock);
	map->next_guarded = guarded;
	guarded = map;
	pthread_mutex_unlock(&guard_lock);
}

void tally_unguard(struct tally_map *map)
{
	struct tally_map **link = &guarded;

	pthread_mutex_lock(&guard_lock);
	while (*link != map)
		link = &(*link)->next_guarded;
	*link = map->next_guarded;
	pthread_mutex_unlock(&guard_lock);
}
