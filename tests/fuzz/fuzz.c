#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <unistd.h>

#include "util/file.h"
#include "util/text.h"

static char directory[] = "/dev/shm/tally-fuzz-XXXXXX";

unsigned warning_count;

void fuzz_fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
	abort();
}

void input_take(struct input *input, void *to, size_t size)
{
	size_t given = size < input->size ? size : input->size;

	memset(mempcpy(to, input->bytes, given), 0, size - given);
	input->bytes += given;
	input->size -= given;
}

uint64_t input_number(struct input *input, size_t size)
{
	uint64_t number = 0;

	input_take(input, &number, size);
	return number;
}

void *input_copy(struct input *input, size_t size)
{
	void *copy = xcalloc(size, 1);

	input_take(input, copy, size);
	return copy;
}

char *input_text(struct input *input)
{
	return input_copy(input, strnlen((const char *)input->bytes, input->size) + 1);
}

void touch(const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		(void)((const volatile char *)bytes)[i];
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

__attribute__((constructor)) static void make_directory(void)
{
	require(mkdtemp(directory));
	setenv("TALLY_DIR", directory, 1);
}

__attribute__((destructor)) static void remove_directory(void)
{
	nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_path(const char *name)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	return path;
}

const char *scratch_file(const char *name, const void *bytes, size_t size)
{
	const char *path = scratch_path(name);
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	require(write(fd, bytes, size) == (ssize_t)size);
	close(fd);
	return path;
}

void write_report(struct snapshot *snapshot, enum format format)
{
	struct text_stream out;

	text_stream_open(&out);
	snapshot_select(snapshot, &(struct snapshot_selection){ 0 });
	require(!format_write(&(struct format_writer){ out.file, .format = format }, snapshot));
	text_stream_close(&out);
	require(text_is_utf8(out.text, out.size));
	require(format != FORMAT_TABLE || !strpbrk(out.text, "\a\b\r\x1b"));
	free(out.text);
}

void count_warning(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	require(vsnprintf(NULL, 0, format, arguments) > 0);
	va_end(arguments);
	warning_count++;
}
