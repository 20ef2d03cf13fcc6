#include "probe/rule/clauses.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "util/text.h"

/* Leaves room for a number that tells equal names apart. */
#define MAX_MADE_NAME_LENGTH 64

char *name_from_text(const struct scanner *scanner, struct span span, const char *fallback)
{
	char name[MAX_MADE_NAME_LENGTH + 2] = "";
	size_t length = 0;
	bool gap = false;

	for (uint32_t at = span.start; at < span.end && length < MAX_MADE_NAME_LENGTH; at++) {
		char c = scanner->text[at];

		if (!is_identifier_char(c) || c == '_') {
			gap = length > 0;
			continue;
		}
		if (gap)
			name[length++] = '_';
		name[length++] = c;
		gap = false;
	}
	if (isalpha((unsigned char)*name))
		return xstrdup(name);
	return xasprintf("%s%s%s", fallback, length ? "_" : "", name);
}

static int parse_except(struct scanner *scanner, struct rule *rule)
{
	int err;

	do {
		scanner_skip_blanks(scanner);
		err = pattern_parse(scanner, vector_push(&rule->exclusions, (struct pattern){ 0 }));
		scanner_skip_blanks(scanner);
	} while (!err && scanner_take(scanner, ","));
	return err;
}

static int parse_expression(struct scanner *scanner, struct expression **expression)
{
	*expression = expression_parse(scanner);
	return *expression ? 0 : -EINVAL;
}

static int parse_if(struct scanner *scanner, struct rule *rule)
{
	return parse_expression(scanner, &rule->filter);
}

static void add_token(struct rule *rule, enum tally_abi_token_type type, const char *text)
{
	rule->key.tokens[rule->key.token_count++] =
		(struct tally_abi_token){ .type = type, .text = text ? xstrdup(text) : NULL };
}

/* Text up to a placeholder or the closing quote. A brace or a quote in it takes a backslash. */
static void take_template_text(struct scanner *scanner, struct rule *rule)
{
	char text[RULE_MAX_TEMPLATE_LENGTH + 2];
	size_t length = 0;

	while (!strchr("{\"", *scanner_rest(scanner)) && length < sizeof(text) - 1) {
		if (scanner_rest(scanner)[1])
			scanner_take(scanner, "\\");
		text[length++] = scanner->text[scanner->at++];
	}
	text[length] = '\0';
	add_token(rule, TALLY_ABI_TOKEN_STRING, text);
}

static int take_token(struct scanner *scanner, struct rule *rule)
{
	const char *rest = scanner_rest(scanner);
	uint32_t length = (uint32_t)strcspn(rest, "}\"");

	if (scanner_take(scanner, "{event_name}"))
		add_token(rule, TALLY_ABI_TOKEN_EVENT_NAME, NULL);
	else if (scanner_take(scanner, "{provider_name}"))
		add_token(rule, TALLY_ABI_TOKEN_PROVIDER_NAME, NULL);
	else if (*rest != '{')
		take_template_text(scanner, rule);
	else
		return scanner_fail(
			scanner,
			(struct span){ scanner->at, scanner->at + length + (rest[length] == '}') },
			"expected {provider_name} or {event_name}; a plain brace is written \\{");
	return 0;
}

static int parse_key(struct scanner *scanner, struct rule *rule)
{
	struct span quote = scanner_peek(scanner);
	int err = 0;

	if (!scanner_take(scanner, "\""))
		return scanner_fail(scanner, quote, "expected a template in double quotes");
	while (!err && !scanner_take(scanner, "\"")) {
		if (!*scanner_rest(scanner))
			return scanner_fail(scanner, quote, "this quote is never closed");
		if (rule->key.token_count == TALLY_ABI_MAX_TOKENS)
			return scanner_fail(scanner, scanner_since(scanner, scanner->at),
					    "a template has at most %d parts",
					    TALLY_ABI_MAX_TOKENS);
		err = take_token(scanner, rule);
		if (!err && scanner->at - quote.end > RULE_MAX_TEMPLATE_LENGTH)
			return scanner_fail(scanner, scanner_since(scanner, quote.start),
					    "a template has at most %d bytes",
					    RULE_MAX_TEMPLATE_LENGTH);
	}
	if (!err && !rule->key.token_count)
		return scanner_fail(scanner, scanner_since(scanner, quote.start),
				    "the template is empty");
	return err;
}

/* Prometheus keeps `le` for the buckets of histograms. */
static bool label_is_taken(const struct rule *rule, const char *name)
{
	vector_each(label, &rule->labels)
		if (label->name && strcmp(label->name, name) == 0)
			return true;
	return strcmp(name, "le") == 0;
}

static int parse_label_name(struct scanner *scanner, struct rule *rule, char **name)
{
	struct scanner ahead = *scanner;
	struct span span = scanner_take_identifier(&ahead);

	scanner_skip_blanks(&ahead);
	if (span.start == span.end || !scanner_take(&ahead, "=") || scanner_take(&ahead, "="))
		return 0;
	*scanner = ahead;
	if (span.end - span.start > RULE_MAX_NAME_LENGTH)
		return scanner_fail(scanner, span, "a label has at most %d characters",
				    RULE_MAX_NAME_LENGTH);

	char *text = scanner_copy(scanner, span);
	bool taken = label_is_taken(rule, text) || strncmp(text, "__", 2) == 0;

	*name = text;
	return taken ? scanner_fail(scanner, span, "this label is in use or reserved") : 0;
}

