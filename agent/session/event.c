#include "agent/session/event.h"

#include <string.h>

#include "agent/session/filter.h"
#include "agent/session/xml.h"
#include "probe/rule/loglevel.h"
#include "util/file.h"
#include "util/text.h"

static bool is_word(const char *text, const char *others)
{
	while (*text && (is_identifier_char(*text) || strchr(others, *text)))
		text++;
	return !*text;
}

bool event_is_pattern(const char *text)
{
	return *text && strlen(text) <= EVENT_NAME_MAX && is_word(text, ":*");
}

static bool take_level(const struct expression *node, struct event_rule *event)
{
	const struct expression *name = node->operands[0], *limit = node->operands[1];
	int level = -1;

	if ((node->kind != EXPRESSION_LESS_EQUAL && node->kind != EXPRESSION_EQUAL) ||
	    event->level_test || name->kind != EXPRESSION_NAME ||
	    strcmp(name->text, LOGLEVEL_NAME) != 0)
		return false;
	if (limit->kind == EXPRESSION_NAME)
		level = loglevel_from_name(limit->text);
	else if (limit->kind == EXPRESSION_NUMBER && limit->number < LOGLEVEL_COUNT)
		level = (int)limit->number;
	if (level < 0)
		return false;
	event->level_test = node->kind == EXPRESSION_EQUAL ? LEVEL_EXACTLY : LEVEL_AT_MOST;
	event->level = level;
	return true;
}

/* Of the terms that && joins, one may be the level. The others are added to `filter`. */
static const char *take_terms(struct arena *arena, const struct expression *node, bool is_alone,
			      struct event_rule *event, char **filter)
{
	const char *text, *refusal;

	if (node->kind == EXPRESSION_AND)
		return take_terms(arena, node->operands[0], false, event, filter)
			       ?: take_terms(arena, node->operands[1], false, event, filter);
	if (take_level(node, event))
		return NULL;
	refusal = filter_to_lttng(arena, node, &text);
	xappend(filter, node->kind == EXPRESSION_OR && !is_alone ? "%s(%s)" : "%s%s",
		*filter ? " && " : "", text);
	return refusal;
}

static const char *take_condition(struct arena *arena, const struct expression *node,
				  struct event_rule *event)
{
	char *filter = NULL;
	const char *refusal = take_terms(arena, node, true, event, &filter);

	event->filter = filter ? arena_string(arena, filter) : NULL;
	free(filter);
	return refusal;
}

static const char *take_tracepoint(struct arena *arena, const struct rule *rule,
				   struct event_rule *event)
{
	const struct place *place = &rule->place;
	bool is_spelt;

	event->name = place->provider.text
			      ? arena_format(arena, "%s:%s", place->provider.text, place->name.text)
			      : arena_string(arena, place->name.text);
	is_spelt = event_is_pattern(event->name);
	event->exclusions = arena_alloc(arena, (2 * rule->exclusions.count + 1) * sizeof(char *));
	/* One of ours matches the name alone too. */
	vector_each(exclusion, &rule->exclusions) {
		bool is_whole = strchr(exclusion->text, ':') || *exclusion->text == '*';

		is_spelt &= event_is_pattern(exclusion->text);
		if (is_whole || exclusion->is_glob)
			event->exclusions[event->exclusion_count++] =
				arena_string(arena, exclusion->text);
		if (!is_whole)
			event->exclusions[event->exclusion_count++] =
				arena_format(arena, "*:%s", exclusion->text);
	}
	if (!is_spelt)
		return "LTTng's patterns have only names and *, in 255 bytes";
	return rule->filter ? take_condition(arena, rule->filter, event) : NULL;
}

