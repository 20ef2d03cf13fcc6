/* The application's end and the daemon's, with each other and with peers that misbehave. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi/daemon.h"
#include "abi/registration.h"
#include "tests/unit/wire.h"

static struct abi_link_buffer buffer;

/* What the callbacks have seen. */
static struct {
	struct tally_abi_app *app;
	int registered, refused, refusal, gone, gone_error;
	int completed, cancelled, failed;
	uint32_t modules, files, ends;
	size_t program_length;
	struct tally_abi_key key;
} seen;

static void on_refused(void *context, const struct tally_abi_peer *peer, int error)
{
	(void)context;
	ck_assert_uint_eq(peer->uid, geteuid());
	seen.refused++;
	seen.refusal = error;
}

static void on_registered(void *context, struct tally_abi_app *app)
{
	(void)context;
	seen.app = app;
	seen.registered++;
}

static int64_t on_key(void *context, struct tally_abi_app *app, const struct tally_abi_key *key)
{
	(void)context, (void)app;
	seen.key = *key;
	return strcmp(key->text, "full") == 0 ? -ENOSPC : (int64_t)strlen(key->text);
}

static void on_notice(void *context, struct tally_abi_app *app, struct tally_abi_notice *notice)
{
	(void)context, (void)app;
	ck_assert_int_eq(seen.gone, 0);
	if (notice->type == TALLY_ABI_PROGRAM)
		seen.program_length = strlen(notice->name);
	if (notice->type == TALLY_ABI_MODULE) {
		ck_assert_uint_eq(notice->module, seen.modules++);
		ck_assert_int_eq(notice->fd >= 0, notice->flags == TALLY_ABI_MODULE_MAIN);
	}
	seen.files += notice->fd >= 0;
	seen.ends += notice->type == TALLY_ABI_MODULES_END;
}

static void on_gone(void *context, struct tally_abi_app *app, int error)
{
	(void)context;
	seen.gone++;
	seen.gone_error = error;
	tally_abi_app_free(app);
}

static const struct tally_abi_callbacks callbacks = {
	.size = sizeof(callbacks),
	.refused = on_refused,
	.registered = on_registered,
	.key = on_key,
	.notice = on_notice,
	.gone = on_gone,
};

/* Programs here answer with the handle that they were sent, and handles count up. */
static void on_done(void *context, struct tally_abi_app *app, int result,
		    const struct tally_abi_reply *reply)
{
	(void)context, (void)app;
	ck_assert_int_eq(reply != NULL, result >= 0);
	if (result >= 0)
		ck_assert_int_eq(result, seen.completed++);
	seen.cancelled += result == -ECANCELED;
	seen.failed += result == -EPIPE;
}

static struct abi_link join(struct tally_abi_server *server, uint32_t version, uint32_t flags)
{
	struct abi_link link = connect_link(version);

	ck_assert_int_eq(abi_link_register(&link, flags), 0);
	settle(server);
	return link;
}

static void serve_until(struct tally_abi_server *server, const int *count, int goal)
{
	while (*count < goal)
		ck_assert_int_gt(tally_abi_server_dispatch(server, PATIENCE_MS), 0);
}

static void assert_succeeds(pid_t child)
{
	int status;

	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_int_eq(status, 0);
}

/* Every third has a descriptor, of a file whose size is in the command too. */
static void queue_commands(struct tally_abi_app *app, uint32_t count)
{
	int files[] = { new_file(0), new_file(1) };

	for (uint32_t i = 0; i < count; i++) {
		struct tally_abi_command command = { i, i % 3 ? TALLY_ABI_ENABLE : TALLY_ABI_PATCH,
						     files[i % 2], .patch.size = i % 2 };

		ck_assert_int_eq(tally_abi_app_send(app, &command, on_done, NULL), 0);
	}
}

/* For a child, which Check does not watch. Returns its exit status. */
static int obey(const struct abi_link *link, int count)
{
	struct abi_received received;
	struct tally_abi_command *command = &received.command;
	struct stat file;

	while (count-- > 0) {
		if (abi_link_receive(link, PATIENCE_MS, &buffer, &received) || received.refusal)
			return 1;
		if (command->type == TALLY_ABI_PATCH &&
		    (fstat(command->fd, &file) || (uint64_t)file.st_size != command->patch.size ||
		     fcntl(command->fd, F_GETFD) != FD_CLOEXEC))
			return 2;
		if (abi_link_reply(link, command, (int)command->handle, NULL))
			return 3;
	}
	return 0;
}

