#include "abi/command.h"

#include <errno.h>
#include <string.h>

#include "abi/arguments.h"

#define ARGUMENTS_IN_10 40 /* where they start in the header */
#define MAX_SIZED_PAYLOAD 4096
#define LAST_UPSTREAM_COMMAND TALLY_ABI_COUNTER_EVENT

/* Commands for tracing, which we only have to get past. */
enum {
	CHANNEL = 0x51,
	STATEDUMP = 0x54,
	STREAM = 0x60,
	EVENT = 0x61,
	CONTEXT = 0x70,
	FLUSH = 0x71,
	NOTIFIER_CREATE = 0xB0,
	CAPTURE = 0xB6,
};

/* What follows the header in version 10. Version 11 always states the size. */
enum framing {
	NOTHING,
	ACKNOWLEDGEMENT,
	SIZED_PAYLOAD, /* after an acknowledgement */
	BYTES,
	NAMES,
	CONTEXT_NAMES,
};

struct kind {
	uint32_t type;
	enum framing framing;
	bool descriptor;
	bool opaque; /* we do not know its arguments, so we cannot send it */
	abi_code_arguments *code;
	const struct abi_layout *head;
};

static const struct kind kinds[] = {
	{ .type = TALLY_ABI_RELEASE },
	{ .type = TALLY_ABI_SESSION },
	{ .type = TALLY_ABI_TRACER_VERSION },
	{ .type = TALLY_ABI_TRACEPOINT_LIST },
	{ .type = TALLY_ABI_WAIT_QUIESCENT },
	{ .type = TALLY_ABI_REGISTER_DONE },
	{ .type = TALLY_ABI_FIELD_LIST },
	{ .type = TALLY_ABI_SESSION_START },
	{ .type = TALLY_ABI_SESSION_STOP },
	{ .type = TALLY_ABI_ENABLE },
	{ .type = TALLY_ABI_DISABLE },
	{ .type = TALLY_ABI_TRACEPOINT_LIST_GET },
	{ .type = TALLY_ABI_FIELD_LIST_GET },
	{ TALLY_ABI_NOTIFIER_GROUP_CREATE, ACKNOWLEDGEMENT, .descriptor = true },
	{ TALLY_ABI_FILTER, BYTES, .code = abi_code_filter, .head = &abi_filter_head },
	{ TALLY_ABI_EXCLUSION, NAMES, .code = abi_code_exclusion, .head = &abi_exclusion_head },
	{ TALLY_ABI_COUNTER, SIZED_PAYLOAD, .code = abi_code_counter },
	{ TALLY_ABI_COUNTER_GLOBAL, SIZED_PAYLOAD, .descriptor = true,
	  .code = abi_code_global_shard },
	{ TALLY_ABI_COUNTER_CPU, SIZED_PAYLOAD, .descriptor = true, .code = abi_code_cpu_shard },
	{ TALLY_ABI_COUNTER_EVENT, SIZED_PAYLOAD, .code = abi_code_event },

	{ .type = TALLY_ABI_KEEP },
	{ TALLY_ABI_MAP, SIZED_PAYLOAD, .descriptor = true, .code = abi_code_map },
	{ TALLY_ABI_PATCH, SIZED_PAYLOAD, .descriptor = true, .code = abi_code_patch },
	{ TALLY_ABI_RESOLVE, SIZED_PAYLOAD, .code = abi_code_resolve },
	{ TALLY_ABI_DEFER, SIZED_PAYLOAD, .code = abi_code_defer },
	{ .type = TALLY_ABI_PATCHES_END },

	{ CHANNEL, BYTES, .descriptor = true, .opaque = true },
	{ STATEDUMP, NOTHING, .opaque = true },
	{ STREAM, NOTHING, .descriptor = true, .opaque = true },
	{ EVENT, NOTHING, .opaque = true },
	{ CONTEXT, CONTEXT_NAMES, .opaque = true },
	{ FLUSH, NOTHING, .opaque = true },
	{ NOTIFIER_CREATE, SIZED_PAYLOAD, .opaque = true },
	{ CAPTURE, SIZED_PAYLOAD, .opaque = true },
};

struct header {
	uint32_t handle, type;
	uint32_t size;		 /* of the payload; in version 10, the first argument */
	uint32_t ancillary_size; /* not in version 10, where this is padding */
};

static const struct abi_layout header_layout = {
	.size = { ABI_MAX_HEADER, 16 },
	.fields = {
		ABI_FIELD(header, handle, 0, 0),
		ABI_FIELD(header, type, 4, 4),
		ABI_FIELD(header, size, ARGUMENTS_IN_10, 8),
		ABI_FIELD(header, ancillary_size, 12, 12),
	},
};

static const struct kind *find_kind(uint32_t type)
{
	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
		if (kinds[i].type == type)
			return &kinds[i];
	return NULL;
}

