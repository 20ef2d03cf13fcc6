#include "runtime/markers/tracepoints.h"

#include <string.h>
#include <tally/abi.h>

#include "runtime/heap.h"
#include "runtime/hit/memo.h"

#define BUCKETS 16384

struct tracepoint *tracepoints;

static struct tracepoint **last_link = &tracepoints;
static struct tracepoint *buckets[BUCKETS];

static struct tracepoint **bucket_of(const char *full_name)
{
	return &buckets[memo_mix_bytes(0, full_name, strlen(full_name)) % BUCKETS];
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
