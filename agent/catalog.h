/* The files that programs have loaded, and their patch tables, each worked out once. */
#pragma once

#include <sys/stat.h>

#include "probe/plan.h"
#include "report/snapshot.h"

typedef VECTOR(struct plan_ifunc) ifuncs_t;

/* For one set of answers about ifuncs. */
struct catalog_table {
	ifuncs_t ifuncs;
	int fd; /* -1 if there is nothing to patch */
	uint64_t size;
};

/* What some rules mean for a file. */
struct catalog_plan {
	unsigned references;
	uint64_t key;
	unsigned flags;	       /* PLAN_LIVE and the like */
	bool needs_relocation; /* the loader changes the code, or must run its resolvers */
	char *failure;	       /* why nothing can be counted, or NULL */
	bool is_passing_failure;
	ifuncs_t ifuncs; /* the questions */
	VECTOR(struct catalog_table) tables;
};

struct catalog_file {
	unsigned users;
	int fd; /* while it has users */
	struct stat status;
	char *path;
	bool is_main;
	struct dictionary plans;
};

/* How a rule has fared in all files together. */
struct rule_outcome {
	bool has_matched;
	uint64_t sites_taken;
	struct snapshot remarks; /* what was skipped, and notes */
	struct plan_verdict verdict;
	struct dictionary sites_by_path;
	struct dictionary definers; /* from an exported function to the first module that had it */
};

/* Whether the rule's expressions suit nothing that it has matched. The verdict says why. */
static inline bool outcome_is_mistaken(const struct rule_outcome *outcome)
{
	return outcome->verdict.mistake && !outcome->verdict.makes_sense;
}

/* All zeroes is an empty one. */
struct catalog {
	struct dictionary files;     /* from a file's identity to its struct catalog_file */
	struct dictionary paths;     /* of the first files, to whether each was a main program */
	struct dictionary outcomes;  /* from a rule's token to its struct rule_outcome */
	struct rule_outcome general; /* for what concerns no one rule */
	size_t unused_files;
	struct catalog_file *vdso; /* in use from the first time that it is asked for */
};

void catalog_free(struct catalog *catalog);

/* Takes over the descriptor. `name` is what the program calls the file. */
struct catalog_file *catalog_use(struct catalog *catalog, int fd, const char *name, bool is_main);

/* The same for the vDSO, which has no file that a program could open. NULL if we have none. */
struct catalog_file *catalog_use_vdso(struct catalog *catalog);

void catalog_unuse(struct catalog *catalog, struct catalog_file *file);

/* For a file that is in use. `key` stands for the rules. Gives a reference. */
struct catalog_plan *catalog_plan(struct catalog *catalog, struct catalog_file *file,
				  const struct rule_set *rules, uint64_t key, unsigned flags);
void catalog_plan_release(struct catalog_plan *plan);

/* Whether catalog_plan() would have no work to do. */
bool catalog_has_plan(const struct catalog_file *file, uint64_t key, unsigned flags);

/* The table for these answers to plan->ifuncs, valid until the next call; NULL after a failure. */
const struct catalog_table *catalog_table(struct catalog *catalog, struct catalog_file *file,
					  struct catalog_plan *plan, const struct rule_set *rules,
					  const ifuncs_t *answers);

struct rule_outcome *catalog_outcome(struct catalog *catalog, uint64_t token);

/* Forgets the plans and outcomes whose key or token is not in the dictionary. */
void catalog_keep_only(struct catalog *catalog, const struct dictionary *keys);

/* Says why the rule's place has matched nothing, and gives -ENOENT. */
int catalog_explain(const struct catalog *catalog, const struct rule *rule, struct error *error);
