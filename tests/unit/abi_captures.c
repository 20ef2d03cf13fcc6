/* Traffic between real daemons and liblttng-ust, played to each of our ends. */
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "abi/event.h"
#include "abi/filter.h"
#include "abi/notify.h"
#include "abi/registration.h"
#include "abi/socket.h"
#include "tests/unit/wire.h"

static const struct capture {
	const char *name;
	uint32_t version;
	size_t commands, notifications, answers;
} captures[] = {
	{ "abi10-counter-event", 10, 22, 4, 4 },   { "abi10-stock-refusal", 10, 5, 0, 0 },
	{ "abi10-broken-key", 10, 1, 3, 1 },	   { "abi11-map-basic", 11, 22, 4, 4 },
	{ "abi11-filter-full-map", 11, 30, 4, 3 }, { "abi11-list", 11, 13, 0, 0 },
	{ "abi11-ctl-exclusion", 11, 22, 4, 4 },
};
#define CAPTURES ((int)(sizeof(captures) / sizeof(*captures)))

struct stream {
	size_t size;
	unsigned char bytes[8192];
};

/* A command with all that belongs to it. */
struct exchange {
	char case_name[128];
	struct stream command, acknowledgement, reply;
	size_t fd_offset; /* 0 if there is no descriptor */
};

static struct exchange exchanges[64];
static struct abi_link_buffer buffer;

static void append(struct stream *stream, const struct capture_record *record)
{
	ck_assert_uint_le(stream->size + record->size, sizeof(stream->bytes));
	memcpy(stream->bytes + stream->size, record->bytes, record->size);
	stream->size += record->size;
}

static bool is_from_app(const struct capture_record *record)
{
	return strcmp(record->direction, "A>D") == 0;
}

static bool is_registration(const struct capture_record *record)
{
	return is_from_app(record) && record->size == ABI_REGISTRATION_SIZE;
}

static void add_record(struct exchange *exchange, const struct capture_record *record)
{
	if (is_from_app(record)) {
		append(&exchange->reply, record);
		return;
	}
	/* A reply that the command goes on after was an acknowledgement. */
	if (exchange->reply.size > 0)
		exchange->acknowledgement = exchange->reply;
	exchange->reply.size = 0;
	if (record->has_descriptor)
		exchange->fd_offset = exchange->command.size;
	append(&exchange->command, record);
}

/* A payload of 16 bytes is as long as a header of version 11, which says whether one is due. */
static bool starts_command(const struct exchange *latest, const struct capture_record *record,
			   uint32_t version)
{
	uint32_t payload_size = 0;

	if (is_from_app(record) || record->size != (version == 10 ? 612 : 16))
		return false;
	if (latest && version == 11 && latest->command.size == 16)
		memcpy(&payload_size, latest->command.bytes + 8, sizeof(payload_size));
	return payload_size == 0;
}

static size_t load_exchanges(const char *name, uint32_t version)
{
	static struct capture_record record;
	FILE *capture = open_capture(name);
	struct exchange *latest = NULL;
	size_t count = 0;

	memset(exchanges, 0, sizeof(exchanges));
	while (read_record(capture, &record)) {
		if (strcmp(record.socket, "cmd") != 0 || is_registration(&record))
			continue;
		if (!latest || starts_command(latest, &record, version)) {
			ck_assert_uint_lt(count, sizeof(exchanges) / sizeof(*exchanges));
			latest = &exchanges[count++];
			memcpy(latest->case_name, record.case_name, sizeof(record.case_name));
		}
		add_record(latest, &record);
	}
	fclose(capture);
	return count;
}

static int decode(const struct exchange *exchange, uint32_t version,
		  struct tally_abi_command *command)
{
	const unsigned char *bytes = exchange->command.bytes;
	struct abi_frame frame;

	abi_header_decode(version, bytes, command, &frame);
	return abi_command_decode(version, bytes, bytes + abi_header_size(version),
				  frame.payload_size, command);
}

