#include "runtime/markers/targets.h"

#include <errno.h>
#include <sched.h>
#include <string.h>

#include "abi/event.h"
#include "runtime/grace.h"
#include "runtime/heap.h"
#include "runtime/hit/evaluate.h"
#include "runtime/hit/memo.h"

#define NO_ARGUMENT UINT32_MAX
#define BY_ARGUMENTS (-1)
#define BUCKETS 65536

struct target {
	struct target *next;
	uint32_t active_matches;
	uint32_t unfiltered_matches; /* of the active ones */
	struct match *sharers;
	int64_t slot; /* or BY_ARGUMENTS */
	const struct counter *counter;
	int64_t indexes[TALLY_ABI_MAX_DIMENSIONS];
	uint32_t arguments[TALLY_ABI_MAX_DIMENSIONS]; /* NO_ARGUMENT in a dimension of tokens */
	struct shortcut shortcut;		      /* if the slot is fixed */

	struct tracepoint *tracepoint;
	struct target *next_in_bucket;
	uint32_t matches;
	uint64_t token;
	size_t keys_size;
	char keys[]; /* each dimension's, with its NUL */
};

struct match {
	struct match *next;
	struct match *next_sharer; /* of its target */
	struct target *target;
	const struct enabler *enabler;
	bool is_active, is_unfiltered;
};

static struct target *buckets[BUCKETS];
static char scratch[TALLY_ABI_MAX_DIMENSIONS * TALLY_ABI_TEXT_SIZE];

static bool read_argument(const struct abi_operand *operand, const struct registers *registers,
			  int64_t *value)
{
	uint64_t bits = (uint64_t)operand->offset;

	if (operand->kind == ABI_OPERAND_REGISTER && operand->base < ARCH_REGISTER_COUNT)
		bits = registers->value[operand->base];
	else if (operand->kind != ABI_OPERAND_CONSTANT)
		return false;
	*value = abi_operand_extend(operand, bits);
	return true;
}

static bool read_index(const struct abi_operand *operand, const struct registers *registers,
		       int64_t *index)
{
	if (!read_argument(operand, registers, index))
		return false;
	if (!(operand->flags & ABI_OPERAND_SIGNED))
		*index = plain_index((uint64_t)*index);
	return true;
}

static int64_t slot_by_arguments(const struct target *target, const struct abi_operand *arguments,
				 uint32_t argument_count, const struct registers *registers)
{
	int64_t indexes[TALLY_ABI_MAX_DIMENSIONS];

	for (uint32_t at = 0; at < target->counter->plain.config.dimension_count; at++) {
		uint32_t argument = target->arguments[at];

		indexes[at] = target->indexes[at];
		if (argument != NO_ARGUMENT &&
		    (argument >= argument_count ||
		     !read_index(&arguments[argument], registers, &indexes[at])))
			return -ERANGE;
	}
	return plain_slot(&target->counter->plain, indexes);
}

static bool any_filter_accepts(const struct enabler *enabler, uint32_t field_count, struct hit *hit)
{
	uint64_t verdict;

	/* Pairs with the release in enabler_filter(). */
	for (const struct filter *filter = __atomic_load_n(&enabler->filters, __ATOMIC_ACQUIRE);
	     filter; filter = filter->next)
		if (filter->argument_count <= field_count &&
		    evaluate(filter->code, 0, hit, &verdict) && verdict)
			return true;
	return false;
}

static __attribute__((noinline)) bool passes_filters(const struct target *target,
						     const struct abi_operand *arguments,
						     uint32_t argument_count,
						     const struct registers *registers)
{
	struct registers fields = { 0 };
	struct hit hit;
	uint32_t count = 0;

	hit_init(&hit, &fields);
	while (count < argument_count &&
	       read_argument(&arguments[count], registers, (int64_t *)&fields.value[count]))
		count++;
	/* Pairs with the release in adopt_match(). */
	for (const struct match *match = __atomic_load_n(&target->sharers, __ATOMIC_ACQUIRE); match;
	     match = match->next_sharer)
		if (__atomic_load_n(&match->is_active, __ATOMIC_RELAXED) &&
		    any_filter_accepts(match->enabler, count, &hit))
			return true;
	return false;
}

