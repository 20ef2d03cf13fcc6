/* What can be counted in a module, as places that a rule takes. */
#pragma once

#include "probe/search/search.h"

struct listed_variable {
	const char *name;
	const char *type;
	const char *refusal; /* NULL, or why it cannot be read there */
};

struct listed_site {
	uint64_t address;
	const char *description;
	const char *refusal;
	VECTOR(struct listed_variable) variables; /* or arguments, or fields */
};

struct listed_place {
	const char *place;
	const char *kind;    /* function, marker, tracepoint or line */
	const char *refusal; /* NULL, or why some or all of it cannot be counted */
	bool countable;	     /* at least in part */
	const char *note;    /* or NULL */
	size_t site_count;
	size_t inlined_count;
	VECTOR(struct listed_site) sites; /* of an event, or if the listing is detailed */
};

struct listed_line {
	const char *file;
	unsigned number;
	const char *text;    /* NULL if the source cannot be read */
	const char *place;   /* NULL if the line has no code */
	const char *refusal; /* as for a place */
};

struct listing {
	VECTOR(struct listed_place) places; /* in order of kind and name */
	VECTOR(struct listed_line) lines;   /* of a function that is named, or a source file */
	bool detailed;			    /* the rule names one thing, so each site is shown */
	struct search search;
};

/* With no rules, lists every function and event. Call listing_free() after a failure too. */
int listing_make(struct listing *listing, const struct loaded_module *loaded,
		 const struct rule_set *rules, struct error *error);
void listing_free(struct listing *listing);
