#include "agent/maps/shared_map.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "libcounter/directory.h"

static int identify(struct shared_map *map, int err, const char *name, struct error *error)
{
	struct stat status;

	if (!err && fstat(map->fd, &status) != 0)
		err = -errno;
	if (err)
		return error_set(error, err, "cannot make the map %s: %s", name,
				 tally_strerror(err));
	map->identity = status.st_ino;
	return 0;
}

int shared_map_create(struct shared_map *map, const struct tally_options *options, const char *name,
		      struct error *error)
{
	return identify(map, tally_map_create_unnamed(options, &map->fd, &map->view), name, error);
}

/* Takes over the descriptor, or passes on the error that stands in its place. */
static int attach(struct shared_map *map, int fd)
{
	int err = fd < 0 ? fd : tally_map_attach(fd, &map->view);

	if (err && fd >= 0)
		close(fd);
	map->fd = fd;
	return err;
}

int shared_map_keep(struct shared_map *map, const struct tally_options *options, const char *file,
		    struct error *error)
{
	struct tally_recipe recipe;
	struct stat status;
	int err = tally_recipe_make(options, &recipe), directory = err ?: tally_directory_enter();

	if (directory < 0)
		return identify(map, directory, file, error);
	err = attach(map, tally_file_open_or_create(directory, file, &recipe, &status));
	if (err && unlinkat(directory, file, 0) == 0)
		err = attach(map, tally_file_open_or_create(directory, file, &recipe, &status));
	close(directory);
	return identify(map, err, file, error);
}

static int attach_named(struct shared_map *map, const char *name)
{
	char file[TALLY_FILE_NAME_SIZE];
	int err = tally_file_name(name, file), directory = err ? err : tally_directory_enter();

	if (directory < 0)
		return directory;
	err = attach(map, tally_file_open(directory, file, O_RDWR));
	close(directory);
	return err;
}

int shared_map_open(struct shared_map *map, const struct tally_options *options, const char *name,
		    struct error *error)
{
	struct tally_map *created;
	int err = attach_named(map, name);

	if (err == -ENOENT && options && (err = tally_map_open(name, options, &created)) == 0) {
		tally_map_close(created);
		err = attach_named(map, name);
	}
	return identify(map, err, name, error);
}

void shared_map_close(const struct shared_map *map)
{
	if (map->view) {
		tally_map_detach(map->view);
		close(map->fd);
	}
}

int shared_map_read(const struct shared_map *map, unsigned int how, series_reader *take,
		    void *context, uint64_t *dropped)
{
	const struct tally_series *series;
	struct tally_cursor *cursor;
	int result;

	if (!map->view)
		return 0;
	result = tally_cursor_open(map->view, how, &cursor);
	if (result)
		return result;
	while ((result = tally_cursor_next(cursor, &series)) > 0)
		if (series->value > 0)
			take(series, context);
	*dropped += tally_cursor_dropped(cursor);
	tally_cursor_close(cursor);
	return result;
}
