/*
 * The wire protocol. The first byte picks the version and a kind of message, or a whole stream of
 * them for one end. Whatever decodes must encode to bytes that decode and encode to themselves.
 */
#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "abi/event.h"
#include "abi/link.h"
#include "abi/notify.h"
#include "abi/patches.h"
#include "abi/socket.h"
#include "tests/fuzz/fuzz.h"

#define MAX_STREAM 8192 /* neither it nor the replies to it fill a socket */
#define MAX_COMMANDS 16

static void use_event(const struct tally_abi_event *received)
{
	char *text = xcalloc(abi_event_text_size(received), 1), key[TALLY_ABI_NAME_SIZE];
	struct tally_abi_event event;

	abi_event_copy(&event, text, received);
	abi_event_matches(&event, "shop:sale", TALLY_ABI_DEFAULT_LOGLEVEL);
	for (uint32_t i = 0; i < event.dimension_count; i++) {
		if (event.dimensions[i].key_type == TALLY_ABI_KEY_INTEGER) {
			abi_event_argument(&event, i);
			continue;
		}

		int length = abi_key_expand(&event.dimensions[i], "shop", "sale", key, sizeof(key));

		require(length == -ENAMETOOLONG || (size_t)length == strlen(key));
	}
	free(text);
}

static uint8_t *encode_command(uint32_t version, const struct tally_abi_command *command,
			       size_t *size)
{
	struct abi_frame frame;
	ssize_t measured = abi_command_encode(version, command, NULL, &frame);
	uint8_t *bytes;

	/* An integer dimension may come without its argument, and is sent with it. */
	if (measured == -E2BIG && command->type == TALLY_ABI_COUNTER_EVENT)
		return NULL;
	require(measured > 0);
	*size = (size_t)measured;
	bytes = xcalloc(*size, 1);
	require(abi_command_encode(version, command, bytes, &frame) == measured);
	return bytes;
}

static void check_command(uint32_t version, const struct tally_abi_command *command)
{
	size_t size, again_size, header_size = abi_header_size(version);
	uint8_t *bytes = encode_command(version, command, &size), *again;
	struct tally_abi_command decoded;
	struct abi_frame frame;

	if (!bytes)
		return;
	abi_header_decode(version, bytes, &decoded, &frame);
	require(header_size + frame.payload_size + frame.carrier == size);
	require(!abi_command_decode(version, bytes, bytes + header_size, frame.payload_size,
				    &decoded));
	again = encode_command(version, &decoded, &again_size);
	require(again && again_size == size && memcmp(again, bytes, size) == 0);
	free(again);
	free(bytes);
}

static void fuzz_command(uint32_t version, struct input *input)
{
	void *header = input_copy(input, abi_header_size(version)), *payload = NULL;
	struct tally_abi_command command;
	struct abi_frame frame;

	abi_header_decode(version, header, &command, &frame);
	if (frame.payload_size <= ABI_MAX_PAYLOAD)
		payload = input_copy(input, frame.payload_size);
	if (payload &&
	    !abi_command_decode(version, header, payload, frame.payload_size, &command)) {
		check_command(version, &command);
		if (command.type == TALLY_ABI_COUNTER_EVENT)
			use_event(&command.event);
		if (command.type == TALLY_ABI_EXCLUSION)
			abi_event_excludes(&(struct tally_abi_event){ .name = "*" },
					   &command.exclusion, "shop:sale");
	}
	free(payload);
	free(header);
}

static void fuzz_reply(uint32_t version, struct input *input)
{
	size_t size = abi_reply_size(version, input->bytes, input->size);
	unsigned char *given = input_copy(input, size), bytes[2][ABI_MAX_REPLY];
	struct tally_abi_reply reply;

	if (abi_reply_size(version, given, size) == size &&
	    !abi_reply_decode(version, given, &reply)) {
		require(abi_reply_result(&reply) > -4096);
		require(abi_reply_encode(version, &reply, bytes[0]) == size);
		require(!abi_reply_decode(version, bytes[0], &reply));
		require(abi_reply_encode(version, &reply, bytes[1]) == size);
		require(memcmp(bytes[0], bytes[1], size) == 0);
	}
	free(given);
}

