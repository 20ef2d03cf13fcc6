#include "runtime/markers/tracepoints.h"

#include <errno.h>
#include <string.h>

#include "libcounter/guest.h"
#include "runtime/control/objects.h"
#include "runtime/heap.h"

#define BUCKETS 16384

struct listing {
	struct object object;
	uint32_t get_command;
	const struct tracepoint *next;
	uint32_t next_argument;
};

struct tracepoint *tracepoints;

static struct tracepoint **last_link = &tracepoints;
static struct tracepoint *buckets[BUCKETS];

static struct tracepoint **bucket_of(const char *full_name)
{
	uint32_t hash = 0;

	while (*full_name)
		hash = hash * 31 + (unsigned char)*full_name++;
	return &buckets[hash % BUCKETS];
}

static struct tracepoint *tracepoint_find(const char *full_name)
{
	struct tracepoint *tracepoint = *bucket_of(full_name);

	while (tracepoint && strcmp(tracepoint->full_name, full_name) != 0)
		tracepoint = tracepoint->next_in_bucket;
	return tracepoint;
}

static struct tracepoint *add_tracepoint(const char *full_name, size_t size, size_t provider_length)
{
	struct tracepoint *tracepoint =
		heap_alloc(sizeof(*tracepoint) + size + provider_length + 1);
	struct tracepoint **bucket = bucket_of(full_name);

	if (!tracepoint)
		return NULL;
	memcpy(tracepoint->full_name, full_name, size);
	tracepoint->provider = memcpy(tracepoint->full_name + size, full_name, provider_length);
	tracepoint->name = tracepoint->full_name + provider_length + 1;
	tracepoint->next_in_bucket = *bucket;
	*bucket = *last_link = tracepoint;
	last_link = &tracepoint->next;
	return tracepoint;
}

struct tracepoint *tracepoint_intern(const char *provider, const char *name)
{
	size_t provider_length = strlen(provider), name_size = strlen(name) + 1;
	size_t size = provider_length + 1 + name_size;
	char full_name[TALLY_ABI_NAME_SIZE];
	struct tracepoint *tracepoint;

	if (size > sizeof(full_name))
		return NULL;
	memcpy(full_name, provider, provider_length + 1);
	full_name[provider_length] = ':';
	memcpy(full_name + provider_length + 1, name, name_size);
	tracepoint = tracepoint_find(full_name);
	return tracepoint ? tracepoint : add_tracepoint(full_name, size, provider_length);
}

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
