/*
 * A process holds its share by locks on the file. An open-file-description lock lasts as long as a
 * mapping made through that description, so the descriptor can be closed, and the kernel lets go
 * however the process ends. No pid is involved. The first byte of a share is locked to own it, and
 * the second once it has been wiped of its last owner's counts, to show it to readers.
 */
#include "libcounter/live.h"

#include "libcounter/caller.h"
#include "libcounter/directory.h"
#include "libcounter/lanes.h"
#include "libcounter/registry.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum lock {
	OWNED,
	SHOWN
};

/* fork() wipes this, and the child does not get the mapping that holds the locks. */
struct own_share {
	tally_ref sheet;
	void *locks;
};

struct tally_live {
	struct own_share *own; /* in a page of its own */
	char path[PATH_MAX + TALLY_FILE_NAME_SIZE];
};

/* A walk along the list of shares. Their numbers fall, so that it ends even in a damaged file. */
struct walk {
	tally_ref next;
	uint32_t number;
};

/* The lock guards the other two. */
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static sigset_t holders_mask;
static bool has_joined;

int tally_live_open(struct tally_map *map, const char *directory, const char *file)
{
	char buffer[TALLY_NUMBERED_SIZE];
	struct tally_live *live;

	if (map->options.kind != TALLY_LIVE_GAUGE)
		return 0;
	live = map->live = tally_private_pages(sizeof(*live));
	if (!live)
		return -ENOMEM;
	live->own = tally_private_pages(sizeof(*live->own));
	if (!live->own)
		return -ENOMEM;
	map->sheet = &live->own->sheet;
	if (madvise(live->own, sizeof(*live->own), MADV_WIPEONFORK) != 0 ||
	    !realpath(directory ? directory : tally_directory_path(buffer), live->path))
		return -errno;
	stpcpy(stpcpy(live->path + strlen(live->path), "/"), file);
	return 0;
}

void tally_live_close(struct tally_map *map)
{
	struct own_share *own = map->live ? map->live->own : NULL;

	if (own && own->locks)
		munmap(own->locks, tally_page_size());
	if (own)
		munmap(own, sizeof(*own));
	if (map->live)
		munmap(map->live, sizeof(*map->live));
}

static int reopen(const struct tally_map *map, int access)
{
	int fd = map->live ? tally_file_open(AT_FDCWD, map->live->path, access) : -ENOENT;
	struct stat status;

	if (fd < 0)
		return fd == -ENOENT ? -ESTALE : fd;
	if (fstat(fd, &status) == 0 && tally_is_view_of(map, &status))
		return fd;
	close(fd);
	return -ESTALE;
}

static struct flock lock_on(tally_ref share, enum lock lock, short type)
{
	return (struct flock){ .l_type = type,
			       .l_whence = SEEK_SET,
			       .l_start = (off_t)(tally_offset(share) + lock),
			       .l_len = 1 };
}

static int take_lock(int fd, tally_ref share, enum lock lock)
{
	struct flock range = lock_on(share, lock, F_WRLCK);

	return fcntl(fd, F_OFD_SETLK, &range) == 0 ? 0 : -errno;
}

static struct walk start_walk(const struct tally_map *map)
{
	return (struct walk){ le_acquire(&map->header->shares), UINT32_MAX };
}

/* Returns the next share's ref, 0 at the end, or -EBADMSG. */
static int64_t next_share(struct tally_map *map, struct walk *walk)
{
	tally_ref ref = walk->next;
	const struct tally_share *share = tally_at(map, ref, sizeof(*share));
	uint32_t number = share ? le_relaxed(&share->number) : 0;

	if (!ref)
		return 0;
	if (!share || number >= walk->number)
		return -EBADMSG;
	*walk = (struct walk){ le_relaxed(&share->next), number };
	return ref;
}

static int64_t add_share(struct tally_map *map, int fd)
{
	tally_ref ref = tally_allocate(map, sizeof(struct tally_share), TALLY_REF_UNIT);
	struct tally_share *share = tally_at(map, ref, sizeof(*share));
	int err = share ? take_lock(fd, ref, OWNED) : -ENOSPC;
	tally_ref newest = le_acquire(&map->header->shares);

	if (!share || err)
		return err;
	do {
		const struct tally_share *before = tally_at(map, newest, sizeof(*before));

		share->next = le(newest);
		share->number = le(before ? le_relaxed(&before->number) + 1 : 1);
	} while (!le_exchange(&map->header->shares, &newest, ref));
	return ref;
}

/* The lock that shows the share orders this before the loads of a reader that finds it. */
static int wipe_lane(struct tally_map *map, const struct tally_lane *lane, uint32_t cells)
{
	int err = 0;

	for (uint32_t i = 0; !err && i < cells; i++) {
		uint64_t *cell = (uint64_t *)lane->cells + i;
		struct tally_wide_state old;

		if (lane->cpu != TALLY_NO_CPU)
			le_release(cell, 0);
		else if (!(err = tally_wide_load(map, cell, &old)) && old.word)
			tally_wide_replace(map, cell, &old, tally_sum_of(0));
	}
	return err;
}

