/* What the parts of a search share while they look for one place. */
#pragma once

#include "probe/search/search.h"

struct query {
	struct search *search;
	const struct rule *rule;
	size_t index;
	const struct place *place;
	struct name_matcher name; /* unless the place has no name */
	VECTOR(struct name_matcher) exclusions;
	struct error *error;

	struct debug_info *debug_info; /* NULL if there is none, or none that this query may read */
	bool by_version;	       /* what follows the place's @ proved to be a version */
};

struct site *query_add_site(struct query *query, struct site site);

/* A note that was made before is dropped. Both strings must last as long as the search. */
void query_note(struct query *query, const char *event, const char *text);
void query_miss(struct query *query, const char *text);

bool query_excludes(struct query *query, const char *symbol);

/* A function that matched, under the one name that counts for its address. */
struct function_match {
	struct module_function function; /* for an ifunc, the address is the implementation's */
	struct name_match name;
	const char *refusal;
	bool excluded;
};

typedef VECTOR(struct function_match) function_matches_t;

/* Reads the module's symbols, and those of its debug file if the query may use that. */
int query_read_symbols(struct query *query);
bool query_match_symbol(struct query *query, const struct module_function *function,
			struct name_match *match);

/* Appends every symbol that the place's name and version fit, fragments and aliases too. */
void query_match_symbols(struct query *query, function_matches_t *matches);

/* Among the names of one function, lower is more public. */
size_t function_privacy(const struct module_function *function);

/* Turns ifuncs into their implementations, then leaves one match an address, in that order. */
void query_merge_aliases(struct query *query, function_matches_t *matches);

/* Among matches whose aliases have been merged; or NULL. */
const struct function_match *function_match_at(const function_matches_t *matches, uint64_t address);

/* The symbols among the matches that have more than the default version. */
struct dictionary query_index_versions(const function_matches_t *matches);

/* Keeps a call from counting in two versions, or says that it does. Follows the match's sites. */
void query_settle_version(struct query *query, const function_matches_t *matches,
			  const struct function_match *match);

int query_functions(struct query *query);
int query_markers(struct query *query);
int query_tracepoints(struct query *query);
int query_lines(struct query *query);

/* Sets query->debug_info. A distribution's debug file is read only if it is `wanted`. */
void query_open_debug_info(struct query *query, bool wanted);

/* Appends the place's entries and inlined copies, or its lines, as DWARF has them. */
int query_debug_sites(struct query *query, debug_site_list *sites);

/* Does nothing if the rule excludes the site. */
void query_add_debug_site(struct query *query, const struct debug_site *site, const char *refusal);
