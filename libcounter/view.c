/* Attaching to a map file. */
#include "libcounter/view.h"

#include "libcounter/description.h"
#include "libcounter/rows.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static const tally_ref shared_sheet = TALLY_HEADER_REF(cells);

void *tally_private_pages(size_t size)
{
	int saved_errno = errno;
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	errno = saved_errno;
	return pages == MAP_FAILED ? NULL : pages;
}

static int read_exactly(int fd, void *buffer, size_t size, off_t offset)
{
	ssize_t got = pread(fd, buffer, size, offset);

	if (got < 0)
		return -errno;
	return (size_t)got == size ? 0 : -EBADMSG;
}

static int read_description(int fd, struct stat *status, struct tally_description *description)
{
	int err;

	if (fstat(fd, status) != 0)
		return -errno;
	if (!S_ISREG(status->st_mode))
		return -EBADMSG;
	err = read_exactly(fd, description, sizeof(*description), 0);
	if (err)
		return err;
	tally_description_convert(description);
	if (memcmp(description->magic, TALLY_MAGIC, sizeof(description->magic)) != 0)
		return -EBADMSG;
	if (description->version != TALLY_FORMAT_VERSION)
		return -EPROTONOSUPPORT;
	if (tally_description_problem(description) ||
	    description->file_size > tally_min((uint64_t)status->st_size, TALLY_FILE_MAX) ||
	    description->file_size < sizeof(struct tally_header) + tally_texts_size(description))
		return -EBADMSG;
	return 0;
}

static void describe(struct tally_map *map, const struct stat *status,
		     const struct tally_description *description)
{
	struct tally_options *options = &map->options;

	options->size = sizeof(*options);
	options->kind = description->kind;
	options->arithmetic = description->arithmetic;
	memcpy(&options->scale, &description->scale, sizeof(options->scale));
	options->width = description->width;
	options->reserve = description->reserve;
	options->capacity = description->capacity;
	options->sum_step = description->sum_step;
	options->bound_count = description->bound_count;
	options->traits = description->traits;
	map->shape = tally_shape_of(description);
	map->seed = description->seed;
	map->cpus = description->cpus;
	map->has_arenas = !options->reserve && tally_has_nodes();
	map->heap_start = sizeof(struct tally_header) + tally_texts_size(description);
	map->file_size = description->file_size;
	map->device = status->st_dev;
	map->inode = status->st_ino;
	map->sheet = &shared_sheet;
}

static int name_labels(struct tally_map *map, char *names)
{
	struct tally_part labels[TALLY_LABELS_MAX];
	int count = tally_split_labels(map->options.labels, labels);

	if (count < 0)
		return -EBADMSG;
	for (int i = 0; i < count; i++) {
		map->labels[i] = memcpy(names, labels[i].text, labels[i].length);
		names += labels[i].length + 1;
	}
	map->label_count = (size_t)count;
	return 0;
}

/* `space` takes the texts, then the labels once more, one by one. */
static int read_texts(struct tally_map *map, int fd, const struct tally_description *description,
		      void *space)
{
	uint64_t *bounds = space;
	char *labels = (char *)space + description->bound_count * sizeof(*bounds);
	char *help = labels + description->labels_size;
	char *end = help + description->help_size;
	int err =
		read_exactly(fd, space, tally_texts_size(description), sizeof(struct tally_header));

	if (err)
		return err;
	if (tally_description_checksum(description, bounds, labels, help) != description->checksum)
		return -EBADMSG;
	tally_bounds_convert(bounds, bounds, description->bound_count);
	if (help[-1] || end[-1] || !tally_bounds_rise(bounds, description->bound_count))
		return -EBADMSG;
	map->options.bounds = description->bound_count ? bounds : NULL;
	map->options.labels = labels;
	map->options.help = help;
	return name_labels(map, end);
}

/* One allocation holds the view, its table of rows, its guide to the bounds and its texts. */
static int attach(int fd, struct tally_map **out)
{
	struct tally_description description = { 0 };
	size_t guide_offset, texts_offset, size;
	struct tally_map *map;
	struct stat status;
	int err = read_description(fd, &status, &description);

	if (err)
		return err;
	guide_offset = sizeof(*map) + tally_rows_table_size(&description);
	texts_offset = guide_offset + (description.bound_count ? TALLY_GUIDE_SIZE : 0);
	size = texts_offset + tally_texts_size(&description) + description.labels_size;
	map = tally_private_pages(size);
	if (!map)
		return -ENOMEM;
	map->own_size = size;
	describe(map, &status, &description);
	err = tally_rows_open(map, map + 1);
	if (!err)
		err = read_texts(map, fd, &description, (char *)map + texts_offset);
	if (!err)
		err = tally_window_open(map, fd);
	if (err) {
		tally_map_detach(map);
		return err;
	}
	if (description.bound_count)
		map->bucket_guide =
			tally_guide_fill((uint16_t *)((char *)map + guide_offset), &map->options);
	*out = map;
	return 0;
}

int tally_map_attach(int fd, struct tally_map **map)
{
	int saved_errno = errno;
	int err = attach(fd, map);

	errno = saved_errno;
	return err;
}

void tally_map_detach(struct tally_map *map)
{
	if (!map)
		return;
	tally_windows_close(map);
	tally_rows_close(map);
	munmap(map, map->own_size);
}

const struct tally_options *tally_map_options(const struct tally_map *map)
{
	return map ? &map->options : NULL;
}
