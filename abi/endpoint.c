#include "abi/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcounter/guest.h"

#define SYSTEM_DIRECTORY "/var/run/lttng"
#define SHARED_MEMORY "/dev/shm"
#define WAIT_OBJECT_SIZE 4096
#define OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

static void append(char *path, const char *text, size_t length)
{
	size_t used = strlen(path), room = ABI_ENDPOINT_PATH_SIZE - 1 - used;

	memcpy(path + used, text, length < room ? length : room);
}

static void append_text(char *path, const char *text)
{
	append(path, text, strlen(text));
}

static void append_numbered(char *path, const char *text, uint64_t number)
{
	char buffer[TALLY_DECIMAL_SIZE];
	struct tally_part digits = tally_unsigned_decimal(number, buffer);

	append_text(path, text);
	append(path, digits.text, digits.length);
}

void abi_endpoint_locate(struct abi_endpoint *endpoint, enum abi_endpoint_kind kind,
			 const char *place, enum abi_endpoint_generation generation)
{
	bool is_explicit = kind == ABI_ENDPOINT_EXPLICIT;
	const char *colon = is_explicit ? strchr(place, ':') : NULL;

	*endpoint = (struct abi_endpoint){ .kind = kind };
	if (kind == ABI_ENDPOINT_SYSTEM)
		place = SYSTEM_DIRECTORY;
	append(endpoint->directory, place, colon ? (size_t)(colon - place) : strlen(place));
	if (kind == ABI_ENDPOINT_USER)
		append_text(endpoint->directory, "/.lttng");
	append_text(endpoint->socket, endpoint->directory);
	append_numbered(endpoint->socket, "/lttng-ust-sock-", generation);
	append_text(endpoint->wait_object, is_explicit ? endpoint->directory : SHARED_MEMORY);
	append_numbered(endpoint->wait_object, "/lttng-ust-wait-", generation);
	if (kind == ABI_ENDPOINT_USER)
		append_numbered(endpoint->wait_object, "-", (uid_t)syscall(SYS_getuid));
}

/* With upstream's modes, whatever the umask: a daemon of another user's must be able to write. */
static int create_wait_object(const struct abi_endpoint *endpoint)
{
	mode_t mode = endpoint->kind == ABI_ENDPOINT_USER ? 0640 : 0666;
	int fd = open(endpoint->wait_object, O_RDWR | O_CREAT | O_EXCL | OPEN_FLAGS, mode);

	if (fd >= 0) {
		syscall(SYS_fchmod, fd, mode);
		syscall(SYS_ftruncate, fd, WAIT_OBJECT_SIZE);
	}
	return fd;
}

int abi_endpoint_open_wait_object(const struct abi_endpoint *endpoint, int access)
{
	struct stat file;
	int fd;

	if (strlen(endpoint->wait_object) == ABI_ENDPOINT_PATH_SIZE - 1)
		return -ENAMETOOLONG;
	fd = create_wait_object(endpoint);
	if (fd < 0 && errno == EEXIST)
		fd = open(endpoint->wait_object, access | OPEN_FLAGS);
	if (fd < 0)
		return -errno;
	if (fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_nlink == 1 &&
	    (endpoint->kind != ABI_ENDPOINT_USER || file.st_uid == (uid_t)syscall(SYS_getuid)))
		return fd;
	close(fd);
	return -EACCES;
}