static const struct target *next_target(struct target *const *link)
{
	/* Pairs with the releases in publish_target() and targets_unlink(). */
	return __atomic_load_n(link, __ATOMIC_ACQUIRE);
}

void targets_hit(const struct tracepoint *tracepoint, const struct abi_operand *arguments,
		 uint32_t argument_count, const struct registers *registers)
{
	unsigned int phase = grace_enter();

	for (const struct target *target = next_target(&tracepoint->targets); target;
	     target = next_target(&target->next)) {
		int64_t slot = target->slot;

		if (!__atomic_load_n(&target->active_matches, __ATOMIC_RELAXED))
			continue;
		/* Pairs with the release in update_match(). */
		if (!__atomic_load_n(&target->unfiltered_matches, __ATOMIC_ACQUIRE) &&
		    !passes_filters(target, arguments, argument_count, registers))
			continue;
		if (slot == BY_ARGUMENTS)
			slot = slot_by_arguments(target, arguments, argument_count, registers);
		if (slot >= 0)
			plain_add(&target->counter->plain, (uint32_t)sched_getcpu(), (uint64_t)slot,
				  1);
	}
	grace_leave(phase);
}

/* Describes the target that the enabler asks for, all but its indexes. */
static struct target *draft_target(const struct enabler *enabler, struct tracepoint *tracepoint)
{
	const struct tally_abi_event *event = &enabler->event;
	struct target draft = { .counter = enabler_counter(enabler), .tracepoint = tracepoint };
	struct target *target;

	draft.token = draft.counter->flags & TALLY_ABI_COALESCE_HITS ? 0 : event->user_token;
	for (uint32_t at = 0; at < event->dimension_count; at++) {
		int length;

		draft.arguments[at] = NO_ARGUMENT;
		if (event->dimensions[at].key_type == TALLY_ABI_KEY_INTEGER) {
			draft.arguments[at] = abi_event_argument(event, at);
			draft.slot = BY_ARGUMENTS;
			continue;
		}
		length = abi_key_expand(&event->dimensions[at], tracepoint->provider,
					tracepoint->name, scratch + draft.keys_size,
					TALLY_ABI_TEXT_SIZE);
		if (length < 0)
			return NULL;
		draft.keys_size += (size_t)length + 1;
	}
	target = heap_alloc(sizeof(*target) + draft.keys_size);
	if (target) {
		*target = draft;
		memcpy(target->keys, scratch, draft.keys_size);
	}
	return target;
}

static struct target **bucket_of(const struct target *target)
{
	uint64_t hash = memo_mix(memo_mix((uintptr_t)target->tracepoint, 0), target->token);

	hash = memo_mix_bytes(hash, target->keys, target->keys_size);
	return &buckets[(hash >> 32) % BUCKETS];
}

static struct target *find_equal(const struct target *draft)
{
	for (struct target *target = *bucket_of(draft); target; target = target->next_in_bucket)
		if (target->tracepoint == draft->tracepoint && target->counter == draft->counter &&
		    target->token == draft->token && target->keys_size == draft->keys_size &&
		    memcmp(target->keys, draft->keys, draft->keys_size) == 0 &&
		    memcmp(target->arguments, draft->arguments, sizeof(draft->arguments)) == 0)
			return target;
	return NULL;
}

static void fix_slot(struct target *target)
{
	const struct plain_counter *plain = &target->counter->plain;

	target->slot = plain_slot(plain, target->indexes);
	target->shortcut = (struct shortcut){
		.shards = plain->shards,
		.offset = (uint64_t)target->slot * plain->cell_size,
		.limit = plain_quiet_limit(plain),
		.cpu_count = plain->cpu_count,
		.cell_size = (uint32_t)plain->cell_size,
	};
}

