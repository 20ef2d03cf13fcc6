#include "runtime/control/controller.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "runtime/control/commands.h"
#include "runtime/libc/system.h"
#include "runtime/lock.h"

static int check_peer(int fd, struct controller *controller)
{
	struct ucred peer = { 0 };
	socklen_t size = sizeof(peer);
	int err = (int)system_call(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);

	if (err)
		return err;
	__atomic_store_n(&controller->pid, peer.pid, __ATOMIC_RELAXED);
	if (peer.uid == 0)
		return 0;
	return !controller->must_be_root && peer.uid == system_call(SYS_geteuid) ? 0 : -EACCES;
}

static int connect_within(int fd, const struct sockaddr_un *address, size_t size, int timeout_ms)
{
	struct timespec pause = timespec_from_ms(timeout_ms);
	struct timeval timeout = { pause.tv_sec, pause.tv_nsec / 1000 };
	int err;

	/* This bounds the wait for room in the listener's backlog. */
	system_call(SYS_setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	do
		err = (int)system_call(SYS_connect, fd, address, size);
	while (err == -EINTR);
	return err;
}

static int open_socket(const char *name, struct controller *controller)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strlen(name);
	int fd, err;

	if (length >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	memcpy(address.sun_path, name, length);
	if (*name == '@')
		*address.sun_path = '\0';
	fd = (int)system_call(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC);
	if (fd < 0)
		return fd;
	err = connect_within(fd, &address, offsetof(struct sockaddr_un, sun_path) + length,
			     controller->link.timeout_ms);
	if (!err)
		err = check_peer(fd, controller);
	if (err)
		close(fd);
	return err ? err : fd;
}

int controller_connect(struct controller *controller, const char *address, uint32_t flags)
{
	static struct abi_link_outbox outbox; /* a process has one agent at most */
	struct abi_link *link = &controller->link;
	int err;

	link->command = open_socket(address, controller);
	if (link->command < 0)
		return link->command;
	controller->is_extended = flags & TALLY_ABI_EXTENDED;
	controller->setups_finished = 0;
	link->outbox = controller->is_extended ? &outbox : NULL;
	outbox.size = 0;
	link->notify = controller->is_extended ? link->command : open_socket(address, controller);
	err = link->notify < 0 ? link->notify : abi_link_register(link, flags);
	if (err)
		controller_disconnect(controller);
	return err;
}

void controller_disconnect(struct controller *controller)
{
	close(controller->link.command);
	if (controller->link.notify >= 0 && !controller->is_extended)
		close(controller->link.notify);
}

int controller_receive(struct controller *controller, int idle_ms, struct abi_received *received)
{
	static struct abi_link_buffer buffer;

	return abi_link_receive(&controller->link, idle_ms, &buffer, received);
}

int controller_obey(struct controller *controller, struct abi_received *received)
{
	struct tally_abi_reply reply = { 0 };
	int result = received->refusal;

	if (!control_lock())
		return abi_link_reply(&controller->link, &received->command, -EDEADLK, NULL);
	if (!result)
		result = command_run(controller, &received->command, &reply);
	else
		command_refused(controller, &received->command);
	control_unlock();
	result = abi_link_reply(&controller->link, &received->command, result, &reply);
	/* The program is about to run, and may end at once. */
	if (!result && received->command.type == TALLY_ABI_REGISTER_DONE)
		result = abi_link_flush(&controller->link);
	return result;
}