static int wipe_chunk(struct tally_map *map, struct tally_place place)
{
	uint32_t cells = tally_chunk_cells(map->shape.chunking, place.chunk);
	struct tally_tables tables;
	int result = tally_tables_find(map, place, TALLY_READ_TOTAL, &tables);

	if (result)
		return result;
	tally_for_each_lane(number, map, tally_summed_lanes(map)) {
		struct tally_lane lane;

		result = tally_lane_open(map, &tables, number, TALLY_READ_TOTAL, &lane);
		if (result > 0)
			result = wipe_lane(map, &lane, cells);
		if (result < 0)
			return result;
	}
	return 0;
}

static int64_t take_over(struct tally_map *map, tally_ref share)
{
	uint32_t chunks = tally_chunk_count(map->shape.chunking, tally_map_keys(map));
	int err = 0;

	for (uint32_t chunk = 0; !err && chunk < chunks; chunk++)
		err = wipe_chunk(map, (struct tally_place){ share, chunk, 0 });
	return err ? (int64_t)err : share;
}

/* Dead processes' shares are reused, so memory follows the most that were alive at once. */
static int64_t own_share(struct tally_map *map, int fd)
{
	struct walk walk = start_walk(map);
	int64_t share;

	while ((share = next_share(map, &walk)) > 0)
		if (take_lock(fd, (tally_ref)share, OWNED) == 0)
			return take_over(map, (tally_ref)share);
	return share ? share : add_share(map, fd);
}

static int keep_share(struct tally_map *map, int fd, tally_ref share)
{
	void *locks = mmap(NULL, tally_page_size(), PROT_NONE, MAP_SHARED, fd, 0);
	tally_ref none = 0;

	if (locks == MAP_FAILED)
		return -errno;
	madvise(locks, tally_page_size(), MADV_DONTFORK);
	/* Another thread, or a signal handler, may have been quicker. */
	if (tally_exchange(&map->live->own->sheet, &none, share))
		map->live->own->locks = locks;
	else
		munmap(locks, tally_page_size());
	return 0;
}

static int take_share(struct tally_map *map)
{
	int fd = reopen(map, O_RDWR);
	int64_t share;
	int err;

	if (fd < 0)
		return fd;
	share = own_share(map, fd);
	err = share < 0 ? (int)share : take_lock(fd, (tally_ref)share, SHOWN);
	if (!err)
		err = keep_share(map, fd, (tally_ref)share);
	close(fd);
	return err;
}

bool tally_has_sheet(struct tally_map *map)
{
	if (!tally_acquire(map->sheet) && tally_may_retry(map)) {
		struct tally_caller caller = tally_caller_save();

		if (take_share(map) != 0)
			tally_back_off(map);
		tally_caller_restore(caller);
	}
	return tally_acquire(map->sheet);
}

static void join_in_child(struct tally_map *map)
{
	tally_has_sheet(map);
}

/* Signals wait, as a handler may fork. A sandbox's SIGSYS cannot. */
void tally_live_lock(void)
{
	sigset_t blocked, mask;

	sigfillset(&blocked);
	sigdelset(&blocked, SIGSYS);
	pthread_sigmask(SIG_BLOCK, &blocked, &mask);
	pthread_mutex_lock(&opening);
	holders_mask = mask;
}

void tally_live_unlock(void)
{
	sigset_t mask = holders_mask;

	pthread_mutex_unlock(&opening);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

/* A worker often gives up its privileges or its root at once, and could then not open the file. */
static void join_all_in_child(void)
{
	if (has_joined)
		tally_registry_each(join_in_child);
	tally_live_unlock();
}

/* Early, so that fork() takes our lock after any under which the program opens maps. */
static __attribute__((constructor(101))) void watch_forks(void)
{
	pthread_atfork(tally_live_lock, tally_live_unlock, join_all_in_child);
}

int tally_live_join(struct tally_map *map)
{
	if (!map->live)
		return 0;
	has_joined = true;
	return take_share(map);
}

/* Returns 1, 0 or an error. *fd is negative until there has been a need to open the file. */
static int is_shown(const struct tally_map *map, tally_ref share, int *fd)
{
	struct flock range = lock_on(share, SHOWN, F_RDLCK);

	if (map->live && share == tally_acquire(map->sheet))
		return 1;
	if (*fd < 0)
		*fd = reopen(map, O_RDONLY);
	if (*fd < 0)
		return *fd;
	return fcntl(*fd, F_OFD_GETLK, &range) == 0 ? range.l_type != F_UNLCK : -errno;
}

int tally_each_sheet(struct tally_map *map, int (*visit)(tally_ref sheet, void *context),
		     void *context)
{
	struct walk walk = start_walk(map);
	int fd = -1, err = 0;

	if (map->options.kind != TALLY_LIVE_GAUGE)
		return visit(TALLY_HEADER_REF(cells), context);
	for (int64_t share; !err && (share = next_share(map, &walk));) {
		int shown = share < 0 ? (int)share : is_shown(map, (tally_ref)share, &fd);

		err = shown > 0 ? visit((tally_ref)share, context) : shown;
	}
	if (fd >= 0)
		close(fd);
	return err;
}
