#include "agent/lttng/feeds.h"

#include <errno.h>
#include <string.h>

#include "abi/event.h"
#include "util/text.h"

/* A tracepoint's two names. */
struct names {
	char provider[TALLY_ABI_TEXT_SIZE];
	const char *name;
};

static void split(const char *event, struct names *names)
{
	size_t length = strcspn(event, ":");

	*(char *)mempcpy(names->provider, event, length) = '\0';
	names->name = event + length + (event[length] != '\0');
}

static struct feed *feed_of(struct feeds *feeds, uint64_t token)
{
	struct dictionary_entry *entry =
		dictionary_add(&feeds->by_token, &token, sizeof(token), NULL);

	if (!entry->pointer) {
		entry->pointer = xcalloc(1, sizeof(struct feed));
		((struct feed *)entry->pointer)->token = token;
	}
	return entry->pointer;
}

static void add_to_map(const struct feed *feed, const char *event, int64_t hits)
{
	struct tally_map *map = feed->ledger->maps[feed->rule->leader].values.view;
	char key[TALLY_ABI_TEXT_SIZE];
	struct names names;
	bool fits;

	split(event, &names);
	fits = abi_key_expand(&feed->rule->key, names.provider, names.name, key, sizeof(key)) >= 0;
	/* A key of no parts counts as dropped. */
	tally_add(tally_counter_labels(map, (const char *[]){ key }, fits), hits);
}

static void let_go(struct feed *feed)
{
	upstream_free(&feed->compiled);
	ledger_release(feed->ledger);
	feed->ledger = NULL;
}

void feeds_drain(struct feeds *feeds)
{
	for (size_t slot = 0; slot < feeds->by_slot.count; slot++) {
		struct feed_slot *state = &feeds->by_slot.items[slot];
		int64_t hits = slot_take(&feeds->slots, slot);

		if (!hits || !state->feed->ledger)
			continue;
		state->is_checked = true;
		add_to_map(state->feed, slot_event(&feeds->slots, slot), hits);
	}
	vector_each(entry, &feeds->by_token.entries) {
		struct feed *feed = entry->pointer;

		if (feed->ledger && !feed->is_in_force && !feed->enablers)
			let_go(feed);
	}
}

static void count_sites(struct feeds *feeds, const struct feed *feed)
{
	struct rule_outcome *outcome;

	if (!feed->is_in_force || !feed->slot_count)
		return;
	outcome = catalog_outcome(&feeds->agent->catalog, feed->token);
	outcome->has_matched = true;
	if (outcome->sites_taken < feed->slot_count)
		outcome->sites_taken = feed->slot_count;
}

static void take_rules(struct feeds *feeds)
{
	struct ledger *ledger = feeds->agent->ledger;

	vector_each(entry, &feeds->by_token.entries)
		((struct feed *)entry->pointer)->is_in_force = false;
	vector_each(rule, &ledger->rules.rules) {
		struct feed *feed =
			rule->place.kind == PLACE_TRACEPOINT ? feed_of(feeds, rule->token) : NULL;

		if (!feed)
			continue;
		if (!feed->ledger)
			upstream_compile(rule, &feed->compiled);
		ledger_release(feed->ledger);
		feed->ledger = ledger_hold(ledger);
		feed->rule = rule;
		feed->is_in_force = true;
		count_sites(feeds, feed);
	}
}

void feeds_follow_rules(struct feeds *feeds)
{
	feeds_drain(feeds);
	take_rules(feeds);
}

static void adopt_slots(struct feeds *feeds)
{
	for (size_t slot = feeds->by_slot.count; slot < slots_count(&feeds->slots); slot++) {
		struct feed *feed = feed_of(feeds, slot_token(&feeds->slots, slot));

		vector_push(&feeds->by_slot, (struct feed_slot){ .feed = feed });
		feed->slot_count++;
		count_sites(feeds, feed);
	}
}

int feeds_open(struct feeds *feeds, struct agent *agent, const char *directory, struct error *error)
{
	int err;

	*feeds = (struct feeds){ .agent = agent };
	err = slots_open(&feeds->slots, directory, error);
	if (err)
		return err;
	take_rules(feeds);
	adopt_slots(feeds);
	feeds_drain(feeds);
	if (feeds->slots.is_unshared && slots_forget(&feeds->slots)) {
		vector_each(state, &feeds->by_slot)
			state->feed->slot_count = 0;
		vector_free(&feeds->by_slot);
	}
	return 0;
}

void feeds_close(struct feeds *feeds)
{
	feeds_drain(feeds);
	vector_each(entry, &feeds->by_token.entries) {
		let_go(entry->pointer);
		free(entry->pointer);
	}
	dictionary_free(&feeds->by_token);
	dictionary_free(&feeds->judged);
	vector_free(&feeds->by_slot);
	slots_close(&feeds->slots);
}

void feed_remark(struct feeds *feeds, const struct feed *feed, bool is_skip, const char *event,
		 char *text)
{
	struct rule_outcome *outcome =
		feed->is_in_force ? catalog_outcome(&feeds->agent->catalog, feed->token) : NULL;
	struct snapshot_remark like = { .subject = event, .text = text };

	if (outcome &&
	    !snapshot_has_remark(is_skip ? &outcome->remarks.skipped : &outcome->remarks.notes,
				 &like)) {
		outcome->has_matched = true;
		(is_skip ? snapshot_skip : snapshot_note)(&outcome->remarks, event, text);
	}
	free(text);
}

int64_t feeds_slot(struct feeds *feeds, const struct program *program, uint64_t token,
		   const char *event)
{
	const struct dictionary_entry *entry =
		dictionary_find(&feeds->by_token, &token, sizeof(token));
	const struct feed *feed = entry ? entry->pointer : NULL;
	struct names names;
	int64_t slot;

	split(event, &names);
	if (!feed || !feed->ledger ||
	    !rule_wants_event(feed->rule, &feed->rule->place, names.provider, names.name))
		return -ENOENT;
	if (feed->compiled.obstacle) {
		feed_remark(feeds, feed, true, event,
			    xasprintf("in %s: %s is beyond LTTng-UST; " LTTNG_ADVICE, program->path,
				      feed->compiled.obstacle));
		return -ENOSYS;
	}
	slot = slots_find(&feeds->slots, token, event);
	if (slot < 0) {
		feed_remark(feeds, feed, true, event,
			    xasprintf("in %s: %s", program->path,
				      slot == -E2BIG
				      ? "the agent has used all its " SPELL(SLOTS_MAX) " slots for LTTng-UST; restart it"
				      : strerror((int)-slot)));
		return slot;
	}
	adopt_slots(feeds);
	add_to_map(feed, event, 0);
	return slot;
}
