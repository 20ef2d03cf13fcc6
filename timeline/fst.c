#include "timeline/fst.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/file.h"
#include "util/path.h"

enum {
	BLOCK_HIERARCHY = 4,
	BLOCK_HIERARCHY_LZ4 = 6,
	BLOCK_HIERARCHY_LZ4_TWICE = 7
};

int fst_find_converter(char **converter, struct error *error)
{
	if (!path_find_program("vcd2fst", converter, error))
		return 0;
	return error_set(error, -ENOENT,
			 "writing FST takes vcd2fst, which is not on $PATH; "
			 "install the package gtkwave, or write a .vcd file");
}

static int convert(const char *converter, const char *from, const char *to, struct error *error)
{
	const char *argv[] = { converter, "-v", from, "-f", to, NULL };
	int status, err;
	pid_t pid;

	err = posix_spawn(&pid, converter, NULL, NULL, (char **)argv, environ);
	if (err)
		return error_set(error, -err, "cannot run %s: %s", converter, strerror(err));
	/* Where SIGCHLD is ignored there is no status to be had, and the file has to tell. */
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status)
		return error_set(error, -EIO, "%s failed%s%s", converter,
				 WIFSIGNALED(status) ? ": " : "",
				 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "");
	return 0;
}

/*
 * vcd2fst does not notice a failed write. A file is a row of blocks, each a type and a length that
 * counts itself, and the names of the signals come last.
 */
static bool is_complete(const char *bytes, size_t size)
{
	char type = 0;
	uint64_t length;

	while (size > sizeof(length)) {
		type = *bytes;
		memcpy(&length, bytes + 1, sizeof(length));
		length = be64toh(length);
		if (length < sizeof(length) || length >= size)
			return false;
		bytes += 1 + length;
		size -= 1 + length;
	}
	return !size && (type == BLOCK_HIERARCHY || type == BLOCK_HIERARCHY_LZ4 ||
			 type == BLOCK_HIERARCHY_LZ4_TWICE);
}

int fst_write(const char *path, const char *converter, const char *vcd_path, struct error *error)
{
	char *draft = xasprintf("%s.fst", vcd_path);
	struct mapped_file result = { 0 };
	int err = convert(converter, vcd_path, draft, error);

	if (!err)
		err = file_map(draft, &result, error);
	if (!err && !is_complete(result.bytes, result.size))
		err = error_set(error, -ENOSPC, "%s left %s incomplete; is the disk full?",
				converter, path);
	if (!err)
		err = file_replace(path, result.bytes, result.size, 0, error);
	file_unmap(&result);
	unlink(draft);
	free(draft);
	return err;
}
