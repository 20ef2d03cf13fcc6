/*
 * Only a provider's own probe can make fields out of a tracepoint's arguments. So a site that needs
 * them poses as an event with a filter: the probe hands the fields to that, and it rejects them.
 */
#include "runtime/ust_hits.h"

#include <stddef.h>

#include "runtime/hits.h"
#include "runtime/peek.h"

#define EVENT_TYPE_NOTIFIER 1 /* has no channel for the probe to look at */
#define FILTER_REJECTS 1

_Static_assert(ABI_MAX_FIELDS <= ARCH_REGISTER_COUNT, "each field takes a register");

static void add_one(struct site *site)
{
	if (site_is_active(site))
		tally_add(site->fixed.series.counter, 1);
}

static void hit_without_fields(struct site *site)
{
	struct registers unused;

	site->hook.hit(&site->hook, &unused);
}

static int hit_with_words(struct ust_event *event, const uint64_t *words)
{
	const struct abi_fields *fields = event->fields;
	struct registers registers;

	for (uint32_t i = 0; i < fields->count; i++)
		registers.value[i] = words[fields->sources[i]];
	event->site->hook.hit(&event->site->hook, &registers);
	return FILTER_REJECTS;
}

/* Text ends at its length or at a NUL, and what follows either may be unreadable. */
static bool peek_text_word(uintptr_t address, uint64_t left, uint64_t *word)
{
	if (left < sizeof(*word) && peek_number(address, (unsigned int)left, word))
		return true;
	return peek_string_word(address, word);
}

/* Gives a string with enough of the text to show if it is too long, or zero if unreadable. */
static uintptr_t copy_text(uintptr_t address, uint64_t length, uint64_t copy[PEEK_STRING_WORDS])
{
	size_t count = 0;

	for (uint64_t at = 0; at < length && count < PEEK_STRING_WORDS - 1; at += sizeof(*copy)) {
		if (!peek_text_word(address + at, length - at, &copy[count]))
			return 0;
		if (zero_bytes(copy[count++]))
			break;
	}
	copy[count] = 0;
	return (uintptr_t)copy;
}

static int hit_with_texts(struct ust_event *event, const uint64_t *words)
{
	const struct abi_fields *fields = event->fields;
	uint64_t copies[fields->count][PEEK_STRING_WORDS];
	struct registers registers;

	for (uint32_t i = 0; i < fields->count; i++) {
		const uint64_t *word = &words[fields->sources[i] & ~ABI_FIELD_TEXT];

		registers.value[i] = fields->sources[i] & ABI_FIELD_TEXT
					     ? copy_text(word[1], word[0], copies[i])
					     : word[0];
	}
	event->site->hook.hit(&event->site->hook, &registers);
	return FILTER_REJECTS;
}

struct ust_callback ust_hits_prepare(struct ust_event *event, struct site *site,
				     const struct abi_tracepoint *tracepoint)
{
	const struct abi_fields *fields = &tracepoint->fields;

	*event = (struct ust_event){
		.size = offsetof(struct ust_event, site),
		.type = EVENT_TYPE_NOTIFIER,
		.is_enabled = true,
		.has_filter = true,
		.filter = hit_with_words,
		.site = site,
		.fields = fields,
	};
	for (uint32_t i = 0; i < fields->count; i++)
		if (fields->sources[i] & ABI_FIELD_TEXT)
			event->filter = hit_with_texts;
	if (fields->count)
		return (struct ust_callback){
			(void (*)(void))(site->set->module->bias + tracepoint->probe), event
		};
	return (struct ust_callback){
		(void (*)(void))(site->is_inline ? add_one : hit_without_fields), site
	};
}
