#include "abi/arguments.h"

#include <errno.h>
#include <string.h>

#include "abi/command.h"

#define MAX_BYTECODE 65536

/* COUNTER */

struct counter_head {
	struct tally_abi_counter counter;
	uint32_t elem_len;
};

static const struct abi_layout counter_layout = {
	.size = { 32, 32 },
	.fields = {
		ABI_FIELD(counter_head, counter.flags, 4, 4),
		ABI_FIELD(counter_head, counter.arithmetic, 8, 8),
		ABI_FIELD(counter_head, counter.bitness, 12, 12),
		ABI_FIELD(counter_head, counter.sum_step, 16, 16),
		ABI_FIELD(counter_head, counter.dimension_count, 24, 24),
		ABI_FIELD(counter_head, elem_len, 28, 28),
	},
};

static const struct abi_layout dimension_layout = {
	.size = { 32, 32 },
	.fields = {
		ABI_FIELD(tally_abi_dimension, key_type, 0, 0),
		ABI_FIELD(tally_abi_dimension, flags, 4, 4),
		ABI_FIELD(tally_abi_dimension, size, 8, 8),
		ABI_FIELD(tally_abi_dimension, underflow_index, 16, 16),
		ABI_FIELD(tally_abi_dimension, overflow_index, 24, 24),
	},
};

static bool is_dimension_count(uint32_t count)
{
	return count >= 1 && count <= TALLY_ABI_MAX_DIMENSIONS;
}

static bool is_dimension(const struct tally_abi_dimension *dimension)
{
	if (dimension->flags & TALLY_ABI_HAS_UNDERFLOW_SLOT &&
	    dimension->underflow_index >= dimension->size)
		return false;
	if (dimension->flags & TALLY_ABI_HAS_OVERFLOW_SLOT &&
	    dimension->overflow_index >= dimension->size)
		return false;
	return dimension->key_type <= TALLY_ABI_KEY_INTEGER && dimension->size > 0;
}

int abi_counter_check(const struct tally_abi_counter *counter)
{
	int64_t largest = counter->bitness == TALLY_ABI_32_BITS ? INT32_MAX : INT64_MAX;
	uint64_t room = TALLY_ABI_MAX_SLOTS;

	if (counter->arithmetic > TALLY_ABI_SATURATING || counter->bitness > TALLY_ABI_64_BITS ||
	    counter->sum_step < 0 || counter->sum_step > largest ||
	    !is_dimension_count(counter->dimension_count))
		return -EINVAL;
	for (uint32_t i = 0; i < counter->dimension_count; i++) {
		if (!is_dimension(&counter->dimensions[i]))
			return -EINVAL;
		room /= counter->dimensions[i].size;
	}
	return room > 0 ? 0 : -E2BIG;
}

void abi_code_counter(struct abi_coder *coder, struct tally_abi_command *command)
{
	struct counter_head head = {
		.counter = command->counter,
		.elem_len = (uint32_t)abi_layout_size(&dimension_layout, coder->version),
	};

	abi_code_sized(coder, &counter_layout, &head);
	if (!abi_code_require(coder, is_dimension_count(head.counter.dimension_count)))
		return;
	for (uint32_t i = 0; i < head.counter.dimension_count; i++)
		abi_code_element(coder, &dimension_layout, &head.counter.dimensions[i],
				 head.elem_len);
	command->counter = head.counter;
	if (!coder->error)
		coder->error = abi_counter_check(&command->counter);
}

/* COUNTER_CPU and COUNTER_GLOBAL */

void abi_code_cpu_shard(struct abi_coder *coder, struct tally_abi_command *command)
{
	static const struct abi_layout layout = {
		.size = { 16, 16 },
		.fields = {
			ABI_FIELD(tally_abi_shard, size, 4, 4),
			ABI_FIELD(tally_abi_shard, cpu, 12, 12),
		},
	};

	abi_code_sized(coder, &layout, &command->shard);
}