static void publish_target(struct target *target, const uint64_t *indexes)
{
	struct tracepoint *tracepoint = target->tracepoint;
	struct target **bucket = bucket_of(target);

	target->next_in_bucket = *bucket;
	*bucket = target;
	for (size_t at = 0; at < TALLY_ABI_MAX_DIMENSIONS; at++)
		target->indexes[at] = plain_index(indexes[at]);
	if (target->slot != BY_ARGUMENTS)
		fix_slot(target);
	target->next = tracepoint->targets;
	/* Pairs with the acquire in next_target(). */
	__atomic_store_n(&tracepoint->targets, target, __ATOMIC_RELEASE);
}

static bool is_excluded(const struct enabler *enabler, const struct tracepoint *tracepoint)
{
	for (const struct exclusion *exclusion = enabler->exclusions; exclusion;
	     exclusion = exclusion->next)
		if (abi_event_excludes(&enabler->event, &exclusion->list, tracepoint->full_name))
			return true;
	return false;
}

/* There is one if a hit does nothing, or always adds to one slot that is known beforehand. */
static void choose_shortcut(struct tracepoint *tracepoint)
{
	static const struct shortcut nothing;
	const struct shortcut *chosen = grace_covers_sequences() ? &nothing : NULL;

	for (const struct target *target = tracepoint->targets; target && chosen;
	     target = target->next)
		if (target->active_matches)
			chosen = chosen == &nothing && target->slot >= 0 &&
						 target->unfiltered_matches
					 ? &target->shortcut
					 : NULL;
	/* Its members before the pointer. Pairs with the load in the marker's stub. */
	__atomic_store_n(&tracepoint->shortcut, chosen, __ATOMIC_RELEASE);
}

static void update_match(const struct enabler *enabler, struct match *match)
{
	struct target *target = match->target;
	bool is_active = enabler->is_active && !is_excluded(enabler, target->tracepoint);
	bool is_unfiltered = is_active && !enabler->filters;

	/* Pairs with the acquire in targets_hit(), which must find the filter that it is to ask. */
	__atomic_store_n(&target->unfiltered_matches,
			 target->unfiltered_matches + is_unfiltered - match->is_unfiltered,
			 __ATOMIC_RELEASE);
	__atomic_store_n(&target->active_matches,
			 target->active_matches + is_active - match->is_active, __ATOMIC_RELAXED);
	__atomic_store_n(&match->is_active, is_active, __ATOMIC_RELAXED);
	match->is_unfiltered = is_unfiltered;
	choose_shortcut(target->tracepoint);
}

static void adopt_match(struct enabler *enabler, struct match *match)
{
	match->target->matches++;
	match->enabler = enabler;
	match->next_sharer = match->target->sharers;
	/* Pairs with the acquire in passes_filters(). */
	__atomic_store_n(&match->target->sharers, match, __ATOMIC_RELEASE);
	match->next = enabler->matches;
	enabler->matches = match;
	update_match(enabler, match);
}

/* A tracepoint that gets no key is left uncounted, and the command still succeeds. */
static void settle(struct enabler *enabler, struct match *match, int err, const uint64_t *indexes)
{
	if (!err) {
		publish_target(match->target, indexes);
		adopt_match(enabler, match);
		return;
	}
	/* The socket is out of step, or closed by a daemon whose map is full. */
	if (err != -ENOKEY)
		enabler->object.owner->gives_keys = false;
	heap_free(match->target);
	heap_free(match);
}

/* The matches of one enabler whose keys are to be asked for together. */
struct questions {
	size_t count;
	struct match *matches[ABI_MAX_KEYS_DUE];
	struct tally_abi_key keys[ABI_MAX_KEYS_DUE];
};

static void ask_together(struct enabler *enabler, struct questions *questions)
{
	struct controller *daemon = enabler->object.owner;

	/* Asking would send off the replies that are being gathered. */
	if (!questions->count)
		return;
	if (abi_link_send_keys(&daemon->link, questions->keys, questions->count) != 0)
		daemon->gives_keys = false;
	for (size_t i = 0; i < questions->count; i++) {
		uint64_t indexes[TALLY_ABI_MAX_DIMENSIONS] = { 0 };
		int err =
			daemon->gives_keys ? abi_link_take_index(&daemon->link, indexes) : -ENOKEY;

		settle(enabler, questions->matches[i], err, indexes);
	}
	questions->count = 0;
}

