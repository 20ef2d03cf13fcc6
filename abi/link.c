#include "abi/link.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "abi/event.h"
#include "abi/notify.h"
#include "abi/registration.h"
#include "abi/socket.h"

#define RETRY_MS 1

/* The system call, unlike libc's ppoll(), leaves the time that remains for the next attempt. */
static int wait_for(int socket, short events, int timeout_ms)
{
	struct timespec left = { timeout_ms / 1000, timeout_ms % 1000 * 1000000L };
	struct pollfd watch = { .fd = socket, .events = events };
	long ready;

	do
		ready = syscall(SYS_ppoll, &watch, 1L, timeout_ms < 0 ? NULL : &left, NULL, 0L);
	while (ready < 0 && errno == EINTR);
	if (ready < 0)
		return -errno;
	return ready ? 0 : -ETIMEDOUT;
}

static void skip_sent(struct iovec parts[2], size_t sent)
{
	for (int i = 0; i < 2 && sent > 0; i++) {
		size_t taken = sent < parts[i].iov_len ? sent : parts[i].iov_len;

		parts[i].iov_base = (char *)parts[i].iov_base + taken;
		parts[i].iov_len -= taken;
		sent -= taken;
	}
}

static int send_parts(const struct abi_link *link, int socket, struct iovec parts[2], int fd)
{
	int patience_ms = link->timeout_ms < 0 ? INT_MAX : link->timeout_ms;
	int err = 0;

	while (!err && parts[0].iov_len + parts[1].iov_len > 0) {
		ssize_t sent = abi_socket_send(socket, parts, 2, fd);

		if (sent >= 0) {
			skip_sent(parts, (size_t)sent);
			fd = -1;
		} else if (sent == -EAGAIN) {
			err = wait_for(socket, POLLOUT, link->timeout_ms);
		} else if (sent == -ETOOMANYREFS && patience_ms > 0) {
			/* Too many of this user's descriptors are in flight. No event ends that. */
			wait_for(-1, 0, RETRY_MS);
			patience_ms -= RETRY_MS;
		} else {
			err = (int)sent;
		}
	}
	return err;
}

static int send_bytes(const struct abi_link *link, int socket, void *bytes, size_t size)
{
	return send_parts(link, socket, (struct iovec[2]){ { bytes, size } }, -1);
}

int abi_link_flush(const struct abi_link *link)
{
	size_t size = link->outbox ? link->outbox->size : 0;

	if (!size)
		return 0;
	link->outbox->size = 0;
	return send_bytes(link, link->command, link->outbox->bytes, size);
}

static ssize_t receive_some(const struct abi_link *link, int socket, void *bytes, size_t size,
			    int *fd, int timeout_ms)
{
	for (;;) {
		ssize_t received = abi_socket_receive(socket, bytes, size, fd);
		int err;

		if (received != -EAGAIN)
			return received;
		err = abi_link_flush(link);
		if (!err)
			err = timeout_ms ? wait_for(socket, POLLIN, timeout_ms) : -ETIMEDOUT;
		if (err)
			return err;
	}
}

static int receive_all(const struct abi_link *link, int socket, unsigned char *bytes, size_t size,
		       int *fd)
{
	for (size_t used = 0; used < size;) {
		ssize_t received =
			receive_some(link, socket, bytes + used, size - used, fd, link->timeout_ms);

		if (received < 0)
			return (int)received;
		used += (size_t)received;
	}
	return 0;
}

/* Only the main thread can ask for it directly. Without /proc, the caller's own has to do. */
static void read_process_name(char *name, size_t size)
{
	bool is_main = syscall(SYS_gettid) == getpid();
	int fd = is_main ? -1 : open("/proc/self/comm", O_RDONLY | O_CLOEXEC);
	ssize_t length = fd >= 0 ? read(fd, name, size) : 0;

	if (length > 0)
		name[length - 1] = '\0'; /* the newline */
	else
		syscall(SYS_prctl, (long)PR_GET_NAME, name, 0L, 0L, 0L);
	if (fd >= 0)
		close(fd);
}

