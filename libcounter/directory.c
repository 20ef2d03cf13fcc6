#include "libcounter/directory.h"

#include "libcounter/group.h"
#include "libcounter/maps.h"
#include "libcounter/vacancies.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT_PREFIX "/dev/shm/tally-"
#define CREATE_ATTEMPTS 100

static int or_errno(int result)
{
	return result < 0 ? -errno : result;
}

static int close_with(int fd, int result)
{
	close(fd);
	return result;
}

static char *numbered(char buffer[TALLY_NUMBERED_SIZE], const char *prefix, uint64_t number)
{
	char digits[TALLY_DECIMAL_SIZE];
	struct tally_part decimal = tally_unsigned_decimal(number, digits);

	*(char *)mempcpy(stpcpy(buffer, prefix), decimal.text, decimal.length) = 0;
	return buffer;
}

int tally_file_name(const char *name, char file[TALLY_FILE_NAME_SIZE])
{
	if (!name || !*name || strchr(name, '/'))
		return -EINVAL;
	if (strnlen(name, TALLY_NAME_MAX + 1) > TALLY_NAME_MAX)
		return -ENAMETOOLONG;
	memcpy(stpcpy(file, name), TALLY_SUFFIX, sizeof(TALLY_SUFFIX));
	return 0;
}

const char *tally_directory_path(char buffer[TALLY_NUMBERED_SIZE])
{
	const char *path = secure_getenv("TALLY_DIR");

	return path && *path ? path : numbered(buffer, DEFAULT_PREFIX, geteuid());
}

static int open_directory(const char *path, int flags)
{
	return or_errno(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags));
}

/* Anyone can put a directory, or a link to one, under the default name before we do. */
static int open_if_ours(const char *path, bool is_default)
{
	int fd = open_directory(path, is_default ? O_NOFOLLOW : 0);
	struct stat status;

	if (fd < 0)
		return fd;
	if (fstat(fd, &status) != 0 || status.st_uid != geteuid() || status.st_mode & S_IWOTH)
		return close_with(fd, -EPERM);
	return fd;
}

int tally_directory_open(const char *path)
{
	char buffer[TALLY_NUMBERED_SIZE];

	path = path ? path : tally_directory_path(buffer);
	return path == buffer ? open_if_ours(path, true) : open_directory(path, 0);
}

int tally_directory_enter(void)
{
	char buffer[TALLY_NUMBERED_SIZE];
	const char *path = tally_directory_path(buffer);
	int fd = open_if_ours(path, path == buffer);

	if (fd != -ENOENT)
		return fd;
	/* The umask may have taken away what the owner needs. */
	if (mkdir(path, S_IRWXU) == 0 ? chmod(path, S_IRWXU) != 0 : errno != EEXIST)
		return -errno;
	return open_if_ours(path, path == buffer);
}

/*
 * A program may write to a standard descriptor that it has closed, so a map must not take its
 * number. If another thread vacates one at the wrong moment, O_APPEND keeps the map whole.
 */
int tally_file_open(int directory, const char *file, int access)
{
	/* The directory has just taken the lowest number that was free. */
	unsigned int filled =
		access == O_RDWR && directory <= STDERR_FILENO ? tally_vacancies_fill() : 0;
	/* Whatever else has the name, a FIFO or a terminal, must not hold us or become ours. */
	int fd = or_errno(
		openat(directory, file,
		       access | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));

	tally_vacancies_restore(filled);
	return fd;
}

static int prepare(int directory, int fd, const struct tally_recipe *recipe)
{
	/* See tally_file_open(). A new file can simply be given up. */
	int err = fd <= STDERR_FILENO ? -EAGAIN : or_errno(fchmod(fd, S_IRUSR | S_IWUSR));

	if (!err)
		err = tally_share_with_group(directory, fd);
	return err ? err : tally_format(fd, recipe);
}

/* A creator that is killed leaves nothing. Needs /proc, and O_TMPFILE of the file system. */
static int create_from_nameless(int directory, const char *file, const struct tally_recipe *recipe)
{
	int fd = openat(directory, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
	char path[TALLY_NUMBERED_SIZE];
	int err;

	if (fd < 0)
		return -errno;
	err = prepare(directory, fd, recipe);
	if (!err)
		err = or_errno(linkat(AT_FDCWD,
				      numbered(path, "/proc/thread-self/fd/", (uint64_t)fd),
				      directory, file, AT_SYMLINK_FOLLOW));
	return close_with(fd, err);
}

static int create_from_draft(int directory, const char *file, const struct tally_recipe *recipe)
{
	static uint32_t drafts;
	uint64_t unique =
		(uint64_t)getpid() << 32 | __atomic_add_fetch(&drafts, 1, __ATOMIC_RELAXED);
	char draft[TALLY_NUMBERED_SIZE];
	int fd = openat(directory, numbered(draft, ".draft-", unique),
			O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
	int err;

	if (fd < 0)
		return -errno;
	err = prepare(directory, fd, recipe);
	if (!err)
		err = or_errno(linkat(directory, draft, directory, file, 0));
	unlinkat(directory, draft, 0);
	return close_with(fd, err);
}

static int create(int directory, const char *file, const struct tally_recipe *recipe)
{
	unsigned int filled = tally_vacancies_fill();
	int err = create_from_nameless(directory, file, recipe);

	if (err == -ENOENT || err == -EOPNOTSUPP || err == -EXDEV)
		err = create_from_draft(directory, file, recipe);
	tally_vacancies_restore(filled);
	return err;
}

int tally_file_open_or_create(int directory, const char *file, const struct tally_recipe *recipe,
			      struct stat *status)
{
	int fd = tally_file_open(directory, file, O_RDWR);

	/* Others may be creating the same map, or removing it. */
	for (int attempt = 0; fd == -ENOENT && attempt < CREATE_ATTEMPTS; attempt++) {
		int err = create(directory, file, recipe);

		fd = tally_file_open(directory, file, O_RDWR);
		if (fd == -ENOENT && err && err != -EEXIST && err != -EAGAIN)
			return err;
	}
	if (fd >= 0 && (fstat(fd, status) != 0 || status->st_uid != geteuid()))
		return close_with(fd, -EPERM);
	return fd;
}

int tally_map_remove_from(const char *path, const char *name)
{
	char file[TALLY_FILE_NAME_SIZE];
	int err = tally_file_name(name, file);
	int directory = err ? err : tally_directory_open(path);

	if (directory < 0)
		return directory;
	return close_with(directory, or_errno(unlinkat(directory, file, 0)));
}

int tally_map_remove(const char *name)
{
	return tally_map_remove_from(NULL, name);
}
