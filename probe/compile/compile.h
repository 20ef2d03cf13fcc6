/* Compiles a rule's expressions, for one site, to the programs of a binding. */
#pragma once

#include "probe/compile/site.h"
#include "probe/patch/table_builder.h"
#include "probe/rule/rule.h"
#include "util/arena.h"

/* From best to worst. */
enum compile_outcome {
	COMPILE_DONE,
	COMPILE_UNAVAILABLE, /* a value that exists cannot be had at this site */
	COMPILE_MISTAKE,     /* the rule makes no sense at this site */
	COMPILE_DAMAGED,     /* the module's debug information is; the problem names the file */
};

struct compile_report {
	enum compile_outcome outcome;
	struct span span;	  /* of the gravest problem, in the rule's text */
	struct error problem;	  /* without a caret */
	bool needs_entry;	  /* a program loads registers that were saved at the entry */
	bool guesses_width;	  /* a comparison takes a register of unknown type for an int */
	struct abi_fields fields; /* those of a tracepoint that the programs take from registers */
};

/* Keeps one copy of each program in a table. Set `table`, and the rest to zero. */
struct program_store {
	struct table_builder *table;
	struct dictionary programs;
	struct dictionary label_lists;
	struct arena terms;
};

/*
 * Sets the binding's filter, amount and labels. Whatever the outcome they are sound programs, which
 * fail where the report's problem is met.
 */
void compile_binding(struct program_store *store, const struct rule *rule,
		     const struct expression_site *site, struct abi_binding *binding,
		     struct compile_report *report);

/* Whether the rule's filter is false at the site, whatever a hit may bring. */
bool rule_never_passes(const struct rule *rule, const struct expression_site *site);

void program_store_free(struct program_store *store);

/* Finds the mistakes that no site could mend, and shows the first with a caret. */
int rule_check(const struct rule *rule, struct error *error);

/* Whether the amount of a `sum` or `hist` could be below zero at some site. */
bool rule_amount_can_be_negative(const struct rule *rule);