void abi_code_global_shard(struct abi_coder *coder, struct tally_abi_command *command)
{
	static const struct abi_layout layout = {
		.size = { 12, 12 },
		.fields = { ABI_FIELD(tally_abi_shard, size, 4, 4) },
	};

	abi_code_sized(coder, &layout, &command->shard);
}

/* COUNTER_EVENT */

static const struct abi_layout event_layout = {
	.size = { 584, 332 },
	.fields = {
		ABI_FIELD(tally_abi_event, action, 4, 4),
		ABI_FIELD(tally_abi_event, instrumentation, 8, 8),
		ABI_NAME(tally_abi_event, name, 12, 28),
		ABI_FIELD(tally_abi_event, loglevel_type, 268, 12),
		ABI_FIELD(tally_abi_event, loglevel, 272, 16),
		ABI_FIELD(tally_abi_event, user_token, 276, 20),
		ABI_FIELD(tally_abi_event, dimension_count, 580, 328),
	},
};

/* Key dimensions and tokens start alike. What the third word holds depends on the type. */
struct key_part {
	uint32_t length, type, detail;
};

static const struct abi_layout bare_part = {
	.size = { 8, 8 },
	.fields = { ABI_FIELD(key_part, length, 0, 0), ABI_FIELD(key_part, type, 4, 4) },
};

static const struct abi_layout detailed_part = {
	.size = { 12, 12 },
	.fields = { ABI_FIELD(key_part, type, 4, 4), ABI_FIELD(key_part, detail, 8, 8) },
};

static void code_string_token(struct abi_coder *coder, struct tally_abi_token *token)
{
	struct key_part part = { .type = TALLY_ABI_TOKEN_STRING };

	if (token->text)
		part.detail = (uint32_t)strnlen(token->text, TALLY_ABI_TEXT_SIZE) + 1;
	abi_code_sized(coder, &detailed_part, &part);
	token->text = abi_code_bytes(coder, token->text, part.detail);
	if (!coder->error)
		abi_code_require(coder, abi_is_text(token->text, part.detail));
}

static void code_token(struct abi_coder *coder, struct tally_abi_token *token)
{
	struct key_part part = { .type = token->type };

	abi_code_peek(coder, &bare_part, &part);
	token->type = part.type;
	if (token->type == TALLY_ABI_TOKEN_STRING)
		code_string_token(coder, token);
	else if (abi_code_require(coder, token->type <= TALLY_ABI_TOKEN_PROVIDER_NAME))
		abi_code_sized(coder, &bare_part, &part);
}

static void code_key_dimension(struct abi_coder *coder, struct tally_abi_key_dimension *key)
{
	struct key_part part = { .type = key->key_type };
	uint32_t *detail;
	bool bare;

	abi_code_peek(coder, &bare_part, &part);
	key->key_type = part.type;
	abi_code_require(coder, part.type <= TALLY_ABI_KEY_INTEGER);

	/* An integer's argument is our extension of the record, and may be left out. */
	bare = part.length == abi_layout_size(&bare_part, coder->version);
	detail = part.type == TALLY_ABI_KEY_INTEGER ? &key->argument : &key->token_count;
	part.detail = *detail;
	abi_code_sized(coder, bare ? &bare_part : &detailed_part, &part);
	*detail = part.detail;

	if (part.type == TALLY_ABI_KEY_INTEGER ||
	    !abi_code_require(coder, *detail >= 1 && *detail <= TALLY_ABI_MAX_TOKENS))
		return;
	for (uint32_t i = 0; i < key->token_count; i++)
		code_token(coder, &key->tokens[i]);
}

