/*
 * What the rules mean for one module: its patch table, and what to tell the user.
 *
 *	plan_start(&plan, module, &rules, flags, &error);
 *	vector_each(ifunc, &plan.ifuncs)
 *		... ask the running program ...
 *	plan_finish(&plan, &error);
 *	... send plan.table, if there is one ...
 *	plan_free(&plan);
 *
 * A plan depends only on those inputs and answers, so it can serve any number of processes.
 */
#pragma once

#include "probe/rule/rule.h"

struct module;
struct search;

enum plan_flag {
	PLAN_MAIN = 0x1, /* the module is the program itself */
	PLAN_LIVE = 0x2, /* threads may be running it when the table is applied; implies the next */
	PLAN_EXTENSIBLE = 0x4, /* later tables may add to this one's points */
};

enum ifunc_answer {
	IFUNC_UNKNOWN, /* the resolver cannot be asked */
	IFUNC_INSIDE,  /* it chose `implementation` */
	IFUNC_OUTSIDE, /* it chose code outside this module, such as the vDSO's */
};

/* Both addresses are link-time ones. */
struct plan_ifunc {
	uint64_t resolver;
	enum ifunc_answer answer;
	uint64_t implementation;
};

/* Something to say about one event. The strings are raw: escape them for output. */
struct plan_remark {
	size_t rule; /* an index, or PLAN_NO_RULE for a system-call hook */
	char *event;
	char *text;
};

#define PLAN_NO_RULE SIZE_MAX

typedef VECTOR(struct plan_remark) plan_remarks_t;

/* How a rule's clauses fared in the module. */
struct plan_verdict {
	bool end_matched; /* the place after `time to` */
	bool makes_sense; /* at some site, its expressions have a meaning */
	char *mistake;	  /* with a caret: why they have none at some site; or NULL */
	bool is_settled; /* the module is the one that the rule was meant for, as far as it shows */
};

struct plan {
	/* From plan_start(): each resolver once, for the caller to answer. */
	VECTOR(struct plan_ifunc) ifuncs;

	/*
	 * From plan_finish(). The table is encoded, and NULL if there is nothing to patch. A
	 * binding's token is its rule's. Its provider and name are a marker's own; elsewhere
	 * they are the module's file name, and the function or `file:line`. The table for libc also
	 * hooks the system calls that start threads, processes and programs, whatever the rules.
	 */
	void *table;
	size_t table_size;
	bool has_tracepoints; /* which can be attached only once the module is relocated */
	size_t *matches;      /* for each rule, how many sites it matched, skipped ones included */
	size_t *taken;	      /* for each rule, how many sites the table has for it */
	struct plan_verdict *verdicts; /* for each rule */
	plan_remarks_t skipped;	       /* what is not counted, and why */
	plan_remarks_t notes;	       /* what a count means, where that is not plain */
	/* Events that other modules may add to; `text` is this one's name. */
	plan_remarks_t exports;

	/* Private. */
	const struct rule_set *rules;
	unsigned flags; /* enum plan_flag */
	struct search *search;
};

/*
 * `module` and `rules` must last until plan_finish() returns. These fail for a damaged file, or a
 * rule that proves to be a mistake. Call plan_free() whether they fail or not.
 */
int plan_start(struct plan *plan, struct module *module, const struct rule_set *rules,
	       unsigned flags, struct error *error);
int plan_finish(struct plan *plan, struct error *error);
void plan_free(struct plan *plan);

struct loaded_module {
	struct module *module;
	bool is_main;
};

/*
 * Says that a rule matched in none of the modules that were loaded, with near names and the likely
 * cause. The text has several lines and is fit for a terminal. Gives -ENOENT.
 */
int plan_explain_no_match(const struct rule *rule, const struct loaded_module *modules,
			  size_t count, struct error *error);

/* Adds one rule, with the map `calls`, for the library functions that `program` imports. */
int plan_add_import_rule(struct rule_set *rules, struct module *program, struct error *error);
