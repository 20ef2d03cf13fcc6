#include "cli/top/capture.h"

#include <fcntl.h>
#include <paths.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/cli.h"
#include "util/file.h"

int capture_begin(struct capture *capture, struct error *error)
{
	int ends[2], nothing = open(_PATH_DEVNULL, O_RDONLY | O_CLOEXEC);

	capture->fd = capture->saved[0] = capture->saved[1] = capture->saved[2] = -1;
	if (nothing < 0 || pipe2(ends, O_CLOEXEC) != 0)
		return error_from_errno(error, "cannot capture the command's output");
	capture->fd = ends[0];
	fcntl(capture->fd, F_SETFL, O_NONBLOCK);
	for (int fd = 0; fd < (int)ARRAY_SIZE(capture->saved); fd++)
		if (isatty(fd) && (capture->saved[fd] = fcntl(fd, F_DUPFD_CLOEXEC, 0)) >= 0)
			dup2(fd == STDIN_FILENO ? nothing : ends[1], fd);
	close(ends[1]);
	close(nothing);
	return 0;
}

void capture_end(struct capture *capture)
{
	for (int fd = 0; fd < (int)ARRAY_SIZE(capture->saved); fd++) {
		if (capture->saved[fd] >= 0) {
			dup2(capture->saved[fd], fd);
			close(capture->saved[fd]);
		}
	}
}

bool capture_read(struct capture *capture)
{
	size_t at = capture->size % CAPTURE_SIZE;
	ssize_t got =
		capture->fd < 0 ? -1 : read(capture->fd, capture->ring + at, CAPTURE_SIZE - at);

	if (got == 0) {
		close(capture->fd);
		capture->fd = -1;
	}
	capture->size += got > 0 ? (size_t)got : 0;
	return got > 0;
}

void capture_replay(struct capture *capture, int fd)
{
	size_t at = capture->size % CAPTURE_SIZE;

	if (capture->size > CAPTURE_SIZE)
		cli_warn(
			"the first %zu bytes of the command's output are left out; redirect it to keep them",
			capture->size - CAPTURE_SIZE);
	if (capture->size >= CAPTURE_SIZE)
		file_write_all(fd, capture->ring + at, CAPTURE_SIZE - at);
	file_write_all(fd, capture->ring, at);
	capture->size = 0;
}