size_t abi_header_size(uint32_t version)
{
	return abi_layout_size(&header_layout, version);
}

/* Of all contexts, only an application's own is followed by anything: its two names. */
static uint64_t context_names_size(const void *header)
{
	enum {
		APPLICATION_CONTEXT = 7
	};
	struct {
		uint32_t type, padding[4], provider_size, name_size;
	} context;

	memcpy(&context, (const char *)header + ARGUMENTS_IN_10, sizeof(context));
	if (context.type != APPLICATION_CONTEXT)
		return 0;
	return (uint64_t)context.provider_size + context.name_size;
}

static uint64_t payload_size_in_10(const struct kind *kind, const void *header, uint32_t argument)
{
	switch (kind->framing) {
	case SIZED_PAYLOAD:
	case BYTES:
		return argument;
	case NAMES:
		return (uint64_t)argument * TALLY_ABI_NAME_SIZE;
	case CONTEXT_NAMES:
		return context_names_size(header);
	default:
		return 0;
	}
}

static struct abi_frame frame_of(const struct kind *kind, uint32_t version, uint64_t payload_size)
{
	bool waits = kind->framing == ACKNOWLEDGEMENT || kind->framing == SIZED_PAYLOAD;

	return (struct abi_frame){
		.payload_size = payload_size,
		.acknowledged = version == 10 && waits,
		.descriptor = kind->descriptor,
		.carrier = version == 10 && kind->descriptor,
	};
}

void abi_header_decode(uint32_t version, const void *header, struct tally_abi_command *command,
		       struct abi_frame *frame)
{
	static const struct kind unknown;
	const struct kind *kind;
	struct header head;

	abi_unpack(&header_layout, version, header, &head);
	memset(command, 0, sizeof(*command));
	command->handle = head.handle;
	command->type = head.type;
	command->fd = -1;
	kind = find_kind(head.type) ?: &unknown;
	*frame = frame_of(kind, version,
			  version == 10 ? payload_size_in_10(kind, header, head.size) : head.size);
}

static size_t payload_limit(const struct kind *kind)
{
	return kind->framing == SIZED_PAYLOAD ? MAX_SIZED_PAYLOAD : ABI_MAX_PAYLOAD;
}

static void code_payload(const struct kind *kind, struct abi_coder *coder,
			 struct tally_abi_command *command)
{
	if (kind->head && coder->version != 10)
		abi_code_record(coder, kind->head, command);
	if (kind->code && !coder->error)
		kind->code(coder, command);
}

int abi_command_decode(uint32_t version, const void *header, const void *payload, size_t size,
		       struct tally_abi_command *command)
{
	struct abi_coder coder = { version, .decoding = true, .input = payload, .size = size };
	const struct kind *kind = find_kind(command->type);

	if (!kind)
		return version == 10 || command->type <= LAST_UPSTREAM_COMMAND ? -EINVAL : -ENOSYS;
	if (kind->opaque)
		return -ENOSYS;
	if (size > payload_limit(kind))
		return -E2BIG;
	if (kind->head && version == 10)
		abi_unpack(kind->head, version, (const char *)header + ARGUMENTS_IN_10, command);
	code_payload(kind, &coder, command);
	return coder.error;
}

static void encode_header(const struct kind *kind, uint32_t version,
			  const struct tally_abi_command *command, size_t payload_size, char *bytes)
{
	struct header head = { command->handle, command->type, .size = (uint32_t)payload_size };

	if (kind->descriptor && version != 10)
		head.ancillary_size = sizeof(command->fd);
	abi_pack(&header_layout, version, &head, bytes);
	if (kind->head && version == 10)
		abi_pack(kind->head, version, command, bytes + ARGUMENTS_IN_10);
}

ssize_t abi_command_encode(uint32_t version, const struct tally_abi_command *command, void *bytes,
			   struct abi_frame *frame)
{
	const struct kind *kind = find_kind(command->type);
	struct tally_abi_command copy = *command;
	struct abi_coder coder = { .version = version };
	size_t header_size = abi_header_size(version);

	if (!kind || kind->opaque)
		return -ENOSYS;
	coder.output = bytes ? (unsigned char *)bytes + header_size : NULL;
	coder.size = payload_limit(kind);
	code_payload(kind, &coder, &copy);

	/* A descriptor needs a byte to travel on. */
	if (kind->descriptor && version != 10 && coder.used == 0)
		abi_code_bytes(&coder, "", 1);
	if (coder.error)
		return coder.error;
	*frame = frame_of(kind, version, coder.used);
	if (bytes) {
		encode_header(kind, version, command, coder.used, bytes);
		memset(coder.output + coder.used, 0, frame->carrier);
	}
	return (ssize_t)(header_size + coder.used + frame->carrier);
}
