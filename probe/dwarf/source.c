#include "probe/dwarf/source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "probe/dwarf/units.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

const char *path_base(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

bool path_ends_with(const char *path, const char *tail)
{
	size_t length = strlen(path), tail_length = strlen(tail);
	const char *end = path + length - tail_length;

	return tail_length <= length && strcmp(end, tail) == 0 && (end == path || end[-1] == '/');
}

char *path_normalize(const char *path)
{
	char *copy = xstrdup(path), *result = xcalloc(strlen(path) + 2, 1), *rest;
	char *start = stpcpy(result, path[0] == '/' ? "/" : ""), *end = start;

	for (char *part = strtok_r(copy, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
		if (strcmp(part, "..") == 0 && end > start && strcmp(path_base(start), "..") != 0) {
			end = strrchr(start, '/') ?: start;
			*end = '\0';
		} else if (strcmp(part, ".") != 0) {
			end = stpcpy(stpcpy(end, end > start ? "/" : ""), part);
		}
	}
	free(copy);
	return result;
}

int open_regular_file(const char *path)
{
	struct stat status;
	int fd;

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return -ENOENT;
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return fd < 0 ? -errno : fd;
}

/* libdw has already joined the names in the compilation's own directory, even a relative one. */
static char *join(const char *directory, const char *name)
{
	size_t length = directory ? strlen(directory) : 0;

	if (!length || name[0] == '/' ||
	    (strncmp(name, directory, length) == 0 && name[length] == '/'))
		return xstrdup(name);
	return xasprintf("%s/%s", directory, name);
}

struct source *source_get(struct debug_info *info, const char *directory, const char *name)
{
	char *as_given = join(directory, name), *path = path_normalize(as_given);
	struct dictionary_entry *entry = dictionary_add(&info->sources, path, strlen(path), NULL);
	struct source *source = entry->pointer;

	free(path);
	if (source) {
		free(as_given);
		return source;
	}
	source = entry->pointer = debug_keep(info, xcalloc(1, sizeof(*source)));
	source->path = entry->key;
	source->as_given = debug_keep(info, as_given);
	return source;
}

/* Drops the path's leading components one by one, until the rest is a file under `top`. */
static int open_under(const char *top, const char *path)
{
	int fd = -ENOENT;

	for (const char *tail = path; tail && fd < 0; tail = strchr(tail + 1, '/')) {
		char *moved = xasprintf("%s/%s", top, tail);

		fd = open_regular_file(moved);
		free(moved);
	}
	return fd;
}

static int open_source(const struct debug_info *info, const struct source *source)
{
	char *list = xstrdup(info->paths.source ?: ""), *rest;
	int fd = -ENOENT;

	for (char *top = strtok_r(list, ":", &rest); top && fd < 0;
	     top = strtok_r(NULL, ":", &rest))
		fd = open_under(top, source->path);
	free(list);
	if (fd < 0)
		fd = open_regular_file(source->as_given);
	return fd < 0 ? open_regular_file(source->path) : fd;
}

/* Takes the descriptor over. The text has a NUL after it. */
static char *read_text(int fd, size_t *size)
{
	FILE *file = fdopen(fd, "r");
	struct stat status;
	char *text = NULL;

	if (!file) {
		close(fd);
		return NULL;
	}
	if (fstat(fd, &status) == 0) {
		text = xcalloc((size_t)status.st_size + 1, 1);
		*size = fread(text, 1, (size_t)status.st_size, file);
	}
	if (ferror(file)) {
		free(text);
		text = NULL;
	}
	fclose(file);
	return text;
}

/* Compilers end a line at LF, at CR LF and at a lone CR, and take a NUL for a blank. */
static void split_lines(struct debug_info *info, struct source *source, char *text, const char *end)
{
	VECTOR(const char *) lines = { 0 };

	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);
	while (text < end) {
		vector_push(&lines, text);
		for (; text < end && *text != '\n' && *text != '\r'; text++)
			if (!*text)
				*text = ' ';
		if (text[0] == '\r' && text[1] == '\n')
			*text++ = '\0';
		*text++ = '\0';
	}
	source->lines = lines.count ? debug_keep(info, lines.items) : NULL;
	source->line_count = (unsigned)lines.count;
}

static bool is_newer(int fd, const char *other_path)
{
	struct stat own, other;

	return fstat(fd, &own) == 0 && stat(other_path, &other) == 0 &&
	       own.st_mtime > other.st_mtime;
}

bool source_read(struct debug_info *info, struct source *source)
{
	int fd = source->text_read ? -1 : open_source(info, source);
	size_t size = 0;
	char *text;

	source->text_read = true;
	if (fd < 0)
		return source->lines;
	source->is_newer = is_newer(fd, info->module->path);
	text = read_text(fd, &size);
	if (text)
		split_lines(info, source, debug_keep(info, text), text + size);
	return source->lines;
}
