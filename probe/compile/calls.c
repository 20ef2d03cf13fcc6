#include "probe/compile/calls.h"

#include "util/text.h"

/* Every function that a span may pass through pays for it on each call of its own. */
#define MAX_FUNCTIONS 64

struct walk {
	struct search *search;
	const struct call_span *span;
	/* The span's own function comes first. */
	uint64_t functions[MAX_FUNCTIONS];
	size_t function_count;
	const char *lost; /* where the first tail call that is not followed goes */
};

static void add_site(struct walk *walk, size_t function, uint64_t address, enum point_kind kind,
		     enum abi_action action)
{
	const struct call_span *span = walk->span;
	struct site *site = vector_push(&walk->search->sites, span->exits[0]);

	site->address = address;
	site->kind = kind;
	site->group = walk->functions[function];
	site->is_auxiliary = function > 0;
	if (action != (span->opening == ABI_ACTION_TIME ? ABI_ACTION_TIME : ABI_ACTION_END))
		site->binding = (struct abi_binding){ 0 };
	site->binding.action = (uint16_t)action;
	site->binding.span = span->number;
}

/* Gives NULL, or where the tail call goes if the span cannot go along. */
static const char *follow(struct walk *walk, const struct function_exit *exit)
{
	if (exit->kind == EXIT_INDIRECT_TAIL_CALL)
		return "through a pointer";
	if (!exit->target)
		return search_format(walk->search, "to %s", exit->symbol ?: "an ifunc");
	for (size_t i = 0; i < walk->function_count; i++)
		if (walk->functions[i] == exit->target)
			return NULL;
	if (walk->function_count == MAX_FUNCTIONS)
		return "in a chain of more than " SPELL(MAX_FUNCTIONS) " functions";
	walk->functions[walk->function_count++] = exit->target;
	return NULL;
}

static void add_exit(struct walk *walk, size_t function, const struct function_exit *exit)
{
	enum abi_action action = ABI_ACTION_END;

	if (exit->kind != EXIT_RETURN && walk->span->follows_tail_calls) {
		const char *lost = follow(walk, exit);

		if (lost) {
			walk->lost = walk->lost ?: lost;
			return;
		}
		action = exit->target == walk->functions[0] ? ABI_ACTION_HAND_BACK
							    : ABI_ACTION_HAND_OVER;
	}
	add_site(walk, function, exit->address, POINT_EXIT, action);
}

static void add_target(struct walk *walk, size_t function)
{
	function_exits_t exits = { 0 };

	if (find_function_exits(walk->search->module, walk->functions[function], &exits))
		walk->lost = walk->lost ?: "to code whose exits are not known";
	else
		add_site(walk, function, walk->functions[function], POINT_ENTRY,
			 ABI_ACTION_TAKE_OVER);
	vector_each(exit, &exits)
		add_exit(walk, function, exit);
	vector_free(&exits);
}

void call_span_add(struct search *search, const struct call_span *span)
{
	const struct site *first = &span->exits[0];
	struct walk walk = { search, span, { first->group }, .function_count = 1 };

	add_site(&walk, 0, first->group, POINT_ENTRY, span->opening);
	for (size_t i = 0; i < span->exit_count; i++)
		if (span->exits[i].address)
			add_exit(&walk, 0, &span->exits[i].exit);
	for (size_t function = 1; function < walk.function_count; function++)
		add_target(&walk, function);
	if (walk.lost)
		search_note(
			search, first->rule, first->name,
			search_format(
				search,
				"a tail call %s cannot be followed, so calls that end in it are unfinished",
				walk.lost));
}

void call_spans_settle(struct search *search)
{
	const char *refusal = NULL;

	/* A span's auxiliary sites follow its own. */
	vector_each(site, &search->sites) {
		if (!site->is_auxiliary)
			refusal = site->refusal;
		else if (site->binding.action != ABI_ACTION_WATCH_SYSCALL && !site->refusal)
			site->refusal = refusal;
	}
}
