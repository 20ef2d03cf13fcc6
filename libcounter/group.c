#include "libcounter/group.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINE_KEPT 256

/* The number that `text` has before the character `end`, or -ESRCH. */
static int64_t parse_id(const char *text, char end)
{
	const char *start = text;
	int64_t id = 0;

	for (; *text >= '0' && *text <= '9' && id < UINT32_MAX; text++)
		id = id * 10 + *text - '0';
	return text > start && *text == end && id < UINT32_MAX ? id : -ESRCH;
}

/* A line is NAME:PASSWORD:ID:MEMBERS. */
static int64_t id_in_line(const char *line, const char *name)
{
	size_t length = strlen(name);
	const char *id;

	if (strncmp(line, name, length) != 0 || line[length] != ':')
		return -ESRCH;
	id = strchr(line + length + 1, ':');
	return id ? parse_id(id + 1, ':') : -ESRCH;
}

/* getgrnam() allocates, locks and loads modules, none of which a signal handler may do. */
static int64_t look_up(const char *name)
{
	int fd = open("/etc/group", O_RDONLY | O_CLOEXEC);
	char text[LINE_KEPT], line[LINE_KEPT + 1] = "";
	int64_t id = -ESRCH;
	size_t kept = 0;
	ssize_t length;

	if (fd < 0)
		return id;
	while (id < 0 && (length = read(fd, text, sizeof(text))) > 0) {
		for (ssize_t i = 0; i < length && id < 0; i++) {
			if (text[i] == '\n')
				kept = 0;
			else if (kept < LINE_KEPT)
				line[kept++] = text[i];
			line[kept] = 0;
			if (text[i] == ':')
				id = id_in_line(line, name);
		}
	}
	close(fd);
	return id;
}

static int grant(int fd, gid_t group, mode_t mode)
{
	return fchown(fd, (uid_t)-1, group) == 0 && fchmod(fd, mode) == 0 ? 0 : -errno;
}

static int open_directory_to(int directory, gid_t group)
{
	const mode_t for_group = S_IRGRP | S_IXGRP, for_all = S_IROTH | S_IXOTH;
	struct stat status;
	mode_t mode;

	if (fstat(directory, &status) != 0)
		return -errno;
	mode = status.st_mode & ~(mode_t)S_IFMT;
	if (status.st_gid == group)
		return (mode & for_group) == for_group ? 0
						       : grant(directory, group, mode | for_group);
	if ((mode & for_all) == for_all)
		return 0;
	/* What the former group could write is not ours to pass on. */
	return grant(directory, group, (mode & ~(mode_t)S_IWGRP) | for_group);
}

int tally_share_with_group(int directory, int file)
{
	const char *name = secure_getenv("TALLY_GROUP");
	int64_t id;
	int err;

	if (!name || !*name)
		return 0;
	id = parse_id(name, 0);
	if (id < 0)
		id = look_up(name);
	if (id < 0)
		return (int)id;
	err = grant(file, (gid_t)id, S_IRUSR | S_IWUSR | S_IRGRP);
	return err ? err : open_directory_to(directory, (gid_t)id);
}