int abi_link_register(const struct abi_link *link, uint32_t flags)
{
	struct tally_abi_registration registration = {
		.major = link->version,
		.pid = (uint32_t)getpid(),
		.ppid = (uint32_t)syscall(SYS_getppid),
		.uid = (uint32_t)syscall(SYS_getuid),
		.gid = (uint32_t)syscall(SYS_getgid),
		.long_bits = sizeof(long) * CHAR_BIT,
		.alignments = { CHAR_BIT, CHAR_BIT, CHAR_BIT, CHAR_BIT, CHAR_BIT },
		.socket_type = link->notify == link->command ? TALLY_ABI_SOLE_SOCKET
							     : TALLY_ABI_COMMAND_SOCKET,
		.flags = flags,
	};
	unsigned char bytes[ABI_REGISTRATION_SIZE];
	struct stat status;
	int err;

	/* A pid means nothing outside its namespace, but no two live sockets share an inode. */
	if (flags & TALLY_ABI_EXTENDED && fstat(link->command, &status) == 0)
		registration.cookie = status.st_ino;
	read_process_name(registration.name, sizeof(registration.name));
	abi_registration_encode(&registration, bytes);
	err = send_bytes(link, link->command, bytes, sizeof(bytes));
	if (err || link->notify == link->command)
		return err;
	registration.socket_type = TALLY_ABI_NOTIFY_SOCKET;
	abi_registration_encode(&registration, bytes);
	return send_bytes(link, link->notify, bytes, sizeof(bytes));
}

static int send_reply(const struct abi_link *link, const struct tally_abi_command *command,
		      int result, const struct tally_abi_reply *details)
{
	struct abi_link_outbox *outbox = link->outbox;
	struct tally_abi_reply reply;
	unsigned char bytes[ABI_MAX_REPLY];

	if (details)
		reply = *details;
	else
		memset(&reply, 0, sizeof(reply));
	reply.handle = command->handle;
	reply.type = command->type;
	abi_reply_set_result(&reply, result);
	if (!outbox)
		return send_bytes(link, link->command, bytes,
				  abi_reply_encode(link->version, &reply, bytes));
	outbox->size += abi_reply_encode(link->version, &reply, outbox->bytes + outbox->size);
	return sizeof(outbox->bytes) - outbox->size < ABI_MAX_REPLY ? abi_link_flush(link) : 0;
}

