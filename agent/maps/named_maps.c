#include "agent/maps/named_maps.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "libcounter/maps.h"
#include "report/names.h"
#include "util/text.h"

#define OWN_SOURCE "local"

struct reading {
	struct named_maps *maps;
	struct snapshot *snapshot;
	struct dictionary by_name; /* the first map of each name */
	struct names names;
	struct near_names *near; /* for each pattern, until it has matched */
	bool labelled;
};

const char *map_directory(const char *directory)
{
	return directory ? directory : tally_own_directory();
}

/* Takes over the name. A directory that is there already is left out, not counted twice. */
static int add_source(struct named_maps *maps, char *name, const char *directory,
		      struct error *error)
{
	struct map_source source = { .name = name, .directory = directory };
	bool known = false, name_taken = false;
	struct stat status;
	int err = 0;

	if (stat(map_directory(directory), &status) == 0) {
		source.device = status.st_dev;
		source.inode = status.st_ino;
	}
	vector_each(other, &maps->sources) {
		known |= source.inode && other->inode == source.inode &&
			 other->device == source.device;
		name_taken |= strcmp(other->name, name) == 0;
	}
	if (name_taken && !known)
		err = error_set(error, -EEXIST, "two directories are called '%s'%s", name,
				directory ? "" : ", one of them your own");
	if (known || err)
		free(name);
	else
		vector_push(&maps->sources, source);
	return err;
}

int named_maps_add_source(struct named_maps *maps, const char *text, struct error *error)
{
	size_t length = strcspn(text, "=/");
	bool named = text[length] == '=';
	const char *directory = named ? text + length + 1 : text;

	if (!*directory || (named && !length))
		return error_set(error, -EINVAL, "'%s' is not [NAME=]DIR", text);
	return add_source(maps, named ? xstrndup(text, length) : xstrdup(text), directory, error);
}

int named_maps_add_own(struct named_maps *maps, struct error *error)
{
	size_t others = maps->sources.count;
	int err = add_source(maps, xstrdup(OWN_SOURCE), NULL, error);
	struct map_source *sources = maps->sources.items;

	/* First, so that its maps keep their names whatever the others hold. */
	if (maps->sources.count > others) {
		struct map_source own = sources[others];

		memmove(sources + 1, sources, others * sizeof(own));
		sources[0] = own;
	}
	return err;
}

static void add_fault(struct named_maps *maps, const struct map_source *source, const char *name,
		      const char *cause)
{
	char *fault =
		*name ? xasprintf("cannot read map '%s' in %s: %s", name,
				  map_directory(source->directory), cause)
		      : xasprintf("cannot read %s: %s", map_directory(source->directory), cause);

	vector_push(&maps->faults, fault);
}

static void absorb_last_map(struct snapshot *snapshot, struct snapshot_map *into)
{
	struct snapshot_map *last = snapshot->maps.items[snapshot->maps.count - 1];

	snapshot_reserve(into, last->series.count);
	vector_each(series, &last->series)
		vector_push(&into->series, *series);
	into->dropped += last->dropped;
	into->keys += last->keys;
	into->capacity += last->capacity;
	into->omitted += last->omitted;
	vector_push(&into->shares, last->shares.items[0]);
	snapshot_drop_last_map(snapshot);
}

static void give_name(struct reading *reading, struct snapshot_map *map, const char *wanted)
{
	char *name = names_take(&reading->names, snapshot_text(map->arena, wanted), NULL);

	map->name = arena_string(map->arena, name);
	free(name);
}

static void join_sources(struct reading *reading, const char *name, const char *source,
			 struct snapshot_map *map)
{
	struct snapshot *snapshot = reading->snapshot;
	struct dictionary_entry *first =
		dictionary_add(&reading->by_name, name, strlen(name), NULL);
	char *apart = xasprintf("%s@%s", name, source);

	vector_push(&map->shares, snapshot_share_of(map, snapshot_text(map->arena, source)));
	if (snapshot->info_only) {
		give_name(reading, map, apart);
	} else if (!first->pointer) {
		first->pointer = map;
		give_name(reading, map, name);
	} else if (snapshot_same_shape(first->pointer, map)) {
		absorb_last_map(snapshot, first->pointer);
	} else {
		give_name(reading, map, apart);
		snapshot_note(snapshot, map->name,
			      "shown apart, as another source has a different map of that name");
	}
	free(apart);
}

static int collect_file(void *context, const struct map_reading *wanted,
			struct snapshot_map **added)
{
	struct named_maps *maps = context;
	struct tally_map *map;
	int err = tally_map_find(wanted->directory, wanted->name, &map);