static bool is_event(const struct tally_abi_event *event)
{
	return event->action == TALLY_ABI_INCREMENT &&
	       (event->instrumentation == TALLY_ABI_TRACEPOINT ||
		event->instrumentation == TALLY_ABI_SITE) &&
	       event->loglevel_type <= TALLY_ABI_LOGLEVEL_SINGLE &&
	       memchr(event->name, '\0', sizeof(event->name)) &&
	       is_dimension_count(event->dimension_count);
}

void abi_code_event(struct abi_coder *coder, struct tally_abi_command *command)
{
	struct tally_abi_event *event = &command->event;

	abi_code_sized(coder, &event_layout, event);
	if (!abi_code_require(coder, is_event(event)))
		return;
	for (uint32_t i = 0; i < event->dimension_count; i++)
		code_key_dimension(coder, &event->dimensions[i]);
}

/* FILTER and EXCLUSION */

const struct abi_layout abi_filter_head = {
	.size = { 16, 64 },
	.fields = {
		ABI_FIELD(tally_abi_command, filter.size, 0, 0),
		ABI_FIELD(tally_abi_command, filter.relocations, 4, 4),
		ABI_FIELD(tally_abi_command, filter.sequence, 8, 8),
	},
};

void abi_code_filter(struct abi_coder *coder, struct tally_abi_command *command)
{
	struct tally_abi_filter *filter = &command->filter;

	abi_code_require(coder,
			 filter->size <= MAX_BYTECODE && filter->relocations <= filter->size);
	filter->bytecode = abi_code_bytes(coder, filter->bytecode, filter->size);
}

const struct abi_layout abi_exclusion_head = {
	.size = { 4, 32 },
	.fields = { ABI_FIELD(tally_abi_command, exclusion.count, 0, 0) },
};

void abi_code_exclusion(struct abi_coder *coder, struct tally_abi_command *command)
{
	struct tally_abi_exclusion *exclusion = &command->exclusion;

	exclusion->names = abi_code_bytes(coder, exclusion->names,
					  (size_t)exclusion->count * TALLY_ABI_NAME_SIZE);
	for (uint32_t i = 0; i < exclusion->count && !coder->error; i++)
		abi_code_require(coder, memchr(exclusion->names[i], '\0', TALLY_ABI_NAME_SIZE));
}

/* Our own commands */

void abi_code_map(struct abi_coder *coder, struct tally_abi_command *command)
{
	static const struct abi_layout layout = {
		.size = { 12, 12 },
		.fields = {
			ABI_FIELD(tally_abi_map, flags, 4, 4),
			ABI_FIELD(tally_abi_map, role, 8, 8),
		},
	};

	abi_code_sized(coder, &layout, &command->map);
	abi_code_require(coder, command->map.role <= TALLY_ABI_MAP_UNREADABLE);
}

void abi_code_patch(struct abi_coder *coder, struct tally_abi_command *command)
{
	static const struct abi_layout layout = {
		.size = { 16, 16 },
		.fields = {
			ABI_FIELD(tally_abi_patch, module, 4, 4),
			ABI_FIELD(tally_abi_patch, size, 8, 8),
		},
	};

	abi_code_sized(coder, &layout, &command->patch);
}

void abi_code_resolve(struct abi_coder *coder, struct tally_abi_command *command)
{
	static const struct abi_layout layout = {
		.size = { 268, 268 },
		.fields = {
			ABI_FIELD(tally_abi_resolve, module, 4, 4),
			ABI_FIELD(tally_abi_resolve, count, 8, 8),
			ABI_FIELD(tally_abi_resolve, addresses, 12, 12),
		},
	};

	abi_code_sized(coder, &layout, &command->resolve);
	abi_code_require(coder, command->resolve.count <= TALLY_ABI_MAX_RESOLVERS);
}

void abi_code_defer(struct abi_coder *coder, struct tally_abi_command *command)
{
	static const struct abi_layout layout = {
		.size = { 8, 8 },
		.fields = { ABI_FIELD(tally_abi_defer, module, 4, 4) },
	};

	abi_code_sized(coder, &layout, &command->defer);
}
