/* Usage: sized_input KIND SIZE. Gives the libraries an input of that size, and says if it is
 * refused. */
#include <stdio.h>
#include <string.h>
#include <tally/tally.h>

#include "abi/bytecode.h"
#include "abi/command.h"
#include "abi/notify.h"
#include "util/alloc.h"

static char text[1 << 18];
static size_t size;

static const char *cause(long result)
{
	return result < 0 ? strerrorname_np((int)-result) : NULL;
}

static const char *encode(struct tally_abi_command command)
{
	struct abi_frame frame;

	return cause(abi_command_encode(ABI_NEWEST_VERSION, &command, NULL, &frame));
}

/* Zeroes may follow any record. */
static const char *decode(uint32_t type, uint32_t first_word)
{
	struct tally_abi_command command = { .type = type };

	memcpy(memset(text, 0, size), &first_word, sizeof(first_word));
	return cause(abi_command_decode(ABI_NEWEST_VERSION, NULL, text, size, &command));
}

static const char *key(void)
{
	struct abi_notification question = { TALLY_ABI_KEY, .key.text = text };
	unsigned char head[ABI_MAX_NOTIFICATION_HEAD];
	struct iovec parts[2];

	return cause(abi_notification_encode(ABI_NEWEST_VERSION, &question, head, parts));
}

static const char *enumeration(void)
{
	uint32_t head[ABI_MAX_NOTIFICATION_HEAD / 4] = { TALLY_ABI_ENUM,
							 [264 / 4] = (uint32_t)size };

	return cause(abi_notification_size(ABI_NEWEST_VERSION, head, sizeof(head)));
}

static const char *counter(size_t dimensions, uint64_t slots)
{
	struct tally_abi_counter counter = { .dimension_count = (uint32_t)dimensions };

	for (size_t i = 0; i < ARRAY_SIZE(counter.dimensions); i++)
		counter.dimensions[i].size = slots;
	return encode((struct tally_abi_command){ .type = TALLY_ABI_COUNTER, .counter = counter });
}

static const char *event(size_t tokens, size_t name_length)
{
	struct tally_abi_event event = { .dimension_count = 1,
					 .dimensions[0].token_count = (uint32_t)tokens };

	memset(event.name, 'a', name_length);
	for (size_t i = 0; i < TALLY_ABI_MAX_TOKENS; i++)
		event.dimensions[0].tokens[i].type = TALLY_ABI_TOKEN_EVENT_NAME;
	return encode(
		(struct tally_abi_command){ .type = TALLY_ABI_COUNTER_EVENT, .event = event });
}

static const char *histogram(void)
{
	static uint64_t bounds[2 * TALLY_BOUNDS_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(bounds); i++)
		bounds[i] = i;
	return tally_options_problem(&(struct tally_options){ sizeof(struct tally_options),
							      TALLY_HISTOGRAM, .bounds = bounds,
							      .bound_count = size });
}

static const char *stack(void)
{
	memset(text, ABI_OP_LOAD_PID, size);
	memset(text + size, ABI_OP_ADD, size);
	text[2 * size - 1] = ABI_OP_RETURN;
	return cause(abi_bytecode_check((uint8_t *)text, 2 * size));
}

/* Each && jumps to its own one of the negations at the end. */
static const char *jumps(void)
{
	uint8_t *code = (uint8_t *)text, *at = code;

	for (size_t i = 0; i < size; i++) {
		*at++ = ABI_OP_LOAD_PID;
		*at++ = ABI_OP_AND;
		at = mempcpy(at, &(uint16_t){ (uint16_t)(4 * size + 1 + i) }, sizeof(uint16_t));
	}
	*at++ = ABI_OP_LOAD_PID;
	memset(at, ABI_OP_NOT, size);
	at[size] = ABI_OP_RETURN;
	return cause(abi_bytecode_check(code, 5 * size + 2));
}

static const char *try(const char *kind)
{
	uint32_t count = (uint32_t)size;

#define KIND(name, ...)              \
	if (strcmp(kind, name) == 0) \
	return __VA_ARGS__
	KIND("help", tally_options_problem(&(struct tally_options){ sizeof(struct tally_options),
								    .help = text }));
	KIND("bounds", histogram());
	KIND("record", decode(TALLY_ABI_DEFER, count));
	KIND("payload", decode(TALLY_ABI_EXCLUSION, 0));
	KIND("dimensions", counter(size, 1));
	KIND("slots", counter(1, size));
	KIND("tokens", event(size, 1));
	KIND("pattern", event(1, size));
	KIND("key", key());
	KIND("entries", enumeration());
	KIND("resolvers", encode((struct tally_abi_command){ .type = TALLY_ABI_RESOLVE,
							     .resolve.count = count }));
	KIND("filter", encode((struct tally_abi_command){ .type = TALLY_ABI_FILTER,
							  .filter = { count, .bytecode = text } }));
	KIND("stack", stack());
	KIND("jumps", jumps());
	abort();
}

int main(int count, char **arguments)
{
	const char *refusal;

	size = strtoul(arguments[count - 1], NULL, 10);
	memset(text, 'a', size < sizeof(text) ? size : 0);
	refusal = try(arguments[1]);
	if (refusal)
		fprintf(stderr, "%s\n", refusal);
	return refusal != NULL;
}
