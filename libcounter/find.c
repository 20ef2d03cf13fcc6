/* The tools' views of named maps. */
#include "libcounter/directory.h"
#include "libcounter/guard.h"
#include "libcounter/journal.h"
#include "libcounter/live.h"
#include "libcounter/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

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
	tally_guard(map);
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
	if (!map)
		return;
	tally_unguard(map);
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
