/* Rules as text, as they are typed, kept, saved and shown. */
#pragma once

#include "probe/rule/rule.h"

struct listed_rule {
	char *name; /* of its map; NULL while the text is as typed */
	char *text; /* with a name, it is NAME=PLACE and the clauses, and means the same anywhere */
	char *origin; /* FILE:LINE, or NULL */
	struct map_settings settings;
};

/* All zeroes is an empty one. */
struct rule_list {
	VECTOR(struct listed_rule) rules;
	struct dictionary index; /* of those with names */
	bool is_partial;	 /* something in its file was skipped */
};

/* Adds a copy. */
void rule_list_add(struct rule_list *list, const struct listed_rule *rule);

/* Adds a rule as typed, less its comment and its spare blanks; or nothing, if that is all of it. */
void rule_list_add_typed(struct rule_list *list, const char *text, const char *origin,
			 const struct map_settings *settings);

/* The rule that has this text, blanks aside; or NULL. */
const struct listed_rule *rule_list_find(const struct rule_list *list, const char *text);

/* Adds copies of the rules of `from` that are not in `except`, which may be NULL or `list`. */
void rule_list_add_all(struct rule_list *list, const struct rule_list *from,
		       const struct rule_list *except);

/*
 * Fills `named` with one rule for each place of `typed`, without repeats. One that has no name gets
 * that of the same rule in `known`, or of a map that the same rule has filled; or else a name that
 * no rule and no map has, so that it never adds to the counts of another.
 */
int rule_list_name(struct rule_list *named, const struct rule_list *typed,
		   const struct rule_list *known, struct error *error);

/* Adds the rules to a set, with their settings. */
int rule_list_compile(const struct rule_list *list, struct rule_set *set, struct error *error);

/* Puts the rule's origin before the error's text, and gives `err`. */
int rule_blame(const struct listed_rule *rule, int err, struct error *error);

void rule_list_free(struct rule_list *list);
