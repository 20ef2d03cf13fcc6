#include "runtime/hit/spans.h"

#include <errno.h>

#include "runtime/hit/clock.h"
#include "runtime/hit/hits.h"
#include "runtime/hit/keys.h"
#include "runtime/process/identity.h"

#define CACHE_LINE 64
#define MAX_OUTER_SPANS UINT16_MAX

enum span_state {
	SPAN_CLOSED,
	SPAN_OPEN,
	SPAN_HANDED_OVER, /* between a tail call and its target's entry */
	SPAN_HANDED_BACK, /* likewise, where that entry begins the next span */
};

/* Only the thread that has the stack, or the thread pointer, touches one. */
struct span {
	uint64_t start;
	uint64_t witness; /* the return address or the thread's id, which its end must have too */
	struct destination destination;
	uint32_t pid; /* whose count of unfinished spans it is in */
	/* Earlier calls that led to this one by tail calls. Each has a record, and ends with it. */
	uint16_t outer_count;
	uint8_t state;
	bool is_counted_at_end;
};

/* For those that are counted at their end. */
struct span_with_registers {
	struct registers at_entry;
	struct span span; /* last, where it is in any record */
};

struct span_key {
	uint64_t words[2];
	uint64_t witness;
};

/* Records are apart so that threads share no cache line. */
static struct memo spans = { .alignment = CACHE_LINE };

static inline struct span_key span_key(const struct site *site, const struct registers *registers)
{
	if (site->binding->span == ABI_THREAD_SPAN)
		return (struct span_key){
			{ site->span_owner, (uintptr_t)__builtin_thread_pointer() }, identity_tid()
		};
	return (struct span_key){ { site->span_owner, registers->value[ARCH_STACK_POINTER] },
				  arch_return_address(registers->value) };
}

static inline struct span *find_span(const struct span_key *key)
{
	return memo_find(&spans, key->words, 2, sizeof(struct span));
}

static struct registers *registers_of(struct span *span)
{
	return (struct registers *)((char *)span - offsetof(struct span_with_registers, span));
}

static __attribute__((noinline)) struct span *add_span(const struct span_key *key,
						       bool is_counted_at_end)
{
	static const struct span_with_registers blank;
	size_t size = is_counted_at_end ? sizeof(blank) : sizeof(blank.span);
	char *record = memo_add(&spans, key->words, 2, &blank, size);

	return record ? (struct span *)(record + size) - 1 : NULL;
}

/* A span that finds no room, or that this one replaces, stays unfinished. */
static inline struct span *open_span(const struct site *site, const struct registers *registers,
				     const struct destination *destination, bool is_counted_at_end)
{
	struct span_key key = span_key(site, registers);
	struct span *span = find_span(&key);

	tally_add(destination->unfinished, 1);
	if (!span && !(span = add_span(&key, is_counted_at_end)))
		return NULL;
	if (span->state != SPAN_HANDED_BACK || span->witness != key.witness)
		span->outer_count = 0;
	span->witness = key.witness;
	span->destination = *destination;
	span->pid = identity_pid();
	span->is_counted_at_end = is_counted_at_end;
	span->state = SPAN_OPEN;
	span->start = clock_now();
	return span;
}

/* The span that this hit belongs to, if it is in that state. */
static inline struct span *current_span(const struct site *site, const struct registers *registers,
					enum span_state state)
{
	struct span_key key = span_key(site, registers);
	struct span *span = find_span(&key);

	if (span && span->state == state && span->witness == key.witness)
		return span;
	if (span)
		span->state = SPAN_CLOSED;
	return NULL;
}

/* For a call that begins no span. Whatever was left open here must not take its end. */
static void pass_over(const struct site *site, const struct registers *registers)
{
	struct span *span = current_span(site, registers, SPAN_HANDED_BACK);

	/* The call that led here is still in this record too. */
	if (span) {
		span->outer_count--;
		span->state = SPAN_OPEN;
	}
}

static void time_fixed(struct hook *hook, struct registers *registers)
{
	const struct site *site = (const struct site *)hook;

	if (site_is_active(site))
		open_span(site, registers, &site->fixed, false);
}

static void time_selected(struct hook *hook, struct registers *registers)
{
	const struct site *site = (const struct site *)hook;
	struct destination destination;
	struct hit hit;

	hit_init(&hit, registers);
	if (site_is_active(site) && hit_select(site, &hit, &destination))
		open_span(site, registers, &destination, false);
	else
		pass_over(site, registers);
}

static void begin(struct hook *hook, struct registers *registers)
{
	const struct site *site = (const struct site *)hook;
	struct span *span =
		site_is_active(site) ? open_span(site, registers, &site->fixed, true) : NULL;

	if (span)
		*registers_of(span) = *registers;
}

