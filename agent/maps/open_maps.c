/*
 * A reader trusts an entry only if its file looks as it did, so what it reads never depends on the
 * control loop having kept up. The loop's part is to give back the memory of removed files.
 */
#include "agent/maps/open_maps.h"

#include <errno.h>
#include <event2/event.h>
#include <limits.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>
#include <urcu/urcu-bp.h>

#include <urcu/rculfhash.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "libcounter/directory.h"
#include "libcounter/maps.h"

/* Each takes several of a process's 65,530 mappings. Further maps are opened for each reading. */
#define MOST_OPEN 4096

struct open_maps {
	struct cds_lfht *table;
	size_t count;
	int changes; /* an inotify descriptor; without one, nothing is kept open */
	struct event *on_change;
};

struct key {
	int watch; /* stands for the directory */
	char file[NAME_MAX + 1];
};

struct entry {
	struct cds_lfht_node node; /* first, so that a node is its entry */
	struct rcu_head reclaim;
	struct key key;
	struct stat status;
	struct tally_map *view;
};

static unsigned long hash_of(const struct key *key)
{
	return XXH3_64bits_withSeed(key->file, strlen(key->file), (uint64_t)key->watch);
}

static int has_key(struct cds_lfht_node *node, const void *wanted)
{
	const struct key *a = &((struct entry *)node)->key, *b = wanted;

	return a->watch == b->watch && strcmp(a->file, b->file) == 0;
}

static struct entry *find(struct open_maps *maps, const struct key *key)
{
	struct cds_lfht_iter iterator;

	cds_lfht_lookup(maps->table, hash_of(key), has_key, key, &iterator);
	return (struct entry *)cds_lfht_iter_get_node(&iterator);
}

static void free_entry(struct rcu_head *head)
{
	struct entry *entry = caa_container_of(head, struct entry, reclaim);

	tally_map_release(entry->view);
	free(entry);
}

/* The entry stays valid until the end of every read-side section that has found it. */
static void forget(struct open_maps *maps, struct entry *entry)
{
	if (entry && cds_lfht_del(maps->table, &entry->node) == 0) {
		__atomic_fetch_sub(&maps->count, 1, __ATOMIC_RELAXED);
		urcu_bp_call_rcu(&entry->reclaim, free_entry);
	}
}

static void forget_all(struct open_maps *maps)
{
	struct cds_lfht_iter iterator;
	struct cds_lfht_node *node;

	cds_lfht_for_each(maps->table, &iterator, node) forget(maps, (struct entry *)node);
}

static void take_changes(evutil_socket_t fd, short what, void *context)
{
	_Alignas(struct inotify_event) char buffer[16384];
	ssize_t size = read(fd, buffer, sizeof(buffer));
	const struct inotify_event *change;
	struct open_maps *maps = context;

	(void)what;
	urcu_bp_read_lock();
	for (ssize_t at = 0; at < size; at += (ssize_t)(sizeof(*change) + change->len)) {
		struct key key;

		change = (const struct inotify_event *)(buffer + at);
		/* Without a name, a whole directory has gone or changes were lost. */
		if (!change->len) {
			forget_all(maps);
			continue;
		}
		key.watch = change->wd;
		snprintf(key.file, sizeof(key.file), "%s", change->name);
		forget(maps, find(maps, &key));
	}
	urcu_bp_read_unlock();
}

struct open_maps *open_maps_new(struct event_base *base)
{
	struct open_maps *maps = xcalloc(1, sizeof(*maps));

	maps->table = alloc_checked(
		cds_lfht_new_flavor(MOST_OPEN, MOST_OPEN, MOST_OPEN, 0, &urcu_bp_flavor, NULL));
	maps->changes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (maps->changes >= 0) {
		maps->on_change = alloc_checked(
			event_new(base, maps->changes, EV_READ | EV_PERSIST, take_changes, maps));
		event_add(maps->on_change, NULL);
	}
	return maps;
}

void open_maps_free(struct open_maps *maps)
{
	if (maps->on_change) {
		event_free(maps->on_change);
		close(maps->changes);
	}
	urcu_bp_read_lock();
	forget_all(maps);
	urcu_bp_read_unlock();
	urcu_bp_barrier();
	cds_lfht_destroy(maps->table, NULL);
	free(maps);
}

/* Writing to a file, cutting it and changing its permissions all change its ctime. */
static bool is_unchanged(const struct entry *entry, const char *path)
{
	const struct stat *then = &entry->status;
	struct stat now;

	return lstat(path, &now) == 0 && now.st_dev == then->st_dev && now.st_ino == then->st_ino &&
	       now.st_size == then->st_size &&
	       memcmp(&now.st_ctim, &then->st_ctim, sizeof(now.st_ctim)) == 0;
}

/* Returns whether the table has taken the entry over. */
static bool keep(struct open_maps *maps, struct entry *entry, const char *path)
{
	if (entry->key.watch < 0 || __atomic_load_n(&maps->count, __ATOMIC_RELAXED) >= MOST_OPEN ||
	    cds_lfht_add_unique(maps->table, hash_of(&entry->key), has_key, &entry->key,
				&entry->node) != &entry->node)
		return false;
	__atomic_fetch_add(&maps->count, 1, __ATOMIC_RELAXED);
	/* If it was removed while we read it, the control loop has looked for it too early. */
	if (!is_unchanged(entry, path))
		forget(maps, entry);
	return true;
}

static int collect_entry(const struct entry *entry, const struct map_reading *wanted,
			 struct snapshot_map **added)
{
	return collect_map(wanted->snapshot, wanted->name, entry->view, &wanted->options, added);
}

static int collect_afresh(struct open_maps *maps, const struct key *key, const char *path,
			  const struct map_reading *wanted, struct snapshot_map **added)
{
	struct entry *entry = xcalloc(1, sizeof(*entry));
	int err = lstat(path, &entry->status) == 0 ? 0 : -errno;

	entry->key = *key;
	if (!err)
		err = tally_map_find(wanted->directory, wanted->name, &entry->view);
	if (!err)
		err = collect_entry(entry, wanted, added);
	if (err || !keep(maps, entry, path))
		free_entry(&entry->reclaim);
	return err;
}

int open_maps_collect(struct open_maps *maps, const struct map_reading *wanted,
		      struct snapshot_map **added)
{
	const char *directory = map_directory(wanted->directory);
	struct entry *entry;
	struct key key;
	char *path;
	int err = tally_file_name(wanted->name, key.file);

	if (err)
		return err;
	path = xasprintf("%s/%s", directory, key.file);
	key.watch = inotify_add_watch(maps->changes, directory, IN_DELETE | IN_MOVE | IN_MOVE_SELF);
	urcu_bp_read_lock();
	entry = find(maps, &key);
	if (!entry || !is_unchanged(entry, path) || collect_entry(entry, wanted, added) != 0) {
		forget(maps, entry);
		err = collect_afresh(maps, &key, path, wanted, added);
	}
	urcu_bp_read_unlock();
	free(path);
	return err;
}
