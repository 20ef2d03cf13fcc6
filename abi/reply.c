#include <errno.h>
#include <string.h>

#include "abi/command.h"

#define OTHER_ERROR (-1024)
#define NO_ENTRY (-1025)
#define MAX_ERRNO 1023

/* The errors that have a ret_code of their own, from NO_ENTRY down. */
static const int coded_errors[] = { -ENOENT, -EEXIST, -EINVAL, -EPERM, -ENOSYS, -ESHUTDOWN };
#define CODED_ERRORS ((int)(sizeof(coded_errors) / sizeof(*coded_errors)))

static const struct abi_layout reply_layout = {
	.size = { 324, 352 },
	.fields = {
		ABI_FIELD(tally_abi_reply, handle, 0, 0),
		ABI_FIELD(tally_abi_reply, type, 4, 4),
		ABI_FIELD(tally_abi_reply, ret_code, 8, 8),
		ABI_FIELD(tally_abi_reply, ret_val, 12, 12),
	},
};

/* What a successful reply has to say, in its result area or in a record that follows it. */
static const struct result {
	uint32_t type;
	uint16_t offset[ABI_VERSIONS];
	struct abi_layout layout;
} results[] = {
	{ TALLY_ABI_TRACER_VERSION, { 48, 32 }, {
		.size = { 12, 12 },
		.fields = { ABI_FIELD(tally_abi_reply, version, 0, 0) },
	} },
	{ TALLY_ABI_TRACEPOINT_LIST_GET, { 48, 32 }, {
		.size = { 260, 260 },
		.fields = {
			ABI_NAME(tally_abi_reply, tracepoint.name, 0, 0),
			ABI_FIELD(tally_abi_reply, tracepoint.loglevel, 256, 256),
		},
	} },
	{ TALLY_ABI_RESOLVE, { 48, 32 }, {
		.size = { 256, 256 },
		.fields = { ABI_FIELD(tally_abi_reply, addresses, 0, 0) },
	} },
	{ TALLY_ABI_FIELD_LIST_GET, { 324, 352 }, {
		.size = { 808, 640 },
		.fields = {
			ABI_NAME(tally_abi_reply, field.event, 0, 0),
			ABI_NAME(tally_abi_reply, field.name, 256, 256),
			ABI_FIELD(tally_abi_reply, field.type, 512, 512),
			ABI_FIELD(tally_abi_reply, field.loglevel, 516, 516),
			ABI_FIELD(tally_abi_reply, field.not_written, 520, 520),
		},
	} },
};

void abi_reply_set_result(struct tally_abi_reply *reply, int result)
{
	bool lists = reply->type == TALLY_ABI_TRACEPOINT_LIST_GET ||
		     reply->type == TALLY_ABI_FIELD_LIST_GET;

	reply->ret_val = lists && result == -ENOENT ? NO_ENTRY : result;
	reply->ret_code = result < 0 ? OTHER_ERROR : 0;
	for (int i = 0; i < CODED_ERRORS; i++)
		if (result == coded_errors[i])
			reply->ret_code = NO_ENTRY - i;
}

int abi_reply_result(const struct tally_abi_reply *reply)
{
	if (reply->ret_code == 0)
		return reply->ret_val >= 0 ? reply->ret_val : -EPROTO;
	if (reply->ret_code <= NO_ENTRY && reply->ret_code > NO_ENTRY - CODED_ERRORS)
		return coded_errors[NO_ENTRY - reply->ret_code];
	return reply->ret_val < 0 && reply->ret_val >= -MAX_ERRNO ? reply->ret_val : -EPROTO;
}

static const struct result *find_result(const struct tally_abi_reply *reply)
{
	for (size_t i = 0; i < sizeof(results) / sizeof(*results); i++)
		if (results[i].type == reply->type && reply->ret_code == 0)
			return &results[i];
	return NULL;
}

static size_t result_offset(const struct result *result, uint32_t version)
{
	return result->offset[version - ABI_OLDEST_VERSION];
}

static size_t size_with(const struct result *result, uint32_t version)
{
	size_t size = abi_layout_size(&reply_layout, version);

	if (result && result_offset(result, version) == size)
		size += abi_layout_size(&result->layout, version);
	return size;
}

size_t abi_reply_size(uint32_t version, const void *bytes, size_t size)
{
	struct tally_abi_reply reply;

	if (size < size_with(NULL, version))
		return size_with(NULL, version);
	abi_unpack(&reply_layout, version, bytes, &reply);
	return size_with(find_result(&reply), version);
}

size_t abi_reply_encode(uint32_t version, const struct tally_abi_reply *reply,
			unsigned char bytes[ABI_MAX_REPLY])
{
	const struct result *result = find_result(reply);

	abi_pack(&reply_layout, version, reply, bytes);
	if (result)
		abi_pack(&result->layout, version, reply, bytes + result_offset(result, version));
	return size_with(result, version);
}

int abi_reply_decode(uint32_t version, const void *bytes, struct tally_abi_reply *reply)
{
	const struct result *result;

	memset(reply, 0, sizeof(*reply));
	abi_unpack(&reply_layout, version, bytes, reply);
	result = find_result(reply);
	if (result && abi_unpack(&result->layout, version,
				 (const char *)bytes + result_offset(result, version), reply))
		return -EPROTO;
	return 0;
}
