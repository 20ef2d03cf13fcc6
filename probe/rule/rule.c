#include "probe/rule/rule.h"

#include <errno.h>
#include <string.h>

#include "probe/rule/clauses.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Rules that are not in the set yet. */
typedef VECTOR(struct rule) drafts_t;

static void free_rule(struct rule *rule)
{
	free(rule->map);
	place_free(&rule->place);
	vector_each(exclusion, &rule->exclusions)
		pattern_free(exclusion);
	vector_free(&rule->exclusions);
	dictionary_free(&rule->imports);
	expression_free(rule->filter);
	for (uint32_t i = 0; i < rule->key.token_count; i++)
		free((char *)rule->key.tokens[i].text);
	vector_each(label, &rule->labels) {
		free(label->name);
		expression_free(label->value);
	}
	vector_free(&rule->labels);
	expression_free(rule->amount);
	place_free(&rule->end);
}

/* Takes `NAME=` if it comes next; otherwise leaves `name` as it is. */
static int parse_name(struct scanner *scanner, struct span *name)
{
	struct scanner ahead = *scanner;
	uint32_t start = scanner_skip_blanks(&ahead);

	while (is_identifier_char(*scanner_rest(&ahead)) || *scanner_rest(&ahead) == '-' ||
	       *scanner_rest(&ahead) == '.')
		ahead.at++;

	struct span span = scanner_since(&ahead, start);

	scanner_skip_blanks(&ahead);
	if (!scanner_take(&ahead, "=") || strncmp(scanner->text + start, "operator=", 9) == 0 ||
	    strncmp(scanner->text + start, "operator-=", 10) == 0)
		return 0;
	if (!is_identifier_char(scanner->text[start]))
		return scanner_fail(scanner, span, "a map's name starts with a letter, digit or _");
	if (span.end - span.start > RULE_MAX_NAME_LENGTH)
		return scanner_fail(scanner, span, "a map's name has at most %d characters",
				    RULE_MAX_NAME_LENGTH);
	*name = span;
	*scanner = ahead;
	return 0;
}

int rule_set_check_size(size_t rules, size_t bytes, struct error *error)
{
	if (rules > RULE_SET_MAX_RULES)
		return error_set(error, -E2BIG, "there can be at most %d rules",
				 RULE_SET_MAX_RULES);
	if (bytes > RULE_SET_MAX_BYTES)
		return error_set(
			error, -E2BIG,
			"all rules together have at most %d MiB, with the clauses of a list counted for each place",
			RULE_SET_MAX_BYTES >> 20);
	return 0;
}

/* In a list of places, a name holds until the next one and the clauses hold for all. */
static int parse_drafts(const struct rule_set *set, struct scanner *scanner, drafts_t *drafts,
			size_t *bytes)
{
	struct span name = { 0 };
	int err;

	do {
		struct rule *draft = vector_push(drafts, (struct rule){ 0 });

		err = parse_name(scanner, &name);
		err = err ?: place_parse(scanner, &draft->place);
		draft->name = name;
		*bytes += draft->place.span.end - draft->place.span.start;
		scanner_skip_blanks(scanner);
	} while (!err && scanner_take(scanner, ","));

	uint32_t clauses = scanner->at;

	*bytes += drafts->count * strlen(scanner_rest(scanner));
	err = err ?: rule_set_check_size(set->rules.count + drafts->count, *bytes, scanner->error);
	vector_each(draft, drafts) {
		scanner->at = draft->clauses = clauses;
		err = err ?: clauses_parse(scanner, draft);
	}
	return err;
}

static bool has_map(const struct rule_set *set, const char *name)
{
	return dictionary_find(&set->maps, name, strlen(name));
}

char *rule_default_name(const struct rule *rule)
{
	const struct place *place = &rule->place;
	const char *fallback = place->kind == PLACE_MARKER	 ? "markers"
			       : place->kind == PLACE_TRACEPOINT ? "tracepoints"
								 : "calls";
	struct span span = place->span;

	if (place_is_event(place))
		span.start = (place->provider.text ? &place->provider : &place->name)->span.start;
	else if (place->module.text && (!place->name.is_glob || *place->name.prefix))
		span.start = place->module.span.end;
	else if (place->module.text)
		span.start = place->module.span.start;
	return name_from_text(&(struct scanner){ .text = rule->text }, span, fallback);
}

char *rule_spell(const struct rule *rule, const char *name)
{
	const char *clauses = rule->text + rule->clauses;
	struct span place = rule->place.span;
	/* Without a space, these would read as C++ operators. */
	bool needs_space = strcmp(name, "operator") == 0 || strcmp(name, "operator-") == 0;

	return xasprintf("%s%s%.*s%s%s", name,
			 needs_space ? " = "
			 : *name     ? "="
				     : "",
			 (int)(place.end - place.start), rule->text + place.start,
			 *clauses ? " " : "", clauses);
}

static char *make_map_name(const struct rule_set *set, const struct rule *rule)
{
	char *stem = rule_default_name(rule);
	char *name = has_map(set, stem) ? xasprintf("%s_%zu", stem, set->rules.count + 1)
					: xstrdup(stem);

	for (size_t number = set->rules.count + 2; has_map(set, name); number++) {
		free(name);
		name = xasprintf("%s_%zu", stem, number);
	}
	free(stem);
	return name;
}

