#include "runtime/hit/keys.h"

#include <string.h>

#include "runtime/grace.h"

#define PART(text) ((struct tally_part){ text, sizeof(text) - 1 })

struct memo known_keys = { .alignment = sizeof(uint64_t) };

struct key_text {
	struct tally_part parts[1 + ABI_MAX_LABEL_PROGRAMS];
	size_t count;
	char buffers[ABI_MAX_LABEL_PROGRAMS][ADDRESS_TEXT_SIZE];
};

/* Steps `*words` past the value. */
static struct tally_part spell(enum abi_value_type type, const uint64_t **words, char *buffer)
{
	const uint64_t *value = (*words)++;
	size_t length;

	switch (type) {
	case ABI_VALUE_STRING:
		length = strlen((const char *)value);
		*words += length / sizeof(*value);
		return (struct tally_part){ (const char *)value, length };
	case ABI_VALUE_SYMBOL:
		++*words;
		return address_text(*value, buffer);
	case ABI_VALUE_POINTER:
		return address_in_hex(*value, buffer);
	case ABI_VALUE_SIGNED:
		return tally_decimal((int64_t)*value, buffer);
	default:
		return tally_unsigned_decimal(*value, buffer);
	}
}

/* Within a grace period, for the names of functions. */
static void spell_key(const struct site *site, const struct key *key, struct key_text *text)
{
	const struct abi_program *labels = site->set->table.labels + site->binding->labels.first;
	const uint64_t *words = key->words + 1;

	text->parts[0] = site->event;
	text->count = 1 + (size_t)site->label_count;
	for (uint32_t at = 0; at < site->label_count; at++)
		text->parts[1 + at] = key->unreadable >> at & 1
					      ? PART("(unreadable)")
					      : spell(labels[at].type, &words, text->buffers[at]);
}

static struct destination look_up(const struct site *site, const struct tally_part *parts,
				  size_t count)
{
	struct destination destination = { 0 };

	if (site->is_histogram)
		destination.series.histogram =
			tally_histogram_parts(site->maps->values, parts, count);
	else
		destination.series.counter = tally_counter_parts(site->maps->values, parts, count);
	if (site->binding->action == ABI_ACTION_TIME)
		destination.unfinished = tally_counter_parts(site->maps->unfinished, parts, count);
	return destination;
}

struct destination key_resolve(const struct site *site, const struct key *key)
{
	const struct destination *known =
		key->unreadable ? NULL
				: memo_find(&known_keys, key->words, key->count, sizeof(*known));
	struct destination destination;
	struct key_text text;
	unsigned int phase;

	if (known)
		return *known;
	phase = grace_enter();
	spell_key(site, key, &text);
	destination = look_up(site, text.parts, text.count);
	grace_leave(phase);
	if (!key->unreadable)
		memo_add(&known_keys, key->words, key->count, &destination, sizeof(destination));
	return destination;
}

struct destination key_fixed(const struct site *site)
{
	return look_up(site, &site->event, 1);
}

struct tally_counter key_pending(const struct site *site, size_t label_count)
{
	struct tally_part parts[1 + ABI_MAX_LABEL_PROGRAMS] = { site->event };

	for (size_t at = 1; at < label_count && at <= ABI_MAX_LABEL_PROGRAMS; at++)
		parts[at] = PART("?");
	return tally_counter_parts(site->maps->unfinished, parts, label_count);
}

void key_count_unreadable(const struct site *site, const struct key *key)
{
	unsigned int phase = grace_enter();
	struct key_text text;

	spell_key(site, key, &text);
	tally_add(tally_counter_parts(site->maps->unreadable, text.parts, text.count),
		  site->weight);
	grace_leave(phase);
}