static void ignore(int signal)
{
	(void)signal;
}

static void start_interruptions(void)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL);
}

START_TEST(commands_complete_in_order_beside_a_stopped_program)
{
	struct tally_abi_server *server = start_server(&callbacks, NULL);
	struct abi_link stopped = join(server, 11, TALLY_ABI_EXTENDED), link;
	pid_t child;

	queue_commands(seen.app, 30000);
	link = join(server, _i % 2 ? 10 : 11, _i / 2 ? TALLY_ABI_EXTENDED : 0);
	queue_commands(seen.app, 2000);
	child = fork();
	if (child == 0) {
		start_interruptions();
		_exit(obey(&link, 2000));
	}
	serve_until(server, &seen.completed, 2000);
	assert_succeeds(child);
	close_link(&stopped);
	serve_until(server, &seen.gone, 1);
	ck_assert_int_eq(seen.failed, 30000);
	tally_abi_server_free(server);
}
END_TEST

START_TEST(only_extended_programs_are_pipelined)
{
	struct tally_abi_server *server = start_server(&callbacks, NULL);
	struct abi_link link = join(server, 11, _i ? TALLY_ABI_EXTENDED : 0);
	struct pollfd readiness = { tally_abi_server_fd(server), POLLIN, 0 };
	size_t descriptors = 0;

	ck_assert_int_eq(poll(&readiness, 1, 0), 0);
	queue_commands(seen.app, 6);
	ck_assert_int_eq(poll(&readiness, 1, 0), 1);
	settle(server);
	ck_assert_uint_eq(drain(link.command, buffer.bytes, 4096, &descriptors), _i ? 128 : 32);
	ck_assert_uint_eq(descriptors, _i ? 2 : 1);
	tally_abi_app_free(seen.app);
	ck_assert_int_eq(seen.cancelled, 6);
	ck_assert_int_eq(seen.gone, 0);
	tally_abi_server_free(server);
}
END_TEST

START_TEST(last_words_are_delivered_before_the_end)
{
	struct tally_abi_server *server = start_server(&callbacks, NULL);
	struct abi_link link = join(server, 11, TALLY_ABI_EXTENDED);

	queue_commands(seen.app, 200);
	settle(server);
	ck_assert_int_eq(obey(&link, 20), 0);
	for (int i = 0; i < 100; i++)
		abi_link_notice(&link, &(struct tally_abi_notice){ .type = TALLY_ABI_MODULES_END });
	close_link(&link);
	settle(server);
	ck_assert_int_eq(seen.completed, 20);
	ck_assert_int_eq(seen.failed, 180);
	ck_assert_uint_eq(seen.ends, 100);
	ck_assert(seen.gone == 1 && seen.gone_error == 0);
	tally_abi_server_free(server);
}
END_TEST

static int announce_modules(const struct abi_link *link)
{
	static char path[PATH_MAX + 1];
	struct tally_abi_notice notice = { TALLY_ABI_PROGRAM, .name = path };
	int file = new_file(1);

	memset(path, 'p', PATH_MAX);
	if (abi_link_notice(link, &notice) != -ENAMETOOLONG)
		return 1;
	path[PATH_MAX - 1] = '\0';
	if (abi_link_notice(link, &notice))
		return 2;
	for (uint32_t i = 0; i < 4000; i++) {
		notice = (struct tally_abi_notice){ TALLY_ABI_MODULE, i, i % 2, i % 2 ? file : -1,
						    "m" };
		if (abi_link_notice(link, &notice))
			return 3;
	}
	return abi_link_notice(link, &(struct tally_abi_notice){ .type = TALLY_ABI_MODULES_END });
}

static void limit_descriptors(rlim_t count)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = count;
	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

START_TEST(a_burst_of_modules_needs_few_descriptors)
{
	size_t descriptors = count_descriptors();
	struct tally_abi_server *server = start_server(&callbacks, NULL);
	struct abi_link link = join(server, (uint32_t)_i, TALLY_ABI_EXTENDED);
	pid_t child;

	limit_descriptors(1024);
	child = fork();
	if (child == 0)
		_exit(announce_modules(&link));
	close_link(&link);
	serve_until(server, &seen.gone, 1);
	assert_succeeds(child);
	ck_assert(seen.modules == 4000 && seen.files == 2000 && seen.ends == 1);
	ck_assert_uint_eq(seen.program_length, PATH_MAX - 1);
	tally_abi_server_free(server);
	ck_assert_uint_eq(count_descriptors(), descriptors);
}
END_TEST