/* A program that refuses a command in place of the acknowledgement is never sent the rest. */
static bool is_whole(const struct exchange *exchange, uint32_t version)
{
	struct tally_abi_command command;
	struct abi_frame frame;

	abi_header_decode(version, exchange->command.bytes, &command, &frame);
	return exchange->command.size ==
	       abi_header_size(version) + frame.payload_size + frame.carrier;
}

static void assert_encodes_as(const struct tally_abi_command *command, uint32_t version,
			      const struct stream *expected)
{
	unsigned char bytes[sizeof(expected->bytes)];
	struct abi_frame frame;

	memset(bytes, 0xff, sizeof(bytes));
	ck_assert_int_eq(abi_command_encode(version, command, NULL, &frame),
			 (ssize_t)expected->size);
	ck_assert_int_eq(abi_command_encode(version, command, bytes, &frame),
			 (ssize_t)expected->size);
	ck_assert_mem_eq(bytes, expected->bytes, expected->size);
}

struct playback {
	const struct exchange *exchange;
	int socket;
	size_t piece;
};

static void *play_command(void *argument)
{
	const struct playback *playback = argument;
	const struct stream *command = &playback->exchange->command;
	size_t before = playback->exchange->fd_offset ?: command->size;
	int fd = new_file(1);

	send_pieces(playback->socket, command->bytes, before, playback->piece, -1);
	send_pieces(playback->socket, command->bytes + before, command->size - before,
		    playback->piece, fd);
	close(fd);
	return NULL;
}

static void receive(const struct abi_link *app, const struct playback *playback,
		    struct abi_received *received)
{
	pthread_t daemon;

	ck_assert_int_eq(pthread_create(&daemon, NULL, play_command, (void *)playback), 0);
	ck_assert_int_eq(abi_link_receive(app, PATIENCE_MS, &buffer, received), 0);
	pthread_join(daemon, NULL);
}

static void assert_sent(int socket, const struct stream *expected)
{
	struct stream sent;

	sent.size = drain(socket, sent.bytes, sizeof(sent.bytes), NULL);
	assert_bytes(sent.bytes, sent.size, expected->bytes, expected->size);
}

/* Odd runs send every command a byte at a time. */
START_TEST(application_end_decodes_and_answers_byte_for_byte)
{
	const struct capture *capture = &captures[_i / 2];
	size_t count = load_exchanges(capture->name, capture->version), descriptors;
	struct abi_link app, daemon;

	ck_assert_uint_eq(count, capture->commands);
	link_pair(capture->version, &app, &daemon);
	descriptors = count_descriptors();
	for (const struct exchange *next = exchanges; next < exchanges + count; next++) {
		struct abi_received received;
		struct tally_abi_reply reply;

		if (!is_whole(next, app.version))
			continue;
		receive(&app, &(struct playback){ next, daemon.command, _i % 2 ? 1 : SIZE_MAX },
			&received);
		ck_assert_int_eq(received.refusal, 0);
		ck_assert_int_eq(received.command.fd >= 0, next->fd_offset > 0);
		assert_encodes_as(&received.command, app.version, &next->command);
		assert_sent(daemon.command, &next->acknowledgement);

		ck_assert_int_eq(abi_reply_decode(app.version, next->reply.bytes, &reply), 0);
		ck_assert_int_eq(
			abi_link_reply(&app, &received.command, abi_reply_result(&reply), &reply),
			0);
		assert_sent(daemon.command, &next->reply);
	}
	ck_assert_uint_eq(count_descriptors(), descriptors);
}
END_TEST

static void check_reply(void *context, struct tally_abi_app *app, int result,
			const struct tally_abi_reply *reply)
{
	const struct exchange **expected = context;
	unsigned char bytes[ABI_MAX_REPLY];
	size_t size;

	ck_assert_ptr_nonnull(reply);
	ck_assert_int_eq(result, abi_reply_result(reply));
	size = abi_reply_encode(tally_abi_app_registration(app)->major, reply, bytes);
	assert_bytes(bytes, size, (*expected)->reply.bytes, (*expected)->reply.size);
	*expected = NULL;
}

