#include "abi/socket.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>

/* With no room for a second descriptor, the kernel itself closes all but the first. */
#define CONTROL_SIZE CMSG_LEN(sizeof(int))

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

static int last_error(void)
{
	return errno == ECONNRESET ? -EPIPE : -errno;
}

ssize_t abi_socket_send(int socket, const struct iovec *parts, size_t count, int fd)
{
	struct msghdr message = { .msg_iov = (struct iovec *)parts, .msg_iovlen = count };
	union control control = { .bytes = { 0 } };
	ssize_t sent;

	if (fd >= 0) {
		control.header.cmsg_len = CONTROL_SIZE;
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	sent = sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
	return sent < 0 ? last_error() : sent;
}

ssize_t abi_socket_receive(int socket, void *bytes, size_t size, int *fd)
{
	struct iovec part = { bytes, size };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	union control control = { .bytes = { 0 } };
	bool wanted = fd && *fd == -1;
	ssize_t received;

	if (wanted) {
		message.msg_control = &control;
		message.msg_controllen = CONTROL_SIZE;
	}
	received = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (received <= 0)
		return received < 0 ? last_error() : -EPIPE;
	if (!wanted)
		return received;
	if (control.header.cmsg_level == SOL_SOCKET && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
	else if (message.msg_flags & MSG_CTRUNC)
		*fd = -EMFILE;
	return received;
}
