#include "agent/maps/sampler.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libcounter/directory.h"
#include "libcounter/maps.h"
#include "util/clock.h"

/* A directory's time stamp is coarse, so it can hide a change that closely follows another. */
#define STAMP_GRAIN_NS (20 * NS_PER_MS)

struct sampled_map {
	struct sampled_map *earlier; /* of the same name */
	unsigned int generation;
	char *name;	       /* as it is shown */
	const char *directory; /* as in its source */
	ino_t inode;
	uint64_t listing; /* the last that had it */
	int err;
};

struct open_view {
	struct sampled_map *map;
	struct tally_map *view;
};

static void tell(struct sampler *sampler, const char *fault)
{
	bool is_new;

	dictionary_add(&sampler->told, fault, strlen(fault), &is_new);
	if (is_new)
		sampler->warn("%s", fault);
}

static void fail(struct sampler *sampler, struct sampled_map *map, int err)
{
	struct error error;

	map->err = error_set(&error, err, "map '%s' in %s: %s", map->name,
			     map_directory(map->directory), tally_strerror(err));
	tell(sampler, error.text);
}

static ino_t inode_of(const struct map_reading *wanted)
{
	char file[NAME_MAX + 1];
	struct stat status;
	char *path;
	int err;

	if (tally_file_name(wanted->name, file))
		return 0;
	path = xasprintf("%s/%s", map_directory(wanted->directory), file);
	err = lstat(path, &status);
	free(path);
	return err ? 0 : status.st_ino;
}

/* The key is NAME/DIRECTORY: no map has a '/' in its name. */
static struct dictionary_entry *entry_of(struct sampler *sampler, const struct map_reading *wanted)
{
	char *key = xasprintf("%s/%s", wanted->name, wanted->directory ?: "");
	struct dictionary_entry *entry = dictionary_add(&sampler->by_name, key, strlen(key), NULL);

	free(key);
	return entry;
}

static struct sampled_map *add_map(struct sampler *sampler, struct dictionary_entry *entry,
				   const struct map_reading *wanted)
{
	struct sampled_map *map = xcalloc(1, sizeof(*map));
	char *name = wanted->directory ? xasprintf("%s@%s", wanted->name, wanted->options.source)
				       : xstrdup(wanted->name);
	char *numbered;

	/* A source may be called by its path, and a '/' would make groups within groups. */
	for (char *slash = name; (slash = strchr(slash, '/'));)
		*slash = '_';
	map->earlier = entry->pointer;
	map->generation = map->earlier ? map->earlier->generation + 1 : 1;
	map->directory = wanted->directory;
	numbered = xasprintf("%s (%u)", name, map->generation);
	map->name = names_take(&sampler->shown, map->earlier ? numbered : name, NULL);
	entry->pointer = map;
	free(numbered);
	free(name);
	return map;
}

/* Reads nothing, and so says of every map that it has gone, which a listing passes over. */
static int keep_open(void *context, const struct map_reading *wanted, struct snapshot_map **added)
{
	struct sampler *sampler = context;
	struct dictionary_entry *entry = entry_of(sampler, wanted);
	struct sampled_map *map = entry->pointer;
	ino_t inode = inode_of(wanted);

	(void)added;
	if (!map || map->inode != inode || map->listing + 1 != sampler->listings) {
		struct tally_map *view;
		int err = tally_map_find(wanted->directory, wanted->name, &view);

		if (err == -ENOENT || err == -ESTALE)
			return err;
		map = add_map(sampler, entry, wanted);
		map->inode = inode;
		if (err)
			fail(sampler, map, err);
		else
			vector_push(&sampler->open, (struct open_view){ map, view });
	}
	map->listing = sampler->listings;
	return -ENOENT;
}

void sampler_open(struct sampler *sampler, warn_fn *warn)
{
	sampler->warn = warn;
	sampler->named.collect = keep_open;
	sampler->named.context = sampler;
}

/* It differs whenever the time stamp of one of the directories does. */
static uint64_t sum_of_stamps(const struct sampler *sampler)
{
	uint64_t sum = 0;

	vector_each(source, &sampler->named.sources) {
		struct stat status;

		if (stat(map_directory(source->directory), &status) == 0)
			sum += (uint64_t)status.st_ctim.tv_sec * NS_PER_SECOND +
			       (uint64_t)status.st_ctim.tv_nsec;
	}
	return sum;
}