static void name_label(const struct scanner *scanner, struct rule *rule, struct rule_label *label)
{
	char *stem = name_from_text(scanner, label->value->span, "label");
	char *name = xstrdup(stem);

	for (unsigned number = 2; label_is_taken(rule, name); number++) {
		free(name);
		name = xasprintf("%s_%u", stem, number);
	}
	label->name = name;
	free(stem);
}

static int parse_by(struct scanner *scanner, struct rule *rule)
{
	do {
		if (rule->labels.count == RULE_MAX_LABELS)
			return scanner_fail(scanner, scanner_peek(scanner),
					    "'by' takes at most %d expressions",
					    RULE_MAX_LABELS - 1);

		struct rule_label *label = vector_push(&rule->labels, (struct rule_label){ 0 });
		int err = parse_label_name(scanner, rule, &label->name);

		err = err ?: parse_expression(scanner, &label->value);
		if (err)
			return err;
		scanner_skip_blanks(scanner);
	} while (scanner_take(scanner, ","));
	vector_each(label, &rule->labels)
		if (!label->name)
			name_label(scanner, rule, label);
	return 0;
}

static int parse_sum(struct scanner *scanner, struct rule *rule)
{
	rule->action = RULE_SUM;
	return parse_expression(scanner, &rule->amount);
}

static int parse_hist(struct scanner *scanner, struct rule *rule)
{
	rule->action = RULE_HIST;
	return parse_expression(scanner, &rule->amount);
}

static int parse_time(struct scanner *scanner, struct rule *rule)
{
	if (scanner_take_word(scanner, "to")) {
		rule->action = RULE_TIME_TO;
		return place_parse_end(scanner, &rule->place, &rule->end);
	}
	rule->action = RULE_TIME;
	if (rule->place.kind != PLACE_ENTRY)
		return scanner_fail(
			scanner, rule->action_span,
			"'time' alone needs a function; from any other place, write 'time to PLACE'");
	return 0;
}

/* A rule has at most one clause of each group, except of the first. */
enum clause_group {
	REPEATABLE,
	FILTER,
	KEY,
	LABELS,
	ACTION,
	CLAUSE_GROUPS
};

static const struct clause {
	const char *keyword;
	enum clause_group group;
	int (*parse)(struct scanner *scanner, struct rule *rule);
} clauses[] = {
	{ "except", REPEATABLE, parse_except },
	{ "if", FILTER, parse_if },
	{ "key", KEY, parse_key },
	{ "by", LABELS, parse_by },
	{ "sum", ACTION, parse_sum },
	{ "hist", ACTION, parse_hist },
	{ "time", ACTION, parse_time },
};

static const char *const repeat_messages[CLAUSE_GROUPS] = {
	[FILTER] = "a rule has one 'if'; join conditions with &&",
	[KEY] = "a rule has one 'key'",
	[LABELS] = "a rule has one 'by'; separate its expressions with commas",
	[ACTION] = "a rule has only one of 'sum', 'hist' and 'time'",
};

static int reject_word(struct scanner *scanner, const struct rule *rule, struct span span)
{
	char *word = scanner_copy(scanner, span);
	struct near_names near = { .wanted = word };
	struct scanner after_place = { .text = scanner->text, .at = rule->place.span.end };

	for (size_t i = 0; i < ARRAY_SIZE(clauses); i++)
		near_names_offer(&near, clauses[i].keyword);

	char *hint = near_names_hint(&near);
	bool may_be_place = !*hint && scanner_skip_blanks(&after_place) == span.start;
	int err = scanner_fail(scanner, span, "expected except, if, key, by, sum, hist or time%s",
			       may_be_place ? "; a place with blanks in it needs double quotes"
					    : hint);

	free(hint);
	free(word);
	return err;
}

static int parse_clause(struct scanner *scanner, struct rule *rule, bool seen[CLAUSE_GROUPS])
{
	struct span word = scanner_peek(scanner);

	for (const struct clause *clause = clauses; clause < clauses + ARRAY_SIZE(clauses);
	     clause++) {
		if (!scanner_take_word(scanner, clause->keyword))
			continue;
		if (seen[clause->group])
			return scanner_fail(scanner, word, "%s", repeat_messages[clause->group]);
		seen[clause->group] = clause->group != REPEATABLE;
		if (clause->group == ACTION)
			rule->action_span = word;
		return clause->parse(scanner, rule);
	}
	return reject_word(scanner, rule, word);
}

int clauses_parse(struct scanner *scanner, struct rule *rule)
{
	bool seen[CLAUSE_GROUPS] = { 0 };

	vector_push(&rule->labels, (struct rule_label){ .name = xstrdup("event") });
	rule->key.key_type = TALLY_ABI_KEY_TOKENS;
	while (scanner->text[scanner_skip_blanks(scanner)]) {
		int err = parse_clause(scanner, rule, seen);

		if (err)
			return err;
	}
	if (seen[KEY])
		return 0;
	if (place_is_event(&rule->place)) {
		add_token(rule, TALLY_ABI_TOKEN_PROVIDER_NAME, NULL);
		add_token(rule, TALLY_ABI_TOKEN_STRING, ":");
	}
	add_token(rule, TALLY_ABI_TOKEN_EVENT_NAME, NULL);
	return 0;
}