/* Each dimension's question needs the answers before it, so only a sole one can wait for others. */
static void ask(struct enabler *enabler, struct match *match, struct questions *questions)
{
	const struct controller *daemon = enabler->object.owner;
	const struct target *target = match->target;
	uint64_t indexes[TALLY_ABI_MAX_DIMENSIONS] = { 0 };
	struct tally_abi_key key = { enabler_session(enabler)->object.handle,
				     target->counter->object.handle,
				     .user_token = enabler->event.user_token,
				     .text = target->keys };
	struct abi_match all = { key.session, key.counter, &enabler->event,
				 target->tracepoint->provider, target->tracepoint->name };

	if (!daemon->gives_keys) {
		settle(enabler, match, -ENOKEY, indexes);
	} else if (enabler->event.dimension_count > 1 || target->slot == BY_ARGUMENTS) {
		settle(enabler, match, abi_link_ask_indexes(&daemon->link, &all, scratch, indexes),
		       indexes);
	} else {
		questions->keys[questions->count] = key;
		questions->matches[questions->count++] = match;
	}
}

static int try_tracepoint(struct enabler *enabler, struct tracepoint *tracepoint,
			  struct questions *questions)
{
	struct target *draft, *equal;
	struct match *match;

	if (!abi_event_matches(&enabler->event, tracepoint->full_name,
			       TALLY_ABI_DEFAULT_LOGLEVEL) ||
	    is_excluded(enabler, tracepoint) || !(draft = draft_target(enabler, tracepoint)))
		return 0;
	equal = find_equal(draft);
	match = heap_alloc(sizeof(*match));
	if (equal || !match)
		heap_free(draft);
	if (!match)
		return -ENOMEM;
	match->target = equal ?: draft;
	if (equal)
		adopt_match(enabler, match);
	else
		ask(enabler, match, questions);
	return 0;
}

static int match_new(struct enabler *enabler)
{
	struct tracepoint *tracepoint =
		enabler->last_tried ? enabler->last_tried->next : tracepoints;
	struct questions questions;
	int err = 0;

	questions.count = 0;
	for (; tracepoint && !(err = try_tracepoint(enabler, tracepoint, &questions));
	     tracepoint = tracepoint->next) {
		enabler->last_tried = tracepoint;
		if (questions.count == ABI_MAX_KEYS_DUE)
			ask_together(enabler, &questions);
	}
	ask_together(enabler, &questions);
	return err;
}

int targets_refresh(struct enabler *enabler)
{
	for (struct match *match = enabler->matches; match; match = match->next)
		update_match(enabler, match);
	return enabler->is_active ? match_new(enabler) : 0;
}

int targets_match_new(void)
{
	for (const struct session *session = sessions; session; session = session->next) {
		for_each_enabler(enabler, session) {
			int err = enabler->is_active ? match_new(enabler) : 0;

			if (err)
				return err;
		}
	}
	return 0;
}

void targets_unlink(const struct enabler *enabler)
{
	for (const struct match *match = enabler->matches; match; match = match->next) {
		struct target **link = &match->target->tracepoint->targets;

		while (*link && *link != match->target)
			link = &(*link)->next;
		/* Pairs with the acquire in next_target(). */
		if (*link)
			__atomic_store_n(link, match->target->next, __ATOMIC_RELEASE);
		link = bucket_of(match->target);
		while (*link && *link != match->target)
			link = &(*link)->next_in_bucket;
		if (*link)
			*link = match->target->next_in_bucket;
	}
}

void targets_free(struct enabler *enabler)
{
	while (enabler->matches) {
		struct match *match = enabler->matches;

		enabler->matches = match->next;
		if (--match->target->matches == 0)
			heap_free(match->target);
		heap_free(match);
	}
}