static uint8_t *encode_notification(uint32_t version, const void *given, size_t *size)
{
	unsigned char head[ABI_MAX_NOTIFICATION_HEAD], *bytes;
	struct abi_notification notification;
	struct iovec parts[2];

	if (abi_notification_decode(version, given, *size, &notification))
		return NULL;
	require(!abi_notification_encode(version, &notification, head, parts));
	*size = parts[0].iov_len + parts[1].iov_len;
	bytes = xcalloc(*size, 1);
	memcpy(mempcpy(bytes, head, parts[0].iov_len), parts[1].iov_base, parts[1].iov_len);
	return bytes;
}

static void fuzz_notification(uint32_t version, struct input *input)
{
	ssize_t stated = abi_notification_size(version, input->bytes, input->size);
	size_t size = stated > 0 && stated < MAX_STREAM ? (size_t)stated : 0;
	uint8_t *given = input_copy(input, size);
	uint8_t *bytes = encode_notification(version, given, &size), *again = NULL;
	size_t again_size = size;

	if (bytes) {
		again = encode_notification(version, bytes, &again_size);
		require(again && again_size == size && memcmp(again, bytes, size) == 0);
	}
	free(again);
	free(bytes);
	free(given);
}

static void send_some(int socket, struct input *input, bool has_descriptor)
{
	size_t size = input_number(input, 2) % (MAX_STREAM / 2);
	struct iovec part = { input_copy(input, size), size };

	abi_socket_send(socket, &part, 1, has_descriptor ? STDERR_FILENO : -1);
	free(part.iov_base);
}

static int lowest_free_descriptor(void)
{
	int fd = dup(STDERR_FILENO);

	close(fd);
	return fd;
}

