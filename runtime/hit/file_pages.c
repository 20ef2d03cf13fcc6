#include "runtime/hit/file_pages.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/hit/peek.h"
#include "runtime/libc/system.h"

/* Each region has a bitmap, once part of it is a file's. Higher addresses all count as files'. */
#define REGION_PAGES ((uintptr_t)1 << 18)
#define REGIONS ((uintptr_t)1 << 18)
#define BITMAP_SIZE (REGION_PAGES / CHAR_BIT)
#define WORD_BITS 64

/* In place of a bitmap, so that mapping terabytes stays quick. */
#define WHOLE_REGION ((uint64_t *)1)

#define INODE_FIELD 4 /* of a line of /proc/PID/maps */

/* Relaxed throughout: peek.c orders changes with the checks that depend on them. */
static uint64_t **regions;

int file_pages_start(void)
{
	if (!regions)
		__atomic_store_n(&regions, system_pages(REGIONS * sizeof(*regions)),
				 __ATOMIC_RELAXED);
	return regions ? 0 : -ENOMEM;
}

/* Gives what the region has after that. */
static uint64_t *replace(uint64_t **region, uint64_t *old, uint64_t *new)
{
	return __atomic_compare_exchange_n(region, &old, new, false, __ATOMIC_RELAXED,
					   __ATOMIC_RELAXED)
		       ? new
		       : old;
}

static uint64_t *add_bitmap(uint64_t **region)
{
	uint64_t *fresh = system_pages(BITMAP_SIZE), *bitmap = replace(region, NULL, fresh);

	if (fresh && bitmap != fresh)
		munmap(fresh, BITMAP_SIZE);
	return bitmap;
}

static void set_bits(uint64_t *bitmap, uintptr_t first, uintptr_t end, bool value)
{
	for (uintptr_t next; first < end; first = next) {
		uint64_t *word = &bitmap[first / WORD_BITS], bits;

		next = round_up(first + 1, WORD_BITS) < end ? round_up(first + 1, WORD_BITS) : end;
		bits = UINT64_MAX >> (WORD_BITS - (next - first)) << first % WORD_BITS;
		if (value)
			__atomic_fetch_or(word, bits, __ATOMIC_RELAXED);
		else if (__atomic_load_n(word, __ATOMIC_RELAXED) & bits)
			__atomic_fetch_and(word, ~bits, __ATOMIC_RELAXED);
	}
}

static bool set_in_region(uint64_t **region, uintptr_t first, uintptr_t count, bool value)
{
	uint64_t *bitmap = __atomic_load_n(region, __ATOMIC_RELAXED);

	if (count == REGION_PAGES && bitmap == (value ? NULL : WHOLE_REGION))
		bitmap = replace(region, bitmap, value ? WHOLE_REGION : NULL);
	if (!bitmap && value)
		bitmap = add_bitmap(region);
	if (bitmap && bitmap != WHOLE_REGION)
		set_bits(bitmap, first, first + count, value);
	return bitmap || !value;
}

bool file_pages_set(uintptr_t start, size_t size, bool are_of_file)
{
	uint64_t **all = __atomic_load_n(&regions, __ATOMIC_RELAXED);
	uintptr_t page = start / PEEK_PAGE, end = round_up(start + size, page_size) / PEEK_PAGE;

	for (uintptr_t count; all && page < end && page / REGION_PAGES < REGIONS; page += count) {
		uintptr_t first = page % REGION_PAGES;

		count = end - page < REGION_PAGES - first ? end - page : REGION_PAGES - first;
		if (!set_in_region(&all[page / REGION_PAGES], first, count, are_of_file))
			return false;
	}
	return true;
}

bool file_pages_have(uintptr_t address)
{
	uint64_t **all = __atomic_load_n(&regions, __ATOMIC_RELAXED), *bitmap = WHOLE_REGION;
	uintptr_t page = address / PEEK_PAGE, bit = page % REGION_PAGES;

	if (all && page / REGION_PAGES < REGIONS)
		bitmap = __atomic_load_n(&all[page / REGION_PAGES], __ATOMIC_RELAXED);
	if (!bitmap || bitmap == WHOLE_REGION)
		return bitmap;
	return __atomic_load_n(&bitmap[bit / WORD_BITS], __ATOMIC_RELAXED) >> bit % WORD_BITS & 1;
}

/* START-END PERMISSIONS OFFSET DEVICE INODE PATH, as far as it has been read. */
struct line {
	uintptr_t bounds[2];
	unsigned int bound, field;
	bool has_inode;
};

static bool take_character(struct line *line, char c)
{
	struct line whole = *line;

	if (c == '\n') {
		*line = (struct line){ 0 };
		return !whole.has_inode ||
		       file_pages_set(whole.bounds[0], whole.bounds[1] - whole.bounds[0], true);
	}
	if (c == ' ')
		line->field++;
	else if (line->field == INODE_FIELD)
		line->has_inode |= c != '0';
	else if (line->field == 0 && c == '-')
		line->bound = 1;
	else if (line->field == 0)
		line->bounds[line->bound] = line->bounds[line->bound] * 16 +
					    (uintptr_t)(c <= '9' ? c - '0' : c - 'a' + 10);
	return true;
}

int file_pages_survey(void)
{
	/* The first thread may have exited, and then shows no memory. */
	int fd = open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC), err = 0;
	struct line line = { 0 };
	char text[1024];
	ssize_t size;

	if (fd < 0)
		return -errno;
	while (!err && (size = read(fd, text, sizeof(text))) != 0) {
		err = size < 0 ? -errno : 0;
		for (ssize_t at = 0; at < size && !err; at++)
			err = take_character(&line, text[at]) ? 0 : -ENOMEM;
	}
	close(fd);
	return err;
}
