/*
 * From functions and source lines to the addresses at which to count them.
 *
 * Every site stands for a point just before the instruction at its address, passed by all control
 * that reaches that instruction. Each hit counts one: there are no weights. Sites with the same
 * event name add up, even where two of them share an address.
 */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "probe/dwarf/info.h"
#include "util/vector.h"

struct instance;
struct pattern;

/* A spot in the program, for looking up names. Plain data: copy it freely. */
struct debug_scope {
	uint64_t address;
	/* The function or inlined copy. NULL means the out-of-line function at the address. */
	struct instance *instance;
	unsigned view; /* how many rows of the line table at this address are already passed */
	/* Nothing of an out-of-line function has run, so the calling convention holds. */
	bool at_entry;
};

enum debug_site_kind {
	DEBUG_SITE_ENTRY,   /* of a function or clone */
	DEBUG_SITE_INLINED, /* the start of an inlined copy */
	DEBUG_SITE_LINE,
};

struct debug_site {
	uint64_t address;
	enum debug_site_kind kind;
	bool calls_only; /* at a function's entry, where a branch back to it must not count */
	/*
	 * The function's name without parameters, or `file:line`. For a site that is apart, that
	 * followed by `@HOST+OFFSET`, where HOST is the out-of-line function that holds it.
	 */
	const char *event;
	const char *symbol; /* the mangled name of the function whose source this is, or its name */
	const char *file;   /* the full path; for a function, where it is defined */
	unsigned line;
	/* Its hits cannot be added to the other sites' to give a true count. It has a note. */
	bool apart;
	/* NULL if the count is exact. Otherwise what the user must be told, once per event. */
	const char *note;
	struct debug_scope scope;
};

/* In order of file, line and address. All zeroes is empty; free it with vector_free(). */
typedef VECTOR(struct debug_site) debug_site_list;

/* A place of perf's, in parts. Give a function, a file, or both. */
struct debug_place {
	const struct pattern *function; /* matched as symbols are, and gives the same events */
	/* The end of a path, in whole components. With a function: the file that defines it. */
	const char *file;
	/* At most one of these two; a file alone needs one. */
	const char *pattern; /* perf's lazy pattern */
	unsigned line;	     /* absolute, or counted from the line that names the function */
};

/*
 * Appends the sites of a place. For a function with no line or pattern these are the entries of
 * its out-of-line instances and clones, and its inlined copies; pieces that were split off (.part,
 * .cold) are left out, so that each call counts once. A caller that has the entries from the
 * symbol table keeps only DEBUG_SITE_INLINED.
 *
 * -ENOENT: this module has no such function or file, though another may.
 * -ENODATA: it has, but the line has no code (the error names the nearest that do), no line with
 *	code matches the pattern, or the source cannot be read.
 * -EINVAL: the pattern is malformed, or the file name fits several files (the error lists them).
 */
int debug_find_sites(struct debug_info *info, const struct debug_place *place,
		     debug_site_list *sites, struct error *error);

/* The scope at an address that came from elsewhere: a symbol, a marker, a return. */
static inline struct debug_scope debug_scope_at(uint64_t address, bool at_entry)
{
	return (struct debug_scope){ .address = address,
				     .view = at_entry ? 0 : UINT_MAX,
				     .at_entry = at_entry };
}

bool debug_scope_is_inlined(const struct debug_scope *scope);

struct debug_line {
	const char *file;
	unsigned number;
	const char *text;  /* as in the file, less the line end; NULL if the file cannot be read */
	const char *event; /* `file:line`, a place ready to paste; NULL if the line has no code */
	unsigned sites;
	bool apart;
};

typedef VECTOR(struct debug_line) debug_line_list;

/*
 * Appends every line of the place's functions, or of its file, for a listing. The place's line and
 * pattern are ignored. Without the source there are only the lines with code. Fails as
 * debug_find_sites() does. `sites`, which starts empty, gets those of the lines, in their order.
 */
int debug_list_lines(struct debug_info *info, const struct debug_place *place,
		     debug_line_list *lines, debug_site_list *sites, struct error *error);