/* Commands, and then the answer to a question for a key. */
static void fuzz_program_end(uint32_t version, struct input *input)
{
	static struct abi_link_buffer buffer;
	struct abi_received received;
	int ends[2], unused;
	uint64_t index;

	require(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	unused = lowest_free_descriptor();

	struct abi_link link = { ends[0], ends[0], version, 0, NULL };

	send_some(ends[1], input, input_number(input, 1));
	for (int i = 0; i < MAX_COMMANDS && !abi_link_receive(&link, 0, &buffer, &received); i++) {
		if (!received.refusal)
			check_command(version, &received.command);
		require(!abi_link_reply(&link, &received.command, received.refusal, NULL));
	}
	send_some(ends[1], input, false);
	abi_link_ask_key(&link, &(struct tally_abi_key){ .text = "key" }, &index);
	require(lowest_free_descriptor() == unused);
	close(ends[0]);
	close(ends[1]);
}

static unsigned commands_due;

static void on_done(void *context, struct tally_abi_app *app, int result,
		    const struct tally_abi_reply *reply)
{
	(void)context, (void)app;
	require(commands_due-- > 0 && (reply || result < 0));
}

static void on_registered(void *context, struct tally_abi_app *app)
{
	static const struct tally_abi_command commands[] = {
		{ .type = TALLY_ABI_SESSION },
		{ .type = TALLY_ABI_FIELD_LIST_GET },
		{ .type = TALLY_ABI_COUNTER_CPU, .fd = STDERR_FILENO },
	};

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		commands_due += !tally_abi_app_send(app, &commands[i], on_done, context);
}

static int64_t on_key(void *context, struct tally_abi_app *app, const struct tally_abi_key *key)
{
	(void)context, (void)app;
	require(key->dimension < TALLY_ABI_MAX_DIMENSIONS &&
		strlen(key->text) < TALLY_ABI_TEXT_SIZE);
	return (int32_t)key->user_token;
}

static void on_notice(void *context, struct tally_abi_app *app, struct tally_abi_notice *notice)
{
	(void)context, (void)app;
	require(strlen(notice->name) < TALLY_ABI_TEXT_SIZE);
}

/* Pieces for two sockets, from the registrations on. Each command completes once. */
static void fuzz_daemon_end(uint32_t version, struct input *input)
{
	static const struct tally_abi_callbacks callbacks = { sizeof(callbacks),
							      .registered = on_registered,
							      .key = on_key, .notice = on_notice };
	static struct sockaddr_un address = { .sun_family = AF_UNIX };
	static int listener = -1;
	struct tally_abi_server *server;
	int ends[2], unused;

	(void)version;
	if (listener < 0) {
		snprintf(address.sun_path, sizeof(address.sun_path), "%s", scratch_path("socket"));
		listener = tally_abi_listen(address.sun_path);
	}
	unused = lowest_free_descriptor();
	require(!tally_abi_server_new(dup(listener), &callbacks, NULL, &server));
	for (int i = 0; i < 2; i++) {
		ends[i] = socket(AF_UNIX, SOCK_STREAM, 0);
		require(!connect(ends[i], (struct sockaddr *)&address, sizeof(address)));
	}
	for (int i = 0; i == 0 || (i < MAX_COMMANDS && input->size); i++) {
		uint64_t choice = input_number(input, 1);

		send_some(ends[choice & 1], input, choice & 2);
		while (tally_abi_server_dispatch(server, 0) > 0)
			continue;
	}
	tally_abi_server_free(server);
	close(ends[0]);
	close(ends[1]);
	require(commands_due == 0 && lowest_free_descriptor() == unused);
}

static void touch_text(const struct abi_table *table, uint32_t offset)
{
	require(offset + strlen(table->data + offset) < table->counts[ABI_TABLE_DATA]);
}

static void touch_code(const struct abi_table *table, const struct abi_code *code)
{
	touch(table->data + code->bytes, code->size);
	if (code->fixup == ABI_FIXUP_PIECE)
		require(code->target < table->counts[ABI_TABLE_PIECES]);
}

static void touch_binding(const struct abi_table *table, const struct abi_binding *binding)
{
	touch_text(table, binding->provider);
	touch_text(table, binding->name);
	touch(table->data + binding->filter.code, binding->filter.size);
	touch(table->data + binding->amount.code, binding->amount.size);
	for_each_in(label, table->labels, binding->labels)
		touch(table->data + label->code, label->size);
}

/* Follows each index and offset, as the runtime does unchecked. */
static void touch_table(const struct abi_table *table)
{
	for (uint32_t i = 0; i < table->counts[ABI_TABLE_PATCHES]; i++) {
		for_each_in(piece, table->pieces, table->patches[i].pieces)
			if (piece->kind == ABI_PIECE_CODE)
				touch_code(table, &piece->code);
			else if (piece->kind == ABI_PIECE_POINT)
				for_each_in(binding, table->bindings,
					    table->points[piece->point].bindings)
					touch_binding(table, binding);
		for_each_in(edit, table->edits, table->patches[i].edits) {
			touch(table->data + edit->expected, edit->code.size);
			if (edit->kind == ABI_EDIT_CODE)
				touch_code(table, &edit->code);
		}
	}
	for (uint32_t i = 0; i < table->counts[ABI_TABLE_TRACEPOINTS]; i++) {
		touch_binding(table, &table->bindings[table->tracepoints[i].binding]);
		touch_text(table, table->tracepoints[i].signature);
	}
	for (uint32_t i = 0; i < table->counts[ABI_TABLE_SYMBOLS]; i++)
		touch_text(table, table->symbols[i].name);
}

/* The input gives the flags, the counts, one damaged byte of the header, and then the arrays. */
static void fuzz_table(uint32_t version, struct input *input)
{
	struct abi_table_header header;
	struct abi_table table = { .flags = (uint32_t)input_number(input, 1) };
	size_t size = sizeof(header);
	uint8_t *file, *again;

	(void)version;
	abi_table_encode(&table, &header);
	for (int i = 0; i < ABI_TABLE_ARRAYS; i++) {
		header.arrays[i].offset = size = (size + 7) / 8 * 8;
		header.arrays[i].count = (uint32_t)input_number(input, 1);
		size += (size_t)header.arrays[i].count * header.arrays[i].elem_len;
	}

	uint8_t *damaged = (uint8_t *)&header + input_number(input, 1) % sizeof(header);

	*damaged ^= (uint8_t)input_number(input, 1);
	file = xcalloc(size, 1);
	input_take(input, mempcpy(file, &header, sizeof(header)), size - sizeof(header));
	if (!abi_table_decode(file, size, &table)) {
		touch_table(&table);
		size = abi_table_encoded_size(&table);
		again = xcalloc(size, 1);
		abi_table_encode(&table, again);
		require(!abi_table_decode(again, size, &table));
		free(again);
	}
	free(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static void (*const kinds[])(uint32_t version, struct input * input) = {
		fuzz_command,	  fuzz_reply,	   fuzz_notification,
		fuzz_program_end, fuzz_daemon_end, fuzz_table,
	};
	struct input input = { bytes, size };
	uint32_t choice = (uint32_t)input_number(&input, 1);

	if (choice / ABI_VERSIONS < ARRAY_SIZE(kinds))
		kinds[choice / ABI_VERSIONS](ABI_OLDEST_VERSION + choice % ABI_VERSIONS, &input);
	return 0;
}