static void feed(struct tally_abi_server *server, int socket, const struct stream *stream)
{
	for (size_t i = 0; i < stream->size; i++) {
		send_pieces(socket, stream->bytes + i, 1, 1, -1);
		settle(server);
	}
}

/* Takes the command as liblttng-ust does: the descriptor must come with one particular byte. */
static void assert_command_arrives(struct tally_abi_server *server, int socket,
				   const struct exchange *exchange)
{
	struct stream sent = { 0 };

	settle(server);
	while (sent.size < exchange->command.size) {
		int fd = -1;

		if (sent.size == ABI_MAX_HEADER && exchange->acknowledgement.size > 0) {
			ck_assert_int_eq(abi_socket_receive(socket, sent.bytes, 1, NULL), -EAGAIN);
			feed(server, socket, &exchange->acknowledgement);
		}
		ck_assert_int_eq(abi_socket_receive(socket, sent.bytes + sent.size, 1, &fd), 1);
		ck_assert_int_eq(fd >= 0, sent.size > 0 && sent.size == exchange->fd_offset);
		close(fd);
		sent.size++;
	}
	ck_assert_mem_eq(sent.bytes, exchange->command.bytes, sent.size);
}

START_TEST(daemon_end_sends_byte_for_byte)
{
	const struct capture *capture = &captures[_i];
	size_t count = load_exchanges(capture->name, capture->version);
	struct tally_abi_server *server = start_server(NULL, NULL);
	struct abi_link link = connect_link(capture->version);
	struct tally_abi_app *app;
	int fd = new_file(1);

	ck_assert_int_eq(abi_link_register(&link, 0), 0);
	ck_assert_int_eq(tally_abi_accept(server, PATIENCE_MS, &app), 0);
	for (const struct exchange *next = exchanges; next < exchanges + count; next++) {
		const struct exchange *pending = next;
		struct tally_abi_command command;

		if (!is_whole(next, link.version))
			continue;
		ck_assert_int_eq(decode(next, link.version, &command), 0);
		command.fd = fd;
		ck_assert_int_eq(tally_abi_app_send(app, &command, check_reply, &pending), 0);
		assert_command_arrives(server, link.command, next);
		feed(server, link.command, &next->reply);
		ck_assert_ptr_null(pending);
	}
	tally_abi_server_free(server);
}
END_TEST

static void check_registration(const struct capture_record *record, uint32_t version)
{
	struct tally_abi_registration registration;
	unsigned char bytes[ABI_REGISTRATION_SIZE];

	ck_assert_int_eq(abi_registration_decode(record->bytes, &registration), 0);
	ck_assert_uint_eq(registration.major, version);
	ck_assert_uint_eq(registration.socket_type, strcmp(record->socket, "notify") == 0);
	ck_assert_mem_eq(registration.name, "app-2.1", 7);
	abi_registration_encode(&registration, bytes);
	ck_assert_mem_eq(bytes, record->bytes, sizeof(bytes));
}

static void check_answer(const struct capture_record *record, uint32_t version)
{
	unsigned char bytes[ABI_MAX_ANSWER];
	struct abi_answer answer;
	size_t size;

	abi_answer_decode(version, record->bytes, &answer);
	size = abi_answer_encode(version, &answer, bytes);
	assert_bytes(bytes, size, record->bytes, record->size);
}

/* Returns false, having checked nothing, if more of it is to come. */
static bool check_notification(const struct stream *stream, uint32_t version)
{
	unsigned char head[ABI_MAX_NOTIFICATION_HEAD];
	struct abi_notification decoded;
	struct iovec parts[2];

	if (abi_notification_size(version, stream->bytes, stream->size) > (ssize_t)stream->size)
		return false;
	ck_assert_int_eq(abi_notification_decode(version, stream->bytes, stream->size, &decoded),
			 0);
	ck_assert_int_eq(abi_notification_encode(version, &decoded, head, parts), 0);
	ck_assert_mem_eq(head, stream->bytes, parts[0].iov_len);
	assert_bytes(parts[1].iov_base, parts[1].iov_len, stream->bytes + parts[0].iov_len,
		     stream->size - parts[0].iov_len);
	return true;
}

