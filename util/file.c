#include "util/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/alloc.h"

#define FIRST_ROOM 4096

int file_read_to_end(int fd, size_t limit, char **bytes, size_t *size)
{
	size_t room = 0, used = 0;
	char *buffer = NULL;
	ssize_t got;

	do {
		if (used == room) {
			room = room ? 2 * room : FIRST_ROOM;
			room = room > limit ? limit + 1 : room;
			buffer = xreallocarray(buffer, room, 1);
		}
		got = TEMP_FAILURE_RETRY(read(fd, buffer + used, room - used));
		used += got > 0 ? (size_t)got : 0;
	} while (got > 0 && used <= limit);
	if (got) {
		int err = got < 0 ? -errno : -EFBIG;

		free(buffer);
		return err;
	}
	buffer[used] = '\0';
	*bytes = buffer;
	*size = used;
	return 0;
}

int file_read(const char *path, size_t limit, char **bytes, size_t *size, struct error *error)
{
	int fd =
		strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY) : dup(STDIN_FILENO);
	int err = fd < 0 ? -errno : file_read_to_end(fd, limit, bytes, size);

	if (fd >= 0)
		close(fd);
	if (err == -EFBIG)
		return error_set(error, err, "cannot read %s: it has more than %zu MiB", path,
				 limit >> 20);
	return err ? error_set(error, err, "cannot read %s: %s", path, strerror(-err)) : 0;
}

int file_write_all(int fd, const char *bytes, size_t size)
{
	for (ssize_t written; size; bytes += written, size -= (size_t)written) {
		written = TEMP_FAILURE_RETRY(write(fd, bytes, size));
		if (written < 0)
			return -errno;
	}
	return 0;
}

static int write_in_place(const char *path, const void *bytes, size_t size)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	int err = fd < 0 ? -errno : file_write_all(fd, bytes, size);

	if (fd >= 0)
		close(fd);
	return err;
}

static int sync_directory_of(const char *path)
{
	char *copy = xstrdup(path);
	int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int err = fd < 0 || fsync(fd) ? -errno : 0;

	if (fd >= 0)
		close(fd);
	free(copy);
	return err;
}

/* `old` is NULL for a new file. */
static int write_draft(const char *draft, const struct stat *old, const void *bytes, size_t size,
		       unsigned flags)
{
	int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
		      old || flags & FILE_PRIVATE ? S_IRUSR | S_IWUSR : DEFFILEMODE);
	int err = fd < 0 ? -errno : file_write_all(fd, bytes, size);

	/* Only root may give a file away. */
	if (!err && old && fchown(fd, old->st_uid, old->st_gid) && errno != EPERM)
		err = -errno;
	if (!err && old && fchmod(fd, old->st_mode & ACCESSPERMS))
		err = -errno;
	if (!err && flags & FILE_DURABLE && fsync(fd))
		err = -errno;
	if (fd >= 0 && close(fd) && !err)
		err = -errno;
	return err;
}

/* A private file has one writer, so its draft can have one name, and crashes leave just one. */
static int replace(const char *path, const struct stat *old, const void *bytes, size_t size,
		   unsigned flags)
{
	char *draft = flags & FILE_PRIVATE ? xasprintf("%s.new", path)
					   : xasprintf("%s.new-%d", path, getpid());
	int err;

	unlink(draft);
	err = write_draft(draft, old, bytes, size, flags);
	if (!err && rename(draft, path))
		err = -errno;
	if (err)
		unlink(draft);
	free(draft);
	return !err && flags & FILE_DURABLE ? sync_directory_of(path) : err;
}

/* As /dev/stdout is, after `>> log`. */
static bool is_standard_output(const struct stat *file)
{
	struct stat output;

	return fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == file->st_dev &&
	       output.st_ino == file->st_ino;
}

int file_replace(const char *path, const void *bytes, size_t size, unsigned flags,
		 struct error *error)
{
	char *target = realpath(path, NULL);
	struct stat old;
	bool exists = stat(path, &old) == 0;
	int err;

	if (strcmp(path, "-") == 0 || (exists && is_standard_output(&old)))
		err = file_write_all(STDOUT_FILENO, bytes, size);
	else if (exists && !S_ISREG(old.st_mode))
		err = write_in_place(path, bytes, size);
	else
		err = replace(target ?: path, exists ? &old : NULL, bytes, size, flags);
	free(target);
	return err ? error_set(error, err, "cannot write %s: %s", path, strerror(-err)) : 0;
}

int file_map(const char *path, struct mapped_file *file, struct error *error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
	void *bytes = size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
	int err = 0;

	if (size < 0 || bytes == MAP_FAILED)
		err = error_from_errno(error, "cannot read %s", path);
	else
		*file = (struct mapped_file){ bytes, (size_t)size };
	if (fd >= 0)
		close(fd);
	return err;
}

void file_unmap(struct mapped_file *file)
{
	if (file->bytes)
		munmap(file->bytes, file->size);
}

/* The usual soft limit is low only for the sake of select(). */
struct rlimit file_raise_limit(void)
{
	struct rlimit limit = { 0 };

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	return limit;
}

void text_stream_open(struct text_stream *stream)
{
	stream->file = alloc_checked(open_memstream(&stream->text, &stream->size));
}

char *text_stream_close(struct text_stream *stream)
{
	bool failed = ferror(stream->file);

	return alloc_checked(fclose(stream->file) || failed ? NULL : stream->text);
}

char *text_stream_close_into(struct text_stream *stream, struct arena *arena)
{
	char *text = arena_string(arena, text_stream_close(stream));

	free(stream->text);
	return text;
}
