#include "tests/unit/wire.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "abi/socket.h"

FILE *open_capture(const char *name)
{
	char path[PATH_MAX];
	FILE *capture;

	snprintf(path, sizeof(path), "vectors/%s.hex", name);
	capture = fopen(shared_file(path), "re");
	ck_assert_ptr_nonnull(capture);
	return capture;
}

/* A word is bytes in hexadecimal, or 00*N. Returns how many bytes it stands for. */
static size_t read_word(FILE *capture, unsigned char *bytes, size_t room)
{
	char word[16];
	bool zeroes;
	size_t size;

	ck_assert_int_eq(fscanf(capture, "%15s", word), 1);
	zeroes = strncmp(word, "00*", 3) == 0;
	size = zeroes ? strtoul(word + 3, NULL, 10) : strlen(word) / 2;
	ck_assert_uint_le(size, room);
	for (size_t i = 0; i < size; i++)
		bytes[i] = zeroes ? 0
				  : (unsigned char)strtoul(
					    (char[]){ word[2 * i], word[2 * i + 1], 0 }, NULL, 16);
	return size;
}

bool read_record(FILE *capture, struct capture_record *record)
{
	char line[1024], size[16], more[4] = "";

	do {
		if (!fgets(line, sizeof(line), capture))
			return false;
		sscanf(line, "# case: %127[^\n]", record->case_name);
	} while (strchr("# \n", line[0]));
	ck_assert_int_ge(
		sscanf(line, "%7s %3s %15s %3s", record->socket, record->direction, size, more), 3);
	record->has_descriptor = strcmp(more, "fd=") == 0;
	record->size = strtoul(size, NULL, 10);
	ck_assert_uint_le(record->size, sizeof(record->bytes));
	for (size_t used = 0; used < record->size;)
		used += read_word(capture, record->bytes + used, record->size - used);
	return true;
}

int new_file(size_t size)
{
	int fd = memfd_create("test", MFD_CLOEXEC);

	ck_assert_int_eq(ftruncate(fd, (off_t)size), 0);
	return fd;
}

size_t count_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	size_t count = 0;

	ck_assert_ptr_nonnull(directory);
	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

void link_pair(uint32_t version, struct abi_link *app, struct abi_link *daemon)
{
	int command[2], notify[2];

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, command), 0);
	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, notify), 0);
	*app = (struct abi_link){ command[0], notify[0], version, PATIENCE_MS, NULL };
	*daemon = (struct abi_link){ command[1], notify[1], version, PATIENCE_MS, NULL };
}

static struct sockaddr_un server_address(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%.90s/socket", scratch_dir());
	return address;
}

struct tally_abi_server *start_server(const struct tally_abi_callbacks *callbacks, void *context)
{
	struct sockaddr_un address = server_address();
	struct tally_abi_server *server = NULL;
	int listener = tally_abi_listen(address.sun_path);

	ck_assert_int_ge(listener, 0);
	ck_assert_int_eq(tally_abi_server_new(listener, callbacks, context, &server), 0);
	return server;
}

static int connect_to_server(void)
{
	struct sockaddr_un address = server_address();
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	ck_assert_int_eq(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	return fd;
}

struct abi_link connect_link(uint32_t version)
{
	int command = connect_to_server();

	return (struct abi_link){ command, connect_to_server(), version, PATIENCE_MS, NULL };
}

void close_link(const struct abi_link *link)
{
	close(link->command);
	close(link->notify);
}

void settle(struct tally_abi_server *server)
{
	while (tally_abi_server_dispatch(server, 0) > 0)
		continue;
}

void send_pieces(int socket, const void *bytes, size_t size, size_t piece, int fd)
{
	while (size > 0) {
		struct iovec part = { (void *)bytes, size < piece ? size : piece };
		ssize_t sent = abi_socket_send(socket, &part, 1, fd);

		if (sent == -EAGAIN) {
			ck_assert_int_eq(
				poll(&(struct pollfd){ socket, POLLOUT, 0 }, 1, PATIENCE_MS), 1);
			continue;
		}
		if (sent <= 0)
			ck_abort_msg("send: %s", strerror((int)-sent));
		bytes = (const char *)bytes + sent;
		size -= (size_t)sent;
		fd = -1;
	}
}

size_t drain(int socket, unsigned char *bytes, size_t size, size_t *descriptors)
{
	for (size_t used = 0;;) {
		int fd = -1;
		ssize_t received = abi_socket_receive(socket, bytes + used, size - used, &fd);

		if (received < 0)
			return used;
		used += (size_t)received;
		if (fd >= 0 && close(fd) == 0 && descriptors)
			++*descriptors;
	}
}
