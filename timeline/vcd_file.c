#include "timeline/vcd_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/alloc.h"

#define GAP_GROWTH 4
#define GAP_LEAST 16384
#define GAP_SHARE_MOST 8 /* a gap under an eighth of the body is not worth a copy to close it */

static int write_at(int fd, const char *text, size_t size, size_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = pwrite(fd, text + done, size - done, (off_t)(offset + done));

		if (written < 0)
			return -errno;
		done += (size_t)written;
	}
	return 0;
}

static int copy_range(int from, size_t from_offset, int to, size_t to_offset, size_t size)
{
	off_t source = (off_t)from_offset, target = (off_t)to_offset;

	while (size) {
		ssize_t copied = copy_file_range(from, &source, to, &target, size, 0);

		if (copied <= 0)
			return copied ? -errno : -EIO;
		size -= (size_t)copied;
	}
	return 0;
}

static int create_draft(const struct vcd_file *file)
{
	int fd = open(file->draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	struct stat old;

	if (fd < 0)
		return -errno;
	if (!stat(file->path, &old))
		fchmod(fd, old.st_mode & ACCESSPERMS);
	return fd;
}

int vcd_file_open(struct vcd_file *file, const char *path)
{
	char *resolved = realpath(path, NULL); /* a link stays one */
	int fd;

	*file = (struct vcd_file){ .path = resolved ? resolved : xstrdup(path), .fd = -1 };
	file->draft = xasprintf("%s.%d.tmp", file->path, getpid());
	if (resolved && access(resolved, W_OK))
		return -errno;
	fd = create_draft(file);
	if (fd < 0)
		return fd;
	close(fd);
	unlink(file->draft);
	return 0;
}

/* The copy has `kept` bytes of the old head, then `text`, then the body from `skip` on. */
static int replace(struct vcd_file *file, size_t kept, const char *text, size_t size, size_t skip)
{
	int fd = create_draft(file);
	int err;

	if (fd < 0)
		return fd;
	err = copy_range(file->fd, 0, fd, 0, kept);
	if (!err)
		err = write_at(fd, text, size, kept);
	if (!err)
		err = copy_range(file->fd, file->body_start + skip, fd, kept + size,
				 file->body_size - skip);
	if (!err && rename(file->draft, file->path))
		err = -errno;
	if (err) {
		close(fd);
		unlink(file->draft);
		return err;
	}
	if (file->fd >= 0)
		close(file->fd);
	file->fd = fd;
	file->body_start = kept + size;
	file->body_size -= skip;
	return 0;
}

static void fill_gap(char *gap, size_t size)
{
	for (size_t i = 0; i < size; i++)
		gap[i] = (size - i) % 128 == 1 ? '\n' : ' ';
}

static int widen_gap(struct vcd_file *file, const char *text, size_t size)
{
	size_t room = GAP_GROWTH * (file->head_size + size) + GAP_LEAST;
	char *padded = xreallocarray(NULL, room, 1);
	int err;

	memcpy(padded, text, size);
	fill_gap(padded + size, room - size);
	err = replace(file, file->head_size, padded, room, 0);
	free(padded);
	return err;
}

int vcd_file_add_head(struct vcd_file *file, const char *text, size_t size)
{
	int err = file->head_size + size < file->body_start
			  ? write_at(file->fd, text, size, file->head_size)
			  : widen_gap(file, text, size);

	if (!err)
		file->head_size += size;
	return err;
}

int vcd_file_add_body(struct vcd_file *file, const char *text, size_t size)
{
	size_t end = file->body_start + file->body_size;
	int err = write_at(file->fd, text, size, end);

	if (!err)
		file->body_size += size;
	else if (ftruncate(file->fd, (off_t)end)) /* half a line would be a wrong value */
		return -errno;
	return err;
}

int vcd_file_finish(struct vcd_file *file, const char *head, size_t size, size_t skip)
{
	size_t room = file->body_start + skip, first_line = strcspn(head, "\n") + 1;
	char *padded;
	int err;

	if (size > room || room - size > file->body_size / GAP_SHARE_MOST)
		return replace(file, 0, head, size, skip);
	padded = xreallocarray(NULL, room, 1);
	memcpy(padded, head, first_line);
	fill_gap(padded + first_line, room - size);
	memcpy(padded + first_line + room - size, head + first_line, size - first_line);
	err = write_at(file->fd, padded, room, 0);
	free(padded);
	return err;
}

void vcd_file_close(struct vcd_file *file)
{
	if (file->fd >= 0)
		close(file->fd);
	free(file->path);
	free(file->draft);
}