static void hand_over(struct hook *hook, struct registers *registers)
{
	struct span *span = current_span((const struct site *)hook, registers, SPAN_OPEN);

	if (span)
		span->state = SPAN_HANDED_OVER;
}

static void take_over(struct hook *hook, struct registers *registers)
{
	struct span *span = current_span((const struct site *)hook, registers, SPAN_HANDED_OVER);

	if (span)
		span->state = SPAN_OPEN;
}

static struct span_key outer_key(const struct site *site, const struct registers *registers,
				 uint16_t number)
{
	struct span_key key = span_key(site, registers);

	key.words[0] = memo_mix(key.words[0], number);
	return key;
}

/* The next call has the same stack pointer, so this one moves to a record of its own. */
static void hand_back(struct hook *hook, struct registers *registers)
{
	const struct site *site = (const struct site *)hook;
	struct span *span = current_span(site, registers, SPAN_OPEN), *outer;
	struct span_key key;

	if (!span || span->outer_count == MAX_OUTER_SPANS)
		return;
	key = outer_key(site, registers, span->outer_count);
	outer = find_span(&key);
	if (!outer && !(outer = add_span(&key, span->is_counted_at_end)))
		return;
	*outer = *span;
	if (span->is_counted_at_end)
		*registers_of(outer) = *registers_of(span);
	span->outer_count++;
	span->state = SPAN_HANDED_BACK;
}

static __attribute__((noinline)) void count_at_end(const struct site *site,
						   const struct registers *registers,
						   struct span *span, uint64_t elapsed_ns)
{
	struct hit hit;

	hit_init(&hit, registers);
	hit.at_entry = registers_of(span);
	hit.elapsed_ns = elapsed_ns;
	hit_count(site, &hit);
}

static inline __attribute__((always_inline)) void
finish(const struct site *site, const struct registers *registers, struct span *span, uint64_t now)
{
	uint64_t elapsed_ns = clock_ns_between(span->start, now);

	/* A call that forks returns twice, but began once. */
	if (span->pid == identity_pid())
		tally_add(span->destination.unfinished, -1);
	if (span->is_counted_at_end)
		count_at_end(site, registers, span, elapsed_ns);
	else
		tally_observe(span->destination.series.histogram, elapsed_ns);
}

static __attribute__((cold, noinline)) void finish_outer(const struct site *site,
							 const struct registers *registers,
							 uint16_t count, uint64_t now)
{
	while (count--) {
		struct span_key key = outer_key(site, registers, count);
		struct span *outer = find_span(&key);

		if (outer)
			finish(site, registers, outer, now);
	}
}

static void end(struct hook *hook, struct registers *registers)
{
	const struct site *site = (const struct site *)hook;
	/* A site that is off seldom has a span left to end. */
	uint64_t now = site_is_active(site) ? clock_now() : 0;
	struct span *span = current_span(site, registers, SPAN_OPEN);

	if (!span)
		return;
	now = now ?: clock_now();
	span->state = SPAN_CLOSED;
	finish(site, registers, span, now);
	if (span->outer_count)
		finish_outer(site, registers, span->outer_count, now);
}

static size_t count_labels(const struct tally_map *map)
{
	size_t count = 1;

	for (const char *at = tally_map_options(map)->labels; *at; at++)
		count += *at == ',';
	return count;
}

static void choose_hook(struct site *site)
{
	switch (site->binding->action) {
	case ABI_ACTION_TIME:
		site->hook.hit =
			site->filter.code || site->label_count ? time_selected : time_fixed;
		break;
	case ABI_ACTION_BEGIN:
		site->fixed.unfinished = key_pending(site, count_labels(site->maps->values));
		site->hook.hit = begin;
		break;
	case ABI_ACTION_HAND_OVER:
		site->hook.hit = hand_over;
		break;
	case ABI_ACTION_TAKE_OVER:
		site->hook.hit = take_over;
		break;
	case ABI_ACTION_HAND_BACK:
		site->hook.hit = hand_back;
		break;
	default:
		site->hook.hit = end;
	}
}

int spans_prepare(struct site *site)
{
	const struct abi_binding *binding = site->binding;
	bool is_per_thread = binding->span == ABI_THREAD_SPAN;

	if (memo_start(&spans) != 0)
		return -ENOMEM;
	clock_start();
	site->span_owner =
		memo_mix(memo_mix(memo_mix((uintptr_t)site->maps, binding->token), binding->span),
			 is_per_thread ? 0 : site->set->module->id);
	/* The end of a TIME span has a name of its own, which must not become a series. */
	if (!site->label_count && count_labels(site->maps->values) == 1 &&
	    (binding->action == ABI_ACTION_TIME ||
	     (binding->action == ABI_ACTION_END && !is_per_thread)))
		site->fixed = key_fixed(site);
	choose_hook(site);
	return 0;
}