static void close_descriptor(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static int receive_header(const struct abi_link *link, int idle_ms, unsigned char *header, int *fd)
{
	size_t size = abi_header_size(link->version);
	ssize_t first = receive_some(link, link->command, header, size, fd, idle_ms);

	if (first < 0)
		return first == -ETIMEDOUT ? -EAGAIN : (int)first;
	return receive_all(link, link->command, header + first, size - (size_t)first, fd);
}

/* A payload that is too large passes through the buffer, to keep the stream in step. */
static int receive_body(const struct abi_link *link, const struct abi_frame *frame,
			struct abi_link_buffer *buffer, int *fd)
{
	unsigned char carrier;

	for (uint64_t left = frame->payload_size; left > 0;) {
		size_t size = left < sizeof(buffer->bytes) ? left : sizeof(buffer->bytes);
		int err = receive_all(link, link->command, buffer->bytes, size, fd);

		if (err)
			return err;
		left -= size;
	}
	return receive_all(link, link->command, &carrier, frame->carrier, fd);
}

static int receive_command(const struct abi_link *link, int idle_ms, struct abi_link_buffer *buffer,
			   struct abi_received *received, int *fd)
{
	unsigned char header[ABI_MAX_HEADER];
	struct abi_frame frame;
	int err = receive_header(link, idle_ms, header, fd);

	if (err)
		return err;
	abi_header_decode(link->version, header, &received->command, &frame);
	received->refusal = frame.payload_size > sizeof(buffer->bytes) ? -E2BIG : 0;

	/* A refusal can take the place of the acknowledgement, and then nothing follows. */
	if (frame.acknowledged && received->refusal)
		return 0;
	if (frame.acknowledged)
		err = send_reply(link, &received->command, 0, NULL);
	if (!err)
		err = receive_body(link, &frame, buffer, fd);
	if (err || received->refusal)
		return err;

	received->refusal = abi_command_decode(link->version, header, buffer->bytes,
					       frame.payload_size, &received->command);
	if (received->refusal || !frame.descriptor)
		return 0;
	if (*fd < 0)
		received->refusal = *fd == -EMFILE ? -EMFILE : -EINVAL;
	else
		received->command.fd = *fd;
	*fd = -1;
	return 0;
}

int abi_link_receive(const struct abi_link *link, int idle_ms, struct abi_link_buffer *buffer,
		     struct abi_received *received)
{
	int unclaimed = -1;
	int err = receive_command(link, idle_ms, buffer, received, &unclaimed);

	close_descriptor(&unclaimed);
	return err;
}

int abi_link_reply(const struct abi_link *link, struct tally_abi_command *command, int result,
		   const struct tally_abi_reply *details)
{
	close_descriptor(&command->fd);
	return send_reply(link, command, result, details);
}

static int notify(const struct abi_link *link, const struct abi_notification *notification, int fd)
{
	unsigned char head[ABI_MAX_NOTIFICATION_HEAD];
	struct iovec parts[2];
	int err = abi_notification_encode(link->version, notification, head, parts);

	err = err ?: abi_link_flush(link);
	return err ?: send_parts(link, link->notify, parts, fd);
}

int abi_link_send_keys(const struct abi_link *link, const struct tally_abi_key *keys, size_t count)
{
	unsigned char head[ABI_MAX_NOTIFICATION_HEAD], bytes[sizeof(head) + TALLY_ABI_TEXT_SIZE];
	int err = abi_link_flush(link);
	size_t size = 0;

	for (size_t i = 0; i < count && !err; i++) {
		struct abi_notification question = { TALLY_ABI_KEY, .key = keys[i] };
		struct iovec parts[2];

		err = abi_notification_encode(link->version, &question, head, parts);
		if (!err && size + parts[0].iov_len + parts[1].iov_len > sizeof(bytes)) {
			err = send_bytes(link, link->notify, bytes, size);
			size = 0;
		}
		for (size_t part = 0; part < 2 && !err; size += parts[part++].iov_len)
			memcpy(bytes + size, parts[part].iov_base, parts[part].iov_len);
	}
	return err ?: send_bytes(link, link->notify, bytes, size);
}

int abi_link_take_index(const struct abi_link *link, uint64_t *index)
{
	unsigned char bytes[ABI_MAX_ANSWER];
	struct abi_answer answer;
	int err = receive_all(link, link->notify, bytes, abi_answer_size(link->version), NULL);

	if (err)
		return err;
	abi_answer_decode(link->version, bytes, &answer);
	if (answer.type != TALLY_ABI_KEY || answer.ret_code > 0)
		return -EPROTO;
	if (answer.ret_code < 0)
		return -ENOKEY;
	*index = answer.value;
	return 0;
}

int abi_link_ask_key(const struct abi_link *link, const struct tally_abi_key *key, uint64_t *index)
{
	return abi_link_send_keys(link, key, 1) ?: abi_link_take_index(link, index);
}

int abi_link_ask_indexes(const struct abi_link *link, const struct abi_match *match,
			 char text[TALLY_ABI_TEXT_SIZE], uint64_t indexes[TALLY_ABI_MAX_DIMENSIONS])
{
	struct tally_abi_key key = {
		.session = match->session,
		.counter = match->counter,
		.user_token = match->event->user_token,
		.text = text,
	};
	int err = 0;

	for (uint32_t i = 0; i < match->event->dimension_count && !err; i++) {
		const struct tally_abi_key_dimension *dimension = &match->event->dimensions[i];

		indexes[i] = TALLY_ABI_ANY_INDEX;
		if (dimension->key_type == TALLY_ABI_KEY_INTEGER)
			continue;
		if (abi_key_expand(dimension, match->provider, match->name, text,
				   TALLY_ABI_TEXT_SIZE) < 0)
			return -ENOKEY;
		key.dimension = i;
		memcpy(key.indexes, indexes, i * sizeof(*indexes));
		err = abi_link_ask_key(link, &key, &indexes[i]);
	}
	return err;
}

int abi_link_notice(const struct abi_link *link, const struct tally_abi_notice *notice)
{
	return notify(link, &(struct abi_notification){ notice->type, .notice = *notice },
		      notice->type == TALLY_ABI_MODULE ? notice->fd : -1);
}
