/* The files that programs have loaded, and their patch tables, each worked out once. */
#pragma once

#include <sys/stat.h>

#include "agent/ledger.h"
#include "probe/plan.h"

typedef VECTOR(struct plan_ifunc) ifuncs_t;

/* One file's table, for one set of answers about its ifuncs. */
struct catalog_table {
	ifuncs_t ifuncs;
	int fd; /* -1 if there is nothing to patch */
	uint64_t size;
};

struct catalog_file {
	char *path;
	bool is_main;
	bool needs_relocation; /* the loader changes its code, or must run its resolvers */
	char *failure;	       /* why it cannot be counted in, or NULL */
	ifuncs_t ifuncs;       /* the questions */
	VECTOR(struct catalog_table) tables;
};

/* How a rule has fared in all files together. */
struct rule_outcome {
	bool has_matched;
	struct plan_verdict verdict;
};

struct catalog {
	struct ledger *ledger;
	struct dictionary files;       /* from a file's identity to its struct catalog_file */
	struct dictionary paths;       /* of the first files, to whether each was a main program */
	struct rule_outcome *outcomes; /* for each rule */
	bool has_released;	       /* a program has been let run */
	char *mistake;		       /* the first that is certain */
};

void catalog_init(struct catalog *catalog, struct ledger *ledger);
void catalog_free(struct catalog *catalog);

/* `name` is what the program calls the file behind the descriptor. */
struct catalog_file *catalog_add(struct catalog *catalog, int fd, const char *name, bool is_main);

/*
 * The table for these answers to file->ifuncs, valid until the next call; or NULL, with
 * file->failure set. The descriptor is needed only if there were questions.
 */
const struct catalog_table *catalog_table(struct catalog *catalog, struct catalog_file *file,
					  int fd, const ifuncs_t *answers);

/* Forgets the files if they have become many. No program may be using one. */
void catalog_trim(struct catalog *catalog);

/* Once a program's modules have all been planned: looks for a rule that suits none of them. */
void catalog_settle(struct catalog *catalog);

/* Whether a rule has proved a mistake so early that the first program need not start at all. */
static inline bool catalog_holds_first(const struct catalog *catalog)
{
	return catalog->mistake && !catalog->has_released;
}

/* Once no more files will come: fails, and says why, if the rule has had nothing to count. */
int catalog_judge(const struct catalog *catalog, size_t rule, struct error *error);