START_TEST(what_is_read_ahead_does_not_wait_for_more)
{
	struct tally_abi_server *server = start_server(&callbacks, NULL);
	struct abi_link link = join(server, 11, TALLY_ABI_EXTENDED);
	struct tally_abi_notice notice = { TALLY_ABI_MODULE, .fd = -1, .name = "m" };

	for (; notice.module < 2 * ABI_MESSAGES_PER_TURN; notice.module++)
		ck_assert_int_eq(abi_link_notice(&link, &notice), 0);
	settle(server);
	ck_assert_uint_eq(seen.modules, notice.module);
	close_link(&link);
	tally_abi_server_free(server);
}
END_TEST

static int ask_during_a_command(const struct abi_link *link)
{
	struct tally_abi_event event = {
		.user_token = 77,
		.dimension_count = 3,
		.dimensions = {
			{ .token_count = 1, .tokens = { { .type = TALLY_ABI_TOKEN_EVENT_NAME } } },
			{ .key_type = TALLY_ABI_KEY_INTEGER },
			{ .token_count = 1, .tokens = { { .type = TALLY_ABI_TOKEN_PROVIDER_NAME } } },
		},
	};
	uint64_t indexes[TALLY_ABI_MAX_DIMENSIONS];
	char text[TALLY_ABI_TEXT_SIZE];
	struct abi_received received;

	if (abi_link_receive(link, PATIENCE_MS, &buffer, &received) ||
	    abi_link_ask_indexes(link, &(struct abi_match){ 1, 2, &event, "p", "full" }, text,
				 indexes) != -ENOKEY ||
	    abi_link_ask_indexes(link, &(struct abi_match){ 1, 2, &event, "shop", "buy" }, text,
				 indexes))
		return 1;
	return abi_link_reply(link, &received.command, (int)(indexes[0] * 10 + indexes[2]), NULL);
}

START_TEST(keys_are_served_while_a_command_is_outstanding)
{
	struct tally_abi_server *server = start_server(&callbacks, NULL);
	struct abi_link link = join(server, (uint32_t)_i, 0);
	struct tally_abi_command command = { .type = TALLY_ABI_REGISTER_DONE };
	pid_t child = fork();

	if (child == 0)
		_exit(ask_during_a_command(&link));
	ck_assert_int_eq(tally_abi_call(seen.app, &command, NULL, PATIENCE_MS), 34);
	assert_succeeds(child);
	ck_assert(seen.key.session == 1 && seen.key.counter == 2 && seen.key.user_token == 77);
	ck_assert(seen.key.dimension == 2 && seen.key.indexes[0] == 3 &&
		  seen.key.indexes[1] == TALLY_ABI_ANY_INDEX);
	ck_assert_int_eq(tally_abi_call(seen.app, &command, NULL, 10), -ETIMEDOUT);
	ck_assert(seen.gone == 1 && seen.gone_error == -ETIMEDOUT);
	tally_abi_server_free(server);
}
END_TEST

static void send_registration(int socket, uint32_t major, uint32_t socket_type, uint64_t cookie)
{
	struct tally_abi_registration registration = { major, .socket_type = socket_type,
						       .cookie = cookie };
	unsigned char bytes[ABI_REGISTRATION_SIZE];

	abi_registration_encode(&registration, bytes);
	send_pieces(socket, bytes, sizeof(bytes), 50, -1);
}

START_TEST(sockets_with_one_pid_are_paired_by_their_cookies)
{
	struct tally_abi_server *server = start_server(&callbacks, NULL);
	struct abi_link first = connect_link(11), second = connect_link(11);

	send_registration(first.command, 11, TALLY_ABI_COMMAND_SOCKET, 1);
	send_registration(second.notify, 11, TALLY_ABI_NOTIFY_SOCKET, 2);
	settle(server);
	ck_assert_int_eq(seen.registered, 0);
	send_registration(second.command, 11, TALLY_ABI_COMMAND_SOCKET, 2);
	settle(server);
	ck_assert_int_eq(seen.registered, 1);
	ck_assert_uint_eq(tally_abi_app_registration(seen.app)->cookie, 2);
	ck_assert_int_eq(tally_abi_app_peer(seen.app)->pid, getpid());
	tally_abi_server_free(server);
}
END_TEST

static int admit_nobody(void *context, const struct tally_abi_peer *peer)
{
	(void)context, (void)peer;
	return 0;
}

