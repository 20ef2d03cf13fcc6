#include "runtime/hit/hits.h"

#include <errno.h>

#include "runtime/grace.h"
#include "runtime/heap.h"
#include "runtime/hit/keys.h"
#include "runtime/hit/spans.h"
#include "runtime/troubles.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Histograms have no buckets below zero. */
static __attribute__((cold, noinline)) void observe_negative(const struct site *site,
							     union series series)
{
	tally_observe(series.histogram, 0);
	trouble(ABI_TROUBLE_NOTE, site->event.text, "negative values are counted as 0");
}

ALWAYS_INLINE void record(const struct site *site, union series series, uint64_t amount)
{
	if (!site->is_histogram)
		tally_add(series.counter, (int64_t)(amount * (uint64_t)site->weight));
	else if ((int64_t)amount < 0 && site->amount.type == ABI_VALUE_SIGNED)
		observe_negative(site, series);
	else
		tally_observe(series.histogram, amount);
}

ALWAYS_INLINE void make_key(const struct site *site, uint32_t label_count, struct hit *hit,
			    struct key *key)
{
	key->words[key->count++] = site->key_owner;
	for (uint32_t at = 0; at < label_count; at++) {
		uint64_t value;

		if (source_read(&site->labels[at], hit, &value))
			key_add(key, at, site->labels[at].type, value);
		else
			key->unreadable |= 1u << at;
	}
}

ALWAYS_INLINE const struct destination *recent_destination(const struct key *key)
{
	return key->unreadable ? NULL
			       : memo_find_recent(&known_keys, key->words, key->count,
						  sizeof(struct destination));
}

/* `amount` may be NULL. The stack that this takes follows the number of labels. */
ALWAYS_INLINE bool choose(const struct site *site, uint32_t label_count, struct hit *hit,
			  struct destination *destination, uint64_t *amount)
{
	uint64_t words[KEY_WORDS(label_count)], passes = true;
	bool is_readable = !site->filter.code || source_read(&site->filter, hit, &passes);
	struct key key = { .words = words };
	const struct destination *known = &site->fixed;

	if (is_readable && !passes)
		return false;
	if (is_readable && amount && site->amount.code)
		is_readable = source_read(&site->amount, hit, amount);
	if (label_count) {
		make_key(site, label_count, hit, &key);
		known = recent_destination(&key);
	}
	if (!is_readable) {
		key_count_unreadable(site, &key);
		return false;
	}
	*destination = known ? *known : key_resolve(site, &key);
	return true;
}

bool hit_select(const struct site *site, struct hit *hit, struct destination *destination)
{
	return choose(site, site->label_count, hit, destination, NULL);
}

ALWAYS_INLINE void count(const struct site *site, uint32_t label_count, struct hit *hit)
{
	struct destination destination;
	uint64_t amount = 1;

	if (choose(site, label_count, hit, &destination, &amount))
		record(site, destination.series, amount);
}

void hit_count(const struct site *site, struct hit *hit)
{
	count(site, site->label_count, hit);
}

/* With the number of labels known, the compiler fixes the frame and simplifies their loops. */
#define COUNTING_HOOK(name, label_count)                                                           \
	static __attribute__((noinline)) void name(struct hook *hook, struct registers *registers) \
	{                                                                                          \
		const struct site *site = (const struct site *)hook;                               \
		struct hit hit;                                                                    \
                                                                                                   \
		hit_init(&hit, registers);                                                         \
		if (site_is_active(site))                                                          \
			count(site, label_count, &hit);                                            \
	}

COUNTING_HOOK(count_unlabelled, 0)
COUNTING_HOOK(count_by_one, 1)
COUNTING_HOOK(count_by_two, 2)
COUNTING_HOOK(count_by_many, site->label_count)

/* The rest are for sites with no filter, whose amount and label, if any, are plain registers. */

