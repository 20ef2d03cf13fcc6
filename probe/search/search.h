/* Finding the sites of rules in one module. Plans and listings are both made from them. */
#pragma once

#include "probe/dwarf/sites.h"
#include "probe/elf/markers.h"
#include "probe/elf/names.h"
#include "probe/elf/providers.h"
#include "probe/patch/exits.h"
#include "probe/patch/planner.h"
#include "probe/plan.h"

/* One address at which one rule counts. Its strings last as long as the search. */
struct site {
	uint64_t address; /* zero for a match that has no code to count, or a refusal */
	enum point_kind kind;
	size_t rule;
	const char *provider;
	const char *name;
	const char *symbol; /* of the function whose entry, exit or copy this is, or NULL */
	const char *version;
	const char *file; /* the source file, if it is known */
	unsigned line;
	bool has_debug_info; /* the module has some that this rule may use */
	bool inlined;
	bool ifunc;
	bool is_interposable; /* another module may define the name and call this function */

	/* What expressions need for finding arguments and variables. */
	const struct marker *marker;
	const struct tracepoint *tracepoint; /* which has no point */
	struct debug_scope scope;
	struct function_exit exit;

	struct abi_binding binding;	 /* action, span and programs; zeroes for a plain count */
	const struct abi_fields *fields; /* those of a tracepoint that the programs use, or NULL */
	bool is_auxiliary; /* it only serves other sites, so nothing is said about it */
	bool takes_back;   /* it subtracts what the next site is about to count a second time */

	uint64_t group;	     /* if not zero: neighbours with the same stand or fall together */
	const char *refusal; /* NULL, or why it is not counted */
	uint32_t event;	     /* an index, once the sites are grouped */
	uint32_t point;	     /* in the table, once the site is placed */
};

typedef VECTOR(struct point_request) point_requests_t;

struct remark {
	size_t rule;
	const char *event;
	const char *text;
};

/* Start with all zeroes but for those before `sites`. */
struct search {
	struct module *module;
	bool is_main;
	const struct plan_ifunc *ifuncs; /* in order of resolver */
	size_t ifunc_count;
	bool is_offline; /* no program runs, so an ifunc stays at its resolver, with no point */
	bool globs_reach_libraries;
	bool may_take_back; /* no thread is in the code yet, and no scraper minds a passing dip */

	VECTOR(struct site) sites;
	VECTOR(struct remark) notes;
	VECTOR(const char *) misses; /* why something that nearly matched gave no site */

	struct arena strings;
	struct dictionary noted;
	struct function_index by_address;
	markers_t markers;
	bool markers_read;
	tracepoints_t tracepoints;
	bool tracepoints_read;
	bool debug_info_sought;
	const char *debug_info_fault; /* why the module's debug information cannot be used */
};

/* Appends the sites of one of a rule's places, if the place is meant for this module. */
int search_place(struct search *search, const struct rule *rule, size_t index,
		 const struct place *place, struct error *error);

/* Fills in the provider, unless the site has one. */
struct site *search_add_site(struct search *search, struct site site);

/* Whether searching for the place will need the answer of some ifunc resolver. */
int search_needs_ifuncs(struct search *search, const struct rule *rule, const struct place *place,
			bool *needs, struct error *error);

/* Asks the planner for every site's point, and for the hooks, which it answers in place. */
int search_plan_sites(struct search *search, struct point_request *hooks, size_t hook_count,
		      struct table_builder *table, struct error *error);

void search_free(struct search *search);

static inline bool site_is_counted(const struct site *site)
{
	return site->address && !site->refusal;
}

/* Whether it is named `provider:name`. */
static inline bool site_is_event(const struct site *site)
{
	return site->marker || site->tracepoint;
}

/* The sites that one rule counts under one event. */
struct site_group {
	const struct site *first;
	size_t count;
	size_t inlined;
	size_t refused;
	const char *refusal; /* that of the first site refused */
};

typedef VECTOR(struct site_group) site_groups_t;

void site_group_add(struct site_group *group, const struct site *site);

/* Appends the groups in the order of their first sites. */
void search_group_sites(struct search *search, site_groups_t *groups);

/* Why the group, or what part of it, is not counted; NULL if all of it is. */
const char *site_group_refusal(struct search *search, const struct site_group *group);

struct site site_from_debug_info(const struct debug_site *site);
struct debug_place place_for_debug_info(const struct place *place);

/* The module's debug information, or NULL. It lasts as long as the module. */
struct debug_info *search_debug_info(struct search *search);

/* Whether there is some, and reading it for this place is worth the time. */
bool search_may_read_debug_info(struct search *search, const struct place *place);

/* The default key of a site. */
const char *search_event(struct search *search, const struct site *site);

/* A note that was made before is dropped. Both strings must last as long as the search. */
void search_note(struct search *search, size_t rule, const char *event, const char *text);

/* The name, or a shorter one that fits in a key. Names that are cut stay distinct. */
const char *search_shorten(struct search *search, const char *name);

const char *search_format(struct search *search, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
