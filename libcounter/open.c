/*
 * Opening named maps. TALLY_INC may do it in a signal handler, so nothing but a live gauge
 * allocates or locks.
 */
#include "libcounter/caller.h"
#include "libcounter/directory.h"
#include "libcounter/live.h"
#include "libcounter/registry.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static void obey_environment(void)
{
	tally_obey_no_rseq(secure_getenv("TALLY_NO_RSEQ"));
}

static int add_view(int fd, const char *file, const struct tally_recipe *recipe,
		    struct tally_map **out)
{
	struct tally_map *map;
	int err = tally_map_attach(fd, &map);

	if (err)
		return err;
	err = tally_recipe_accepts(recipe, map) ? tally_live_open(map, NULL, file) : -EEXIST;
	if (!err)
		err = tally_live_join(map);
	if (!err)
		err = tally_registry_add(map);
	if (err) {
		tally_live_close(map);
		tally_map_detach(map);
		return err;
	}
	*out = map;
	return 0;
}

static int share_view(struct tally_map *map, const struct tally_recipe *recipe,
		      struct tally_map **out)
{
	if (!tally_recipe_accepts(recipe, map)) {
		tally_map_close(map);
		return -EEXIST;
	}
	*out = map;
	return 0;
}

static int view_file(int fd, const struct stat *status, const char *file,
		     const struct tally_recipe *recipe, struct tally_map **out)
{
	bool is_live = recipe->options.kind == TALLY_LIVE_GAUGE;
	struct tally_map *known;
	int err;

	if (is_live)
		tally_live_lock();
	known = tally_registry_find(status);
	err = known ? share_view(known, recipe, out) : add_view(fd, file, recipe, out);
	if (is_live)
		tally_live_unlock();
	return err;
}

static int open_file(const char *file, const struct tally_recipe *recipe, struct tally_map **out)
{
	int directory = tally_directory_enter();
	struct stat status;
	int fd, err;

	if (directory < 0)
		return directory;
	fd = tally_file_open_or_create(directory, file, recipe, &status);
	close(directory);
	if (fd < 0)
		return fd;
	err = view_file(fd, &status, file, recipe, out);
	close(fd);
	return err;
}

int tally_map_open(const char *name, const struct tally_options *options, struct tally_map **map)
{
	char file[TALLY_FILE_NAME_SIZE];
	struct tally_recipe recipe;
	struct tally_caller caller;
	int err;

	if (!map)
		return -EINVAL;
	*map = NULL;
	caller = tally_caller_save();
	obey_environment();
	err = tally_file_name(name, file);
	if (!err)
		err = tally_recipe_make(options, &recipe);
	if (!err)
		err = open_file(file, &recipe, map);
	tally_caller_restore(caller);
	return err;
}
