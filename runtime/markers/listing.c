#include "runtime/markers/listing.h"

#include <errno.h>
#include <string.h>

#include "libcounter/guest.h"
#include "runtime/markers/tracepoints.h"

struct listing {
	struct object object;
	uint32_t get_command;
	const struct tracepoint *next;
	uint32_t next_argument;
};

int listing_new(struct controller *owner, uint32_t command)
{
	struct listing *listing = object_new(OBJECT_LISTING, sizeof(*listing), owner);

	if (!listing)
		return -ENOMEM;
	listing->get_command = command == TALLY_ABI_FIELD_LIST ? TALLY_ABI_FIELD_LIST_GET
							       : TALLY_ABI_TRACEPOINT_LIST_GET;
	listing->next = tracepoints;
	return (int)listing->object.handle;
}

static void copy_name(char *to, const struct tracepoint *tracepoint)
{
	memcpy(to, tracepoint->full_name, strlen(tracepoint->full_name) + 1);
}

/* A marker's fields are its arguments: arg0, arg1 and so on. */
static void describe_field(const struct tracepoint *tracepoint, uint32_t argument,
			   struct tally_abi_field *field)
{
	char buffer[TALLY_DECIMAL_SIZE];
	struct tally_part number = tally_unsigned_decimal(argument, buffer);

	copy_name(field->event, tracepoint);
	field->loglevel = TALLY_ABI_DEFAULT_LOGLEVEL;
	field->not_written = !tracepoint->argument_count;
	if (tracepoint->argument_count) {
		field->type = TALLY_ABI_FIELD_INTEGER;
		memcpy(field->name, "arg", sizeof("arg"));
		memcpy(field->name + strlen("arg"), number.text, number.length);
	}
}

int listing_next(struct object *object, uint32_t command, struct tally_abi_reply *reply)
{
	struct listing *listing = (struct listing *)object;
	const struct tracepoint *tracepoint;

	if (command != listing->get_command)
		return -EINVAL;
	while (listing->next && !listing->next->marker_count)
		listing->next = listing->next->next;
	tracepoint = listing->next;
	if (!tracepoint)
		return -ENOENT;
	if (command == TALLY_ABI_FIELD_LIST_GET) {
		describe_field(tracepoint, listing->next_argument++, &reply->field);
		if (listing->next_argument < tracepoint->argument_count)
			return 0;
	} else {
		copy_name(reply->tracepoint.name, tracepoint);
		reply->tracepoint.loglevel = TALLY_ABI_DEFAULT_LOGLEVEL;
	}
	listing->next = tracepoint->next;
	listing->next_argument = 0;
	return 0;
}