static const char *take_probe(const struct rule *rule, struct event_rule *event)
{
	const struct place *place = &rule->place;

	if ((place->kind != PLACE_ENTRY && place->kind != PLACE_MARKER) || place->source)
		return "LTTng probes only the entry of a function, or a marker";
	if (place->module.is_glob || place->provider.is_glob || place->name.is_glob ||
	    rule->exclusions.count)
		return "LTTng's probes have no globs or exclusions";
	if (!place->module.text || *place->module.text != '/')
		return "LTTng needs the file's full path, as in elf:/PATH:FUNC or sdt:/PATH:PROVIDER:NAME";
	if (!is_word(place->name.text, ".$"))
		return "LTTng needs a symbol's name, mangled";
	if (rule->filter || event->is_per_process)
		return "LTTng's probes have no 'if' or 'by'";
	event->path = place->module.text;
	event->provider = place->provider.text;
	event->symbol = place->name.text;
	return NULL;
}

static bool at_full_name(const struct tally_abi_token *token, const struct tally_abi_token *end)
{
	return end - token >= 3 && token[0].type == TALLY_ABI_TOKEN_PROVIDER_NAME &&
	       token[1].type == TALLY_ABI_TOKEN_STRING && strcmp(token[1].text, ":") == 0 &&
	       token[2].type == TALLY_ABI_TOKEN_EVENT_NAME;
}

/* A probe has just one key, which becomes its name. */
static const char *take_key(struct arena *arena, const struct rule *rule, struct event_rule *event)
{
	const struct tally_abi_token *token = rule->key.tokens,
				     *end = token + rule->key.token_count;
	const char *refusal = NULL;
	struct text_stream out;

	text_stream_open(&out);
	for (; token < end; token++) {
		if (token->type == TALLY_ABI_TOKEN_STRING) {
			for (const char *at = token->text; *at; at++)
				fprintf(out.file, !event->path && strchr("{}", *at) ? "%c%c" : "%c",
					*at, *at);
		} else if (!event->path && at_full_name(token, end)) {
			fputs(EVENT_DEFAULT_KEY, out.file);
			token += 2;
		} else if (token->type == TALLY_ABI_TOKEN_PROVIDER_NAME) {
			fputs(event->path ? event->provider ?: basename(event->path)
					  : "{provider_name}",
			      out.file);
		} else if (rule->place.name.is_glob) {
			refusal = "LTTng's keys have no event name without its provider";
		} else {
			fputs(rule->place.name.text, out.file);
		}
	}
	event->key = EVENT_DEFAULT_KEY;
	*(event->path ? &event->name : &event->key) = text_stream_close_into(&out, arena);
	return strlen(event->name) > EVENT_NAME_MAX
		? "its name is too long for LTTng, which takes " SPELL(EVENT_NAME_MAX) " bytes"
		: refusal;
}

static const char *take_labels(const struct rule *rule, struct event_rule *event)
{
	const struct rule_label *last = &rule->labels.items[rule->labels.count - 1];

	event->is_per_process = rule->labels.count == 2 && last->value->is_builtin &&
				strcmp(last->value->text, "pid") == 0 &&
				strcmp(last->name, "pid") == 0;
	return last->value && !event->is_per_process ? "LTTng has no 'by' but 'by $pid'" : NULL;
}

const char *event_from_rule(struct arena *arena, const struct rule *rule, struct event_rule *event)
{
	const char *refusal = rule->action == RULE_COUNT ? NULL : "LTTng can only add 1";

	*event = (struct event_rule){ 0 };
	refusal = refusal ?: take_labels(rule, event);
	refusal = refusal
			  ?: (rule->place.kind == PLACE_TRACEPOINT
				      ? take_tracepoint(arena, rule, event)
				      : take_probe(rule, event));
	refusal = refusal ?: take_key(arena, rule, event);
	if (refusal)
		return refusal;

	const char *texts[] = { event->name,	 event->key,	event->path,
				event->provider, event->symbol, event->filter };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (texts[i] && !xml_keeps(texts[i]))
			return "it has text that a session file would not keep as it is";
	return NULL;
}
