/* One version of a symbol often passes its calls on to another, which is no second call. */
#include <string.h>

#include "probe/search/query.h"

struct dictionary query_index_versions(const function_matches_t *matches)
{
	struct dictionary versions = { 0 };

	vector_each(match, matches) {
		const char *name = match->function.name;

		if (match->function.hidden_version)
			dictionary_add(&versions, name, strlen(name), NULL);
	}
	return versions;
}

static bool reaches_other_version(const function_matches_t *matches,
				  const struct function_match *caller,
				  const struct function_call *call)
{
	const struct function_match *callee = function_match_at(matches, call->target);

	return callee && callee != caller && !callee->refusal &&
	       strcmp(callee->function.name, caller->function.name) == 0;
}

/* Only where the count that follows is certain to come, and is just 1. */
static bool can_take_back(const struct query *query, const struct function_call *call)
{
	return query->search->may_take_back && rule_is_plain(query->rule) &&
	       query->place->kind == PLACE_ENTRY &&
	       !(call->is_imported && query->place->module.text);
}

static void take_back(struct query *query, struct site *entry, const struct function_call *call)
{
	entry->group = entry->group ?: entry->address;
	query_add_site(query, (struct site){
				      .address = call->address,
				      .kind = call->is_conditional ? POINT_EXIT : POINT_INSTRUCTION,
				      .name = entry->name,
				      .group = entry->group,
				      .is_auxiliary = true,
				      .takes_back = true,
			      });
}

void query_settle_version(struct query *query, const function_matches_t *matches,
			  const struct function_match *match)
{
	struct search *search = query->search;
	size_t entry = search->sites.count - 1;
	function_calls_t calls = { 0 };

	find_function_calls(search->module, match->function.address, &calls);
	vector_each(call, &calls) {
		if (!reaches_other_version(matches, match, call))
			continue;
		if (can_take_back(query, call))
			take_back(query, &search->sites.items[entry], call);
		else
			query_note(
				query, match->name.event,
				search_format(
					search,
					"its version %s calls another, so any call of that version counts twice; FUNC@VERSION picks one",
					match->function.version));
	}
	vector_free(&calls);
}
