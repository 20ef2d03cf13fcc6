/*
 * Rules, parsed:
 *
 *   [NAME=]PLACE [except GLOB]... [if EXPR] [key "TEMPLATE"] [by [LABEL=]EXPR, ...]
 *           [sum EXPR | hist EXPR | time [to PLACE]]
 *
 * Every part keeps its span in the rule's text, so that a mistake found later can be shown too.
 */
#pragma once

#include <tally/abi.h>

#include "probe/rule/expression.h"
#include "probe/rule/place.h"
#include "util/arena.h"
#include "util/dictionary.h"

#define RULE_MAX_LENGTH 16384
#define RULE_MAX_NAME_LENGTH 100 /* of a map or a label */
#define RULE_MAX_LABELS 8	 /* `event` included */
#define RULE_MAX_TEMPLATE_LENGTH 255
#define RULE_SET_MAX_RULES 10000
#define RULE_SET_MAX_BYTES (8 << 20) /* of places and clauses; a list's count for each place */

enum rule_action {
	RULE_COUNT,
	RULE_SUM,     /* of `amount` */
	RULE_HIST,    /* of `amount` */
	RULE_TIME,    /* from the function's entry to its return */
	RULE_TIME_TO, /* from `place` to `end` */
};

struct rule_label {
	char *name;
	struct expression *value; /* NULL for the first, `event`, which the key tokens make */
};

/* How to make a map. Zero is the default, or what an existing map has. */
struct map_settings {
	uint64_t capacity;
	unsigned int width;
	bool saturate;
};

struct rule {
	/* As typed. The rules of one comma-separated list all have the whole list. */
	const char *text;
	struct span name; /* empty if it was given none */
	uint32_t clauses; /* where they start */

	char *map;	/* the map's name: NAME, or one made from PLACE that no earlier rule has */
	size_t leader;	/* the index of the first rule that fills this map; often its own */
	uint64_t token; /* stands for it in patch tables; its index, unless the owner changes it */
	struct map_settings settings; /* the owner may set these, to outrank those of the set */

	struct place place;
	VECTOR(struct pattern) exclusions;
	/* If not empty, the rule is for the libraries' exports of these names: see plan.h. */
	struct dictionary imports;

	struct expression *filter;
	struct tally_abi_key_dimension key; /* the template's, or those of the default key */
	VECTOR(struct rule_label) labels;

	enum rule_action action;
	struct span action_span;
	struct expression *amount;
	struct place end;
};

/* All zeroes is an empty one. */
struct rule_set {
	VECTOR(struct rule) rules;
	struct dictionary maps; /* from a map's name to its leader */
	VECTOR(char *) texts;
	size_t bytes;
};

/* Gives -E2BIG unless one set can hold that much. */
int rule_set_check_size(size_t rules, size_t bytes, struct error *error);

/* Adds the rule, or the several of `malloc,free`. After a mistake the set is as it was. */
int rule_set_add(struct rule_set *set, const char *text, struct error *error);

void rule_set_free(struct rule_set *set);

/* The rule without the other places of its list, for the caller to free. */
char *rule_text_alone(const struct rule *rule);

/* The name that its place gives, before a number sets it apart. The caller frees it. */
char *rule_default_name(const struct rule *rule);

/* The rule alone under another name, or with "" under none. The caller frees it. */
char *rule_spell(const struct rule *rule, const char *name);

/* Whether one of the rule's places, less its exceptions, means that marker or tracepoint. */
bool rule_wants_event(const struct rule *rule, const struct place *place, const char *provider,
		      const char *name);

/* Shows a mistake in a rule with a caret under `span`, and gives -EINVAL. */
#define rule_error(error, rule, ...) span_error(error, (rule)->text, __VA_ARGS__)

static inline bool rule_is_histogram(const struct rule *rule)
{
	return rule->action != RULE_COUNT && rule->action != RULE_SUM;
}

/* Whether each hit just adds 1, under a key that the site alone decides. */
static inline bool rule_is_plain(const struct rule *rule)
{
	return rule->action == RULE_COUNT && !rule->filter && rule->labels.count == 1;
}