START_TEST(registrations_and_notifications_encode_again_byte_for_byte)
{
	static struct capture_record record;
	const struct capture *capture = &captures[_i];
	FILE *file = open_capture(capture->name);
	size_t notifications = 0, answers = 0;
	struct stream stream = { 0 };

	while (read_record(file, &record)) {
		if (is_registration(&record)) {
			check_registration(&record, capture->version);
		} else if (strcmp(record.socket, "notify") == 0 && !is_from_app(&record)) {
			check_answer(&record, capture->version);
			answers++;
		} else if (strcmp(record.socket, "notify") == 0) {
			append(&stream, &record);
			if (check_notification(&stream, capture->version)) {
				notifications++;
				stream.size = 0;
			}
		}
	}
	fclose(file);
	ck_assert_uint_eq(notifications, capture->notifications);
	ck_assert_uint_eq(answers, capture->answers);
}
END_TEST

START_TEST(version_9_registers_as_the_others_do)
{
	static struct capture_record record;
	struct tally_abi_registration registration;
	FILE *capture = open_capture("abi9-error-counter");

	ck_assert(read_record(capture, &record) && is_registration(&record));
	ck_assert_int_eq(abi_registration_decode(record.bytes, &registration), 0);
	ck_assert_uint_eq(registration.major, 9);
	ck_assert_str_eq(registration.name, "app-2.13");
	fclose(capture);
}
END_TEST

/* It is `n < 3 && s == "ev*"`, and markers have no such fields. */
START_TEST(a_captured_filter_links_whole_and_no_part_of_it_does)
{
	static struct abi_linked_filter linked;
	struct tally_abi_command command = { 0 };
	size_t count = load_exchanges("abi11-filter-full-map", 11);

	for (size_t i = 0; i < count && command.type != TALLY_ABI_FILTER; i++)
		decode(&exchanges[i], 11, &command);
	ck_assert_int_eq(abi_filter_link(&command.filter, &linked), 0);
	ck_assert_uint_eq(linked.argument_count, ABI_UNKNOWN_FIELD);
	while (command.filter.size-- > 0) {
		if (command.filter.relocations > command.filter.size)
			command.filter.relocations = command.filter.size;
		ck_assert_int_eq(abi_filter_link(&command.filter, &linked), -EINVAL);
	}
}
END_TEST

/* Encoding again would not notice two fields that had changed places. */
START_TEST(fields_have_the_values_that_were_sent)
{
	uint32_t version = (uint32_t)_i;
	struct tally_abi_command command;
	struct tally_abi_reply reply;
	char key[32];

	load_exchanges(version == 10 ? "abi10-counter-event" : "abi11-ctl-exclusion", version);
	ck_assert_int_eq(abi_reply_decode(version, exchanges[0].reply.bytes, &reply), 0);
	ck_assert_uint_eq(reply.version.minor, version == 10 ? 14 : 16);
	ck_assert_int_eq(decode(&exchanges[5], version, &command), 0);
	ck_assert(command.counter.bitness == TALLY_ABI_64_BITS &&
		  command.counter.dimensions[0].size == 10);
	ck_assert_int_eq(decode(&exchanges[7], version, &command), 0);
	ck_assert(command.handle == 2 && command.shard.size == 84 && command.shard.cpu == 1);
	ck_assert_int_eq(decode(&exchanges[8], version, &command), 0);
	ck_assert_int_eq(abi_key_expand(command.event.dimensions, "demo", "hit", key, sizeof(key)),
			 10);
	ck_assert_str_eq(key, "n/demo/hit");
	ck_assert_int_eq(decode(&exchanges[9], version, &command), 0);
	ck_assert_str_eq(command.exclusion.names[0], "demo:mi*");
	ck_assert_int_eq(decode(&exchanges[11], version, &command), 0);
	ck_assert_str_eq(command.event.name, "demo:hit");
	ck_assert(command.event.loglevel_type == TALLY_ABI_LOGLEVEL_RANGE &&
		  command.event.loglevel == 6 && command.event.user_token == 8);
	ck_assert_int_eq(decode(&exchanges[12], version, &command), 0);
	ck_assert(command.filter.size == 20 && command.filter.relocations == 16 &&
		  command.filter.sequence == 1);
}
END_TEST