	if (err)
		return err;
	if (!(wanted->options.how & TALLY_READ_RESET)) {
		err = collect_map(wanted->snapshot, wanted->name, map, &wanted->options, added);
		tally_map_release(map);
		return err;
	}
	vector_push(&maps->reset, map);
	err = tally_map_journal_resets(map)
		      ?: collect_map(wanted->snapshot, wanted->name, map, &wanted->options, added);
	if (err)
		tally_map_undo_resets(map);
	return err;
}

static int read_map(struct reading *reading, const struct map_source *source, const char *name)
{
	struct named_maps *maps = reading->maps;
	struct map_reading wanted = { source->directory, name, maps->options, reading->snapshot };
	struct snapshot_map *added;
	int err;

	wanted.options.source = reading->labelled ? source->name : NULL;
	err = maps->collect ? maps->collect(maps->context, &wanted, &added)
			    : collect_file(maps, &wanted, &added);
	/* It may have been removed since it was listed. */
	if (err)
		return err == -ENOENT || err == -ESTALE ? 0 : err;
	if (reading->labelled)
		join_sources(reading, name, source->name, added);
	else
		give_name(reading, added, name);
	return 0;
}

static bool is_wanted(struct reading *reading, const char *name)
{
	const struct named_maps *maps = reading->maps;
	bool wanted = !maps->pattern_count;

	for (size_t i = 0; i < maps->pattern_count; i++) {
		struct near_names *near = &reading->near[i];

		if (strcmp(maps->patterns[i], name) == 0 ||
		    fnmatch(maps->patterns[i], name, 0) == 0) {
			wanted = true;
			near->wanted = NULL;
		} else if (near->wanted) {
			near_names_offer(near, name);
		}
	}
	return wanted;
}

static void read_source(struct reading *reading, const struct map_source *source)
{
	struct tally_names list;
	int err = tally_list_maps(source->directory, &list);

	if (err) {
		add_fault(reading->maps, source, "", tally_strerror(err));
		return;
	}
	for (size_t i = 0; i < list.count; i++) {
		err = is_wanted(reading, list.names[i]) ? read_map(reading, source, list.names[i])
							: 0;
		if (err)
			add_fault(reading->maps, source, list.names[i], tally_strerror(err));
	}
	tally_names_free(&list);
}

void named_maps_read(struct named_maps *maps, struct snapshot *snapshot)
{
	struct reading reading = { maps, snapshot,
				   .near = xcalloc(maps->pattern_count, sizeof(*reading.near)) };

	snapshot->info_only = maps->options.info_only;
	for (size_t i = 0; i < maps->pattern_count; i++)
		reading.near[i].wanted = maps->patterns[i];
	vector_each(source, &maps->sources)
		reading.labelled |= source->directory != NULL;
	vector_each(source, &maps->sources)
		read_source(&reading, source);
	for (size_t i = 0; i < maps->pattern_count; i++) {
		char *hint = near_names_hint(&reading.near[i]);

		if (reading.near[i].wanted)
			vector_push(&maps->faults,
				    xasprintf("no map matches '%s'%s", maps->patterns[i], hint));
		free(hint);
	}
	free(reading.near);
	dictionary_free(&reading.by_name);
	names_free(&reading.names);
}

void named_maps_undo_reset(const struct named_maps *maps)
{
	vector_each(map, &maps->reset)
		tally_map_undo_resets(*map);
}

void named_maps_forget_faults(struct named_maps *maps)
{
	vector_each(fault, &maps->faults)
		free(*fault);
	vector_free(&maps->faults);
}

void named_maps_free(struct named_maps *maps)
{
	vector_each(map, &maps->reset)
		tally_map_release(*map);
	vector_each(source, &maps->sources)
		free(source->name);
	named_maps_forget_faults(maps);
	vector_free(&maps->reset);
	vector_free(&maps->sources);
}

int named_map_error(struct error *error, const char *name, int err)
{
	struct near_names near = { .wanted = name };
	struct tally_names list;
	char *hint;

	if (!*name || strchr(name, '/'))
		return error_set(error, err, "'%s' cannot name a map: it is empty or has a '/'",
				 name);
	if (err != -ENOENT || tally_list_maps(NULL, &list))
		return error_set(error, err, "map '%s' in %s: %s", name, tally_own_directory(),
				 tally_strerror(err));
	for (size_t i = 0; i < list.count; i++)
		near_names_offer(&near, list.names[i]);
	tally_names_free(&list);
	hint = near_names_hint(&near);
	error_set(error, err, "no map '%s' in %s%s", name, tally_own_directory(), hint);
	free(hint);
	return err;
}
