/*
 * Only a provider's own probe can make fields out of a tracepoint's arguments. So a site that needs
 * them poses as an event with a filter: the probe hands the fields to that, and it rejects them.
 */
#include "runtime/ust/hits.h"

#include <stddef.h>

#include "runtime/hit/hits.h"
#include "runtime/hit/peek.h"

#define EVENT_TYPE_NOTIFIER 1 /* has no channel for the probe to look at */
#define FILTER_REJECTS 1

_Static_assert(ABI_MAX_FIELDS <= ARCH_REGISTER_COUNT, "each field takes a register");

/* Pairs with the releases in ust_hits_listen() and ust_hits_ignore(). */
#define for_each_listener(each, event)                                       \
	for (const struct ust_listener *(each) =                             \
		     __atomic_load_n(&(event)->listeners, __ATOMIC_ACQUIRE); \
	     (each); (each) = __atomic_load_n(&(each)->next, __ATOMIC_ACQUIRE))

static void hit_without_fields(const struct ust_event *event)
{
	struct registers unused;

	for_each_listener(listener, event) {
		struct site *site = listener->site;

		if (!site->is_inline)
			site->hook.hit(&site->hook, &unused);
		else if (site_is_active(site))
			tally_add(site->fixed.series.counter, 1);
	}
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

static __attribute__((noinline)) void hit_with_texts(const struct ust_listener *listener,
						     const uint64_t *words)
{
	const struct abi_fields *fields = listener->fields;
	uint64_t copies[fields->count][PEEK_STRING_WORDS];
	struct registers registers;

	for (uint32_t i = 0; i < fields->count; i++) {
		const uint64_t *word = &words[fields->sources[i] & ~ABI_FIELD_TEXT];

		registers.value[i] = fields->sources[i] & ABI_FIELD_TEXT
					     ? copy_text(word[1], word[0], copies[i])
					     : word[0];
	}
	listener->site->hook.hit(&listener->site->hook, &registers);
}

static void hit_with_words(const struct ust_listener *listener, const uint64_t *words)
{
	const struct abi_fields *fields = listener->fields;
	struct registers registers;

	for (uint32_t i = 0; i < fields->count; i++) {
		if (fields->sources[i] & ABI_FIELD_TEXT) {
			hit_with_texts(listener, words);
			return;
		}
		registers.value[i] = words[fields->sources[i]];
	}
	listener->site->hook.hit(&listener->site->hook, &registers);
}

static int hit_with_fields(struct ust_event *event, const uint64_t *words)
{
	for_each_listener(listener, event)
		hit_with_words(listener, words);
	return FILTER_REJECTS;
}

ust_callback ust_hits_prepare(struct ust_event *event, const struct module *module,
			      const struct abi_tracepoint *tracepoint)
{
	*event = (struct ust_event){
		.size = offsetof(struct ust_event, listeners),
		.type = EVENT_TYPE_NOTIFIER,
		.is_enabled = true,
		.has_filter = true,
		.filter = hit_with_fields,
	};
	return tracepoint->fields.count ? (ust_callback)(module->bias + tracepoint->probe)
					: (ust_callback)hit_without_fields;
}

/* The list is sorted by address, so a hit cannot meet a listener again that leaves and returns. */
static struct ust_listener **place_of(struct ust_event *event, const struct ust_listener *listener)
{
	struct ust_listener **link = &event->listeners;

	while (*link && (uintptr_t)*link < (uintptr_t)listener)
		link = &(*link)->next;
	return link;
}

void ust_hits_listen(struct ust_event *event, struct ust_listener *listener)
{
	struct ust_listener **link = place_of(event, listener);

	/* Both pair with for_each_listener(), which may still be at this one from its last stay. */
	__atomic_store_n(&listener->next, *link, __ATOMIC_RELEASE);
	__atomic_store_n(link, listener, __ATOMIC_RELEASE);
}

void ust_hits_ignore(struct ust_event *event, const struct ust_listener *listener)
{
	/* Pairs with for_each_listener(), which may meet the next one here first. */
	__atomic_store_n(place_of(event, listener), listener->next, __ATOMIC_RELEASE);
}