/* Decoding accepts every case that is not here, though a program's state may yet refuse it. */
static const struct refusal {
	const char *case_name;
	int error;
	bool as_upstream;
} refusals[] = {
	{ "no dimension", -EINVAL, true },
	{ "size 0", -EINVAL, true },
	{ "bitness 2", -EINVAL, true },
	{ "conf extended with a non-zero byte", -E2BIG, true },
	{ "dimension extended with a non-zero byte", -E2BIG, true },
	{ "4097-byte payload", -E2BIG, false },
	{ "no token", -EINVAL, true },
	{ "9 tokens", -EINVAL, true },
	{ "action 1", -EINVAL, true },
	{ "token type 3", -EINVAL, true },
	{ "counter event extended with a non-zero byte", -E2BIG, true },
	{ "name token extended with a non-zero byte", -E2BIG, false },
	{ "unknown command 0x99", -EINVAL, true },
	{ "unknown command 0x1000", -ENOSYS, true },
	{ "old command 0xC0", -EINVAL, true },
};

static struct refusal find_refusal(const char *case_name, uint32_t version)
{
	for (size_t i = 0; i < sizeof(refusals) / sizeof(*refusals); i++) {
		struct refusal refusal = refusals[i];

		if (version == 10 && refusal.error == -ENOSYS)
			refusal.error = -EINVAL;
		if (strncmp(case_name, refusal.case_name, strlen(refusal.case_name)) == 0)
			return refusal;
	}
	return (struct refusal){ 0 };
}

START_TEST(edge_cases_are_answered_on_one_connection)
{
	uint32_t version = (uint32_t)_i;
	size_t count =
		load_exchanges(version == 10 ? "abi10-edge-cases" : "abi11-edge-cases", version);
	struct abi_link app, daemon;

	ck_assert_uint_eq(count, 42);
	link_pair(version, &app, &daemon);
	for (struct exchange *next = exchanges; next < exchanges + count; next++) {
		struct refusal expected = find_refusal(next->case_name, version);
		struct abi_received received;

		/* liblttng-ust hung up after acknowledging the payload that is too long. */
		if (!is_whole(next, version)) {
			next->command.size += 4097;
			next->acknowledgement = next->reply;
		}
		receive(&app, &(struct playback){ next, daemon.command, 7 }, &received);
		ck_assert_msg(received.refusal == expected.error, "%s: %d", next->case_name,
			      received.refusal);
		assert_sent(daemon.command, &next->acknowledgement);
		if (!expected.as_upstream)
			continue;
		ck_assert_int_eq(abi_link_reply(&app, &received.command, received.refusal, NULL),
				 0);
		assert_sent(daemon.command, &next->reply);
	}
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, application_end_decodes_and_answers_byte_for_byte, 0,
			    2 * CAPTURES);
	tcase_add_loop_test(tests, daemon_end_sends_byte_for_byte, 0, CAPTURES);
	tcase_add_loop_test(tests, registrations_and_notifications_encode_again_byte_for_byte, 0,
			    CAPTURES);
	tcase_add_test(tests, version_9_registers_as_the_others_do);
	tcase_add_test(tests, a_captured_filter_links_whole_and_no_part_of_it_does);
	tcase_add_loop_test(tests, fields_have_the_values_that_were_sent, 10, 12);
	tcase_add_loop_test(tests, edge_cases_are_answered_on_one_connection, 10, 12);
}
