/* The PLACE of a rule: where to count, as the user wrote it. */
#pragma once

#include "probe/rule/scanner.h"

/* A name or a glob. */
struct pattern {
	char *text;   /* the name itself, or the glob as fnmatch() takes it; NULL if absent */
	char *prefix; /* what every match starts with */
	bool is_glob;
	struct span span;
};

enum place_kind {
	PLACE_ENTRY,	  /* FUNC */
	PLACE_RETURN,	  /* FUNC%return */
	PLACE_OFFSET,	  /* FUNC+OFF */
	PLACE_LINE,	  /* FUNC:LINE or SRC:LINE */
	PLACE_PATTERN,	  /* FUNC;PATTERN or SRC;PATTERN */
	PLACE_MARKER,	  /* sdt:PROVIDER:NAME */
	PLACE_TRACEPOINT, /* ust:PROVIDER:NAME, or ust:GLOB for the whole of provider:name */
};

struct place {
	enum place_kind kind;
	struct span span;
	struct pattern module;
	struct pattern provider; /* absent in ust:GLOB */
	struct pattern name;	 /* of the function or event; absent in the SRC forms */
	/*
	 * SRC, or what follows the @ in FUNC@...: a symbol version if the function has one of that
	 * name, else a source file. After @@ it is the default version.
	 */
	char *source;
	bool default_version;
	uint64_t number;    /* OFF or LINE; after FUNC, lines count from its declaration */
	char *line_pattern; /* as perf probe takes it, backslashes included */
};

/* Reads a place, up to a blank or a comma. After a failure there is nothing to free. */
int place_parse(struct scanner *scanner, struct place *place);

/* The same for `time to PLACE`: after an event, a bare name is one of the same provider. */
int place_parse_end(struct scanner *scanner, const struct place *start, struct place *place);

void place_free(struct place *place);

/* Whether the place can be found from symbols alone. */
static inline bool place_is_function(const struct place *place)
{
	return place->kind == PLACE_ENTRY || place->kind == PLACE_RETURN ||
	       place->kind == PLACE_OFFSET;
}

/* Whether it means markers or tracepoints, which are named `provider:name`. */
static inline bool place_is_event(const struct place *place)
{
	return place->kind == PLACE_MARKER || place->kind == PLACE_TRACEPOINT;
}

/* Reads a name or glob, up to a blank or a comma. */
int pattern_parse(struct scanner *scanner, struct pattern *pattern);
bool pattern_matches(const struct pattern *pattern, const char *name);
void pattern_free(struct pattern *pattern);

/* `name` as a place must spell it to mean just that. The caller frees it. */
char *place_quote(const char *name);