ALWAYS_INLINE void record_plain(const struct site *site, union series series,
				const struct registers *registers)
{
	if (site_is_active(site))
		record(site, series,
		       site->amount.code ? source_register(&site->amount, registers) : 1);
}

static void count_fixed(struct hook *hook, struct registers *registers)
{
	const struct site *site = (const struct site *)hook;

	record_plain(site, site->fixed.series, registers);
}

/* If only the owner is in `words`, the label could not be read. */
static __attribute__((noinline)) void count_by_new_key(const struct site *site,
						       const struct registers *registers,
						       uint64_t *words, size_t count)
{
	const struct key key = { words, count, .unreadable = count == 1 };

	if (site_is_active(site))
		record_plain(site, key_resolve(site, &key).series, registers);
}

ALWAYS_INLINE void count_by(struct hook *hook, struct registers *registers,
			    enum abi_value_type type, uint64_t *words)
{
	const struct site *site = (const struct site *)hook;
	struct key key = { .words = words, .count = 1 };
	const struct destination *known;

	words[0] = site->key_owner;
	key_add(&key, 0, type, source_register(&site->labels[0], registers));
	known = recent_destination(&key);
	if (__builtin_expect(!!known, 1))
		record_plain(site, known->series, registers);
	else
		count_by_new_key(site, registers, words, key.count);
}

static void count_by_number(struct hook *hook, struct registers *registers)
{
	uint64_t words[2];

	count_by(hook, registers, ABI_VALUE_UNSIGNED, words);
}

static void count_by_string(struct hook *hook, struct registers *registers)
{
	uint64_t words[KEY_WORDS(1)];

	count_by(hook, registers, ABI_VALUE_STRING, words);
}

static struct hook counting_hook(const struct site *site)
{
	const struct source *label = &site->labels[0];
	bool is_plain =
		!site->filter.code && (!site->amount.code || site->amount.kind == SOURCE_REGISTER);

	if (!site->label_count)
		return (struct hook){ is_plain ? count_fixed : count_unlabelled };
	if (site->label_count > 1)
		return (struct hook){ site->label_count == 2 ? count_by_two : count_by_many };
	if (!is_plain || label->kind != SOURCE_REGISTER || label->type == ABI_VALUE_SYMBOL)
		return (struct hook){ count_by_one };
	return (struct hook){ label->type == ABI_VALUE_STRING ? count_by_string : count_by_number };
}

void hits_prepare_inline(struct site *site)
{
	site->fixed = key_fixed(site);
	site->hook.hit = count_fixed;
}

/* Sites whose raw values spell the same keys share an owner, even in a reloaded module. */
static uint64_t key_owner(const struct site *site)
{
	uint64_t hash = memo_mix((uintptr_t)site->maps, site->binding->action);

	hash = memo_mix_bytes(hash, site->event.text, site->event.length);
	for (uint32_t at = 0; at < site->label_count; at++)
		hash = memo_mix(hash, site->labels[at].type);
	return hash;
}

int hits_prepare(struct site *site)
{
	const struct abi_table *table = &site->set->table;
	const struct abi_binding *binding = site->binding;
	uintptr_t bias = site->set->module->bias;

	if (peek_start() != 0 || grace_start() != 0 || memo_start(&known_keys) != 0)
		return -ENOMEM;
	site->filter = source_from(table, &binding->filter, bias);
	site->amount = source_from(table, &binding->amount, bias);
	site->label_count = (uint8_t)binding->labels.count;
	site->labels = heap_alloc(site->label_count * sizeof(*site->labels));
	if (!site->labels)
		return -ENOMEM;
	for (uint32_t at = 0; at < site->label_count; at++)
		site->labels[at] =
			source_from(table, &table->labels[binding->labels.first + at], bias);
	site->key_owner = key_owner(site);
	if (binding->action != ABI_ACTION_COUNT)
		return spans_prepare(site);
	if (!site->label_count)
		site->fixed = key_fixed(site);
	site->hook = counting_hook(site);
	return 0;
}
