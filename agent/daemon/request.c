#include "agent/daemon/request.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <tally/tally.h>
#include <unistd.h>

#include "libcounter/directory.h"
#include "libcounter/maps.h"
#include "util/file.h"

/* A change may have to wait for a large program to be analysed. */
#define CHANGE_PATIENCE_SECONDS 120
#define PATIENCE_SECONDS 10

void pack_rule_list(struct buffer *packed, const struct rule_list *list)
{
	pack_number(packed, list ? list->rules.count : 0);
	if (!list)
		return;
	vector_each(rule, &list->rules) {
		pack_text(packed, rule->name ?: "");
		pack_text(packed, rule->text);
		pack_text(packed, rule->origin ?: "");
		pack_number(packed, rule->settings.capacity);
		pack_number(packed, rule->settings.width);
		pack_number(packed, rule->settings.saturate);
	}
}

static char *unpack_unless_empty(struct unpacker *unpacker)
{
	const char *text = unpack_text(unpacker, NULL);

	return *text ? (char *)text : NULL;
}

void unpack_rule_list(struct unpacker *unpacker, struct rule_list *list)
{
	for (uint64_t left = unpack_up_to(unpacker, UINT32_MAX); left && !unpacker->failed;
	     left--) {
		struct listed_rule rule;

		rule.name = unpack_unless_empty(unpacker);
		rule.text = (char *)unpack_text(unpacker, NULL);
		rule.origin = unpack_unless_empty(unpacker);
		rule.settings.capacity = unpack_up_to(unpacker, TALLY_CAPACITY_MAX);
		rule.settings.width = (unsigned int)unpack_up_to(unpacker, 64);
		rule.settings.saturate = unpack_up_to(unpacker, 1);
		rule_list_add(list, &rule);
	}
}

char *request_socket_path(void)
{
	return xasprintf("%s/" REQUEST_SOCKET, tally_own_directory());
}

int request_check_directory(struct error *error)
{
	size_t most = sizeof(((struct sockaddr_un *)NULL)->sun_path) - sizeof("/" REQUEST_SOCKET);

	if (strlen(tally_own_directory()) <= most)
		return 0;
	return error_set(
		error, -ENAMETOOLONG,
		"$TALLY_DIR is too long for the agent's sockets: it can have at most %zu bytes",
		most);
}

static int connect_to_agent(int fd, time_t patience)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct timeval timeout = { .tv_sec = patience };
	int directory = tally_directory_open(NULL);
	char *path;

	/* That has checked that nobody else has taken the default name. */
	if (directory < 0)
		return directory;
	close(directory);
	path = request_socket_path();
	if (strlen(path) < sizeof(address.sun_path))
		memcpy(address.sun_path, path, strlen(path));
	free(path);
	if (!*address.sun_path)
		return -ENOENT;
	if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return -errno;
	return 0;
}

static int send_request(int fd, enum request_kind kind, const struct rule_list *rules)
{
	struct buffer packed = { 0 };
	ssize_t sent = 0;

	pack_number(&packed, REQUEST_VERSION);
	pack_number(&packed, kind);
	pack_rule_list(&packed, rules);
	for (size_t done = 0; sent >= 0 && done < packed.size; done += (size_t)sent)
		sent = TEMP_FAILURE_RETRY(
			send(fd, packed.bytes + done, packed.size - done, MSG_NOSIGNAL));
	free(packed.bytes);
	return sent < 0 || shutdown(fd, SHUT_WR) ? -errno : 0;
}

static int explain(int err, struct error *error)
{
	const char *directory = tally_own_directory();

	if (err == -ENOENT || err == -ECONNREFUSED)
		return error_set(error, -ECONNREFUSED,
				 "no agent is running for %s; start one with 'tally agent'",
				 directory);
	if (err == -EAGAIN)
		return error_set(
			error, err,
			"the agent for %s does not answer; if it is stopped, it will still take this request",
			directory);
	if (err == -EPIPE || err == -ECONNRESET)
		return error_set(error, err,
				 "the agent for %s hung up: it has ended, or refuses you",
				 directory);
	return error_set(error, err, "cannot reach the agent for %s: %s", directory,
			 tally_strerror(err));
}

static int take_reply(struct unpacker *unpacker, struct reply *reply, struct error *error)
{
	int err = -(int)unpack_up_to(unpacker, INT32_MAX);

	reply->text = xstrdup(unpack_text(unpacker, NULL));
	if (err && !unpacker->failed)
		return error_set(error, err, "%s", reply->text);
	unpack_rule_list(unpacker, &reply->rules);
	unpack_rule_list(unpacker, &reply->removed);
	return unpacker->failed ? explain(-EPIPE, error) : 0;
}

int request_send(enum request_kind kind, const struct rule_list *rules, struct reply *reply,
		 struct error *error)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int err = fd < 0 ? -errno
			 : connect_to_agent(fd, kind <= REQUEST_LOAD ? CHANGE_PATIENCE_SECONDS
								     : PATIENCE_SECONDS);
	char *bytes;
	size_t size;

	*reply = (struct reply){ 0 };
	err = err ?: send_request(fd, kind, rules);
	err = err ?: file_read_to_end(fd, SIZE_MAX, &bytes, &size);
	if (fd >= 0)
		close(fd);
	if (err)
		return explain(err, error);
	err = take_reply(&(struct unpacker){ .at = bytes, .end = bytes + size }, reply, error);
	free(bytes);
	return err;
}

void reply_free(struct reply *reply)
{
	free(reply->text);
	rule_list_free(&reply->rules);
	rule_list_free(&reply->removed);
}