static bool same_labels(const struct rule *a, const struct rule *b)
{
	if (a->labels.count != b->labels.count)
		return false;
	for (size_t i = 0; i < a->labels.count; i++)
		if (strcmp(a->labels.items[i].name, b->labels.items[i].name) != 0)
			return false;
	return true;
}

static const char *map_kind(const struct rule *rule)
{
	if (!rule_is_histogram(rule))
		return "a counter";
	return rule->action == RULE_HIST ? "a histogram of values" : "a histogram of times";
}

static int check_shared_map(const struct scanner *scanner, const struct rule *draft,
			    const struct rule *leader)
{
	if (strcmp(map_kind(draft), map_kind(leader)) != 0)
		return scanner_fail(scanner, draft->name,
				    "an earlier rule made this map %s, and this one needs %s",
				    map_kind(leader), map_kind(draft));
	if (!same_labels(draft, leader))
		return scanner_fail(
			scanner, draft->name,
			"an earlier rule gave this map other labels; rules with one name need the same 'by LABEL=...'");
	return 0;
}

static int check_drafts(const struct rule_set *set, const struct scanner *scanner,
			const drafts_t *drafts)
{
	int err = 0;

	vector_each(draft, drafts) {
		const struct dictionary_entry *map =
			dictionary_find(&set->maps, scanner->text + draft->name.start,
					draft->name.end - draft->name.start);

		if (map && !err)
			err = check_shared_map(scanner, draft, &set->rules.items[map->number]);
	}
	return err;
}

static void add_draft(struct rule_set *set, const struct scanner *scanner, struct rule *rule)
{
	bool added;

	rule->text = scanner->text;
	rule->map = rule->name.end ? scanner_copy(scanner, rule->name) : make_map_name(set, rule);

	struct dictionary_entry *map =
		dictionary_add(&set->maps, rule->map, strlen(rule->map), &added);

	if (added)
		map->number = set->rules.count;
	rule->leader = map->number;
	rule->token = set->rules.count;
	vector_push(&set->rules, *rule);
}

/* A copy without what files and editors put around a line. */
static char *trim(const char *text)
{
	struct scanner scanner = { .text = text };

	scanner_take(&scanner, BYTE_ORDER_MARK);
	text += scanner_skip_blanks(&scanner);

	size_t length = strlen(text);

	while (length && is_blank(text[length - 1]))
		length--;
	return xstrndup(text, length);
}

/* The name is left out, or a rule could become too long by being given one. */
static bool is_too_long(const char *text, struct error *error)
{
	struct scanner scanner = { .text = text, .error = error };

	parse_name(&scanner, &(struct span){ 0 });
	scanner_skip_blanks(&scanner);
	return strnlen(scanner_rest(&scanner), RULE_MAX_LENGTH + 1) > RULE_MAX_LENGTH;
}

int rule_set_add(struct rule_set *set, const char *text, struct error *error)
{
	if (is_too_long(text, error))
		return error_set(error, -E2BIG, "a rule has at most %d bytes", RULE_MAX_LENGTH);

	char *trimmed = trim(text);
	struct scanner scanner = { .text = trimmed, .error = error };
	drafts_t drafts = { 0 };
	size_t bytes = set->bytes;
	int err = *trimmed ? parse_drafts(set, &scanner, &drafts, &bytes)
			   : error_set(error, -EINVAL, "a rule is empty");

	err = err ?: check_drafts(set, &scanner, &drafts);
	if (!err) {
		vector_push(&set->texts, trimmed);
		set->bytes = bytes;
	}
	vector_each(draft, &drafts)
		if (err)
			free_rule(draft);
		else
			add_draft(set, &scanner, draft);
	vector_free(&drafts);
	if (err)
		free(trimmed);
	return err;
}

char *rule_text_alone(const struct rule *rule)
{
	return rule_spell(rule, rule->name.end ? rule->map : "");
}

void rule_set_free(struct rule_set *set)
{
	vector_each(rule, &set->rules)
		free_rule(rule);
	vector_free(&set->rules);
	dictionary_free(&set->maps);
	vector_each(text, &set->texts)
		free(*text);
	vector_free(&set->texts);
	set->bytes = 0;
}

static bool matches_whole(const struct pattern *pattern, const char *provider, const char *name)
{
	char *event = xasprintf("%s:%s", provider, name);
	bool matches = pattern_matches(pattern, event);

	free(event);
	return matches;
}

bool rule_wants_event(const struct rule *rule, const struct place *place, const char *provider,
		      const char *name)
{
	bool wanted = place->provider.text ? pattern_matches(&place->provider, provider) &&
						     pattern_matches(&place->name, name)
					   : matches_whole(&place->name, provider, name);

	vector_each(exclusion, &rule->exclusions)
		wanted = wanted && !pattern_matches(exclusion, name) &&
			 !matches_whole(exclusion, provider, name);
	return wanted;
}