static bool may_have_changed(struct sampler *sampler)
{
	uint64_t stamps = sum_of_stamps(sampler), now = clock_now_ns();

	if (!sampler->listings || stamps != sampler->stamps) {
		sampler->stamps = stamps;
		sampler->settled_ns = now + STAMP_GRAIN_NS;
	} else if (!sampler->settled_ns) {
		return false;
	} else if (now >= sampler->settled_ns) {
		sampler->settled_ns = 0;
	}
	return true;
}

static void list(struct sampler *sampler, struct snapshot *snapshot)
{
	sampler->listings++;
	named_maps_read(&sampler->named, snapshot);
	vector_each(fault, &sampler->named.faults)
		tell(sampler, *fault);
	named_maps_forget_faults(&sampler->named);
}

static void read_anew(struct sampler *sampler, struct snapshot *snapshot)
{
	static const struct collect_options totals = { .how = TALLY_READ_TOTAL };
	size_t kept = 0;

	snapshot_free(snapshot);
	vector_each(open, &sampler->open) {
		int err = collect_map(snapshot, open->map->name, open->view, &totals, NULL);

		/* That is what becomes of a live gauge that is removed. */
		if (err && err != -ESTALE)
			fail(sampler, open->map, err);
		if (err || open->map->listing != sampler->listings)
			tally_map_release(open->view);
		else
			sampler->open.items[kept++] = *open;
	}
	sampler->open.count = kept;
}

static bool read_again(struct sampler *sampler, struct snapshot *snapshot)
{
	const struct open_view *open = sampler->open.items;
	size_t count = sampler->open.count;

	if (snapshot->maps.count != count)
		return false;
	for (size_t i = 0; i < count; i++) {
		if (i + 6 < count) {
			tally_map_prefetch_view(open[i + 6].view);
			tally_map_prefetch_header(open[i + 4].view);
			tally_map_prefetch_key(open[i + 2].view);
			__builtin_prefetch(&snapshot->maps.items[i + 3]->series);
			__builtin_prefetch(&snapshot->maps.items[i + 3]->keys_mended);
			__builtin_prefetch(snapshot->maps.items[i + 1]->series.items);
		}
		if (!collect_again(snapshot->maps.items[i], open[i].view, &sampler->cursor))
			return false;
	}
	return true;
}

void sampler_read(struct sampler *sampler, struct snapshot *snapshot)
{
	bool must_list = may_have_changed(sampler);

	if (must_list)
		list(sampler, snapshot);
	if (must_list || !read_again(sampler, snapshot))
		read_anew(sampler, snapshot);
}

static bool has_matched(const struct sampler *sampler, const char *glob)
{
	bool matched = false;

	vector_each(entry, &sampler->by_name.entries) {
		char *name = xstrndup(entry->key, strcspn(entry->key, "/"));

		matched |= strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0;
		free(name);
	}
	return matched;
}

int sampler_check(const struct sampler *sampler, struct error *error)
{
	vector_each(entry, &sampler->by_name.entries)
		for (const struct sampled_map *map = entry->pointer; map; map = map->earlier)
			if (map->err)
				return error_set(error, map->err, "map '%s' could not be read",
						 map->name);
	vector_each(source, &sampler->named.sources)
		if (source->directory && access(source->directory, R_OK | X_OK))
			return error_from_errno(error, "cannot read %s", source->directory);
	for (size_t i = 0; i < sampler->named.pattern_count; i++)
		if (!has_matched(sampler, sampler->named.patterns[i]))
			return error_set(error, -ENOENT, "'%s' never matched a map",
					 sampler->named.patterns[i]);
	if (!sampler->by_name.entries.count)
		return error_set(error, -ENOENT, "there was no map in %s%s",
				 map_directory(sampler->named.sources.items[0].directory),
				 sampler->named.sources.count > 1 ? " or the other directories"
								  : "");
	return 0;
}

void sampler_close(struct sampler *sampler)
{
	tally_cursor_close(sampler->cursor);
	/* The library finds the newest view soonest. */
	while (sampler->open.count)
		tally_map_release(sampler->open.items[--sampler->open.count].view);
	vector_each(entry, &sampler->by_name.entries) {
		for (struct sampled_map *map = entry->pointer, *earlier; map; map = earlier) {
			earlier = map->earlier;
			free(map->name);
			free(map);
		}
	}
	vector_free(&sampler->open);
	dictionary_free(&sampler->by_name);
	dictionary_free(&sampler->told);
	names_free(&sampler->shown);
	named_maps_free(&sampler->named);
}