START_TEST(refusals_give_their_reason)
{
	struct tally_abi_callbacks strict = callbacks;
	struct tally_abi_server *server = start_server(&callbacks, NULL);
	struct abi_link link = connect_link(11);

	send_registration(link.command, 12, TALLY_ABI_COMMAND_SOCKET, 0);
	settle(server);
	ck_assert_int_eq(seen.refusal, -EPROTONOSUPPORT);
	seen.refusal = 0;
	send_registration(connect_link(11).command, 9, TALLY_ABI_COMMAND_SOCKET, 0);
	settle(server);
	ck_assert_int_eq(seen.refusal, -EPROTONOSUPPORT);
	send_pieces(link.notify, buffer.bytes, ABI_REGISTRATION_SIZE, SIZE_MAX, -1);
	settle(server);
	ck_assert_int_eq(seen.refusal, -EPROTO);
	tally_abi_server_free(server);

	strict.admit = admit_nobody;
	server = start_server(&strict, NULL);
	link = connect_link(11);
	settle(server);
	ck_assert(seen.refused == 5 && seen.refusal == -EACCES);
	ck_assert_int_eq(abi_link_register(&link, 0), -EPIPE);
	tally_abi_server_free(server);
}
END_TEST

START_TEST(a_server_out_of_descriptors_turns_programs_away_and_serves_on)
{
	struct tally_abi_server *server = start_server(&callbacks, NULL);
	struct abi_link served = join(server, 11, TALLY_ABI_EXTENDED);

	queue_commands(seen.app, 1);
	connect_link(11);
	limit_descriptors(64);
	while (dup(served.command) >= 0)
		continue;
	settle(server);
	ck_assert(seen.refused == 2 && seen.refusal == -EMFILE);
	limit_descriptors(1024);
	ck_assert_int_eq(obey(&served, 1), 0);
	serve_until(server, &seen.completed, 1);
	tally_abi_server_free(server);
}
END_TEST

START_TEST(a_program_that_talks_nonsense_is_hung_up_on)
{
	struct tally_abi_server *server = start_server(&callbacks, NULL);
	struct abi_link link = join(server, 11, 0);

	send_pieces(_i ? link.notify : link.command, buffer.bytes, 352, SIZE_MAX, -1);
	settle(server);
	ck_assert(seen.gone == 1 && seen.gone_error == -EPROTO);
	tally_abi_server_free(server);
}
END_TEST

START_TEST(listening_replaces_only_a_dead_socket)
{
	struct stat status;
	int listener;

	ck_assert_int_eq(chdir(scratch_dir()), 0);
	umask(0);
	listener = tally_abi_listen("socket");
	ck_assert_int_eq(stat("socket", &status), 0);
	ck_assert_uint_eq(status.st_mode, S_IFSOCK | 0600);
	ck_assert_int_eq(tally_abi_listen("socket"), -EADDRINUSE);
	close(listener);
	ck_assert_int_ge(tally_abi_listen("socket"), 0);
	close(creat("file", 0600));
	ck_assert_int_eq(tally_abi_listen("file"), -EADDRINUSE);
	ck_assert_int_eq(access("file", F_OK), 0);
}
END_TEST

START_TEST(idleness_is_told_from_a_command_cut_short)
{
	struct abi_received received;
	struct abi_link app, daemon;
	size_t descriptors;
	int file = new_file(1);

	link_pair(11, &app, &daemon);
	descriptors = count_descriptors();
	app.timeout_ms = 5;
	start_interruptions();
	ck_assert_int_eq(abi_link_receive(&app, 5, &buffer, &received), -EAGAIN);
	send_pieces(daemon.command, "abc", 3, 3, file);
	ck_assert_int_eq(abi_link_receive(&app, 5, &buffer, &received), -ETIMEDOUT);
	ck_assert_uint_eq(count_descriptors(), descriptors);
	close_link(&daemon);
	ck_assert_int_eq(abi_link_receive(&app, -1, &buffer, &received), -EPIPE);
	received.command.fd = -1;
	ck_assert_int_eq(abi_link_reply(&app, &received.command, 0, NULL), -EPIPE);
}
END_TEST

/* `words` are the start of the header. */
static const struct refused_command {
	uint32_t version;
	uint32_t words[17];
	uint32_t following; /* bytes, of which the last carries a descriptor */
	int refusal;
} refused_commands[] = {
	{ 11, { 0, TALLY_ABI_COUNTER, 1000000, 4 }, 1000000, -E2BIG },
	{ 11, { 0, 0x1000, 100, 4 }, 100, -ENOSYS },
	{ 11, { 0, TALLY_ABI_COUNTER_CPU, 3, 4 }, 3, -EINVAL },
	{ 11, { 0, TALLY_ABI_NOTIFIER_GROUP_CREATE }, 0, -EINVAL },
	{ 11, { 0, TALLY_ABI_ENABLE, 1, 4 }, 1, 0 },
	{ 10, { 0, TALLY_ABI_COUNTER, [10] = 1000000 }, 0, -E2BIG },
	{ 10, { 0, TALLY_ABI_COUNTER_CPU, [10] = 5000 }, 5001, -E2BIG },
	{ 10, { 0, TALLY_ABI_EXCLUSION, [10] = 1000 }, 256000, -E2BIG },
	{ 10, { 0, TALLY_ABI_EXCLUSION }, 0, 0 },
	{ 10, { 0, TALLY_ABI_FILTER, [10] = 70000 }, 70000, -EINVAL },
	/* CHANNEL, STREAM, two kinds of CONTEXT, NOTIFIER_CREATE and CAPTURE. */
	{ 10, { 0, 0x51, [10] = 300 }, 301, -ENOSYS },
	{ 10, { 0, 0x60, [10] = 300 }, 1, -ENOSYS },
	{ 10, { 0, 0x70, [10] = 7, [15] = 5, 6 }, 11, -ENOSYS },
	{ 10, { 0, 0x70, [10] = 5, [15] = 5, 6 }, 0, -ENOSYS },
	{ 10, { 0, 0xB0, [10] = 612 }, 612, -ENOSYS },
	{ 10, { 0, 0xB6, [10] = 20 }, 20, -ENOSYS },
};

static void send_refused(const struct refused_command *command, int socket)
{
	unsigned char header[ABI_MAX_HEADER] = { 0 };
	size_t size = abi_header_size(command->version);

	memcpy(header, command->words, sizeof(command->words));
	send_pieces(socket, header, size, SIZE_MAX, -1);
	for (size_t left = command->following, piece; left > 0; left -= piece) {
		piece = left > 1000 ? 1000 : 1;
		send_pieces(socket, buffer.bytes, piece, piece, left == 1 ? socket : -1);
	}
	memset(header, 0, size);
	header[4] = TALLY_ABI_SESSION;
	send_pieces(socket, header, size, SIZE_MAX, -1);
}

START_TEST(the_stream_stays_in_step_after_a_refusal)
{
	const struct refused_command *command = &refused_commands[_i];
	struct abi_received received;
	struct abi_link app, daemon;
	size_t descriptors;
	pid_t child;

	link_pair(command->version, &app, &daemon);
	descriptors = count_descriptors();
	child = fork();
	if (child == 0) {
		send_refused(command, daemon.command);
		_exit(0);
	}
	ck_assert_int_eq(abi_link_receive(&app, PATIENCE_MS, &buffer, &received), 0);
	ck_assert_int_eq(received.refusal, command->refusal);
	ck_assert_uint_eq(count_descriptors(), descriptors);
	ck_assert_int_eq(abi_link_receive(&app, PATIENCE_MS, &buffer, &received), 0);
	ck_assert(received.refusal == 0 && received.command.type == TALLY_ABI_SESSION);
	assert_succeeds(child);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, commands_complete_in_order_beside_a_stopped_program, 0, 4);
	tcase_add_loop_test(tests, only_extended_programs_are_pipelined, 0, 2);
	tcase_add_test(tests, last_words_are_delivered_before_the_end);
	tcase_add_loop_test(tests, a_burst_of_modules_needs_few_descriptors, 10, 12);
	tcase_add_test(tests, what_is_read_ahead_does_not_wait_for_more);
	tcase_add_loop_test(tests, keys_are_served_while_a_command_is_outstanding, 10, 12);
	tcase_add_test(tests, sockets_with_one_pid_are_paired_by_their_cookies);
	tcase_add_test(tests, refusals_give_their_reason);
	tcase_add_test(tests, a_server_out_of_descriptors_turns_programs_away_and_serves_on);
	tcase_add_loop_test(tests, a_program_that_talks_nonsense_is_hung_up_on, 0, 2);
	tcase_add_test(tests, listening_replaces_only_a_dead_socket);
	tcase_add_test(tests, idleness_is_told_from_a_command_cut_short);
	tcase_add_loop_test(tests, the_stream_stays_in_step_after_a_refusal, 0,
			    sizeof(refused_commands) / sizeof(*refused_commands));
}
