/* From symbols to the names of functions: compilers' suffixes, and C++ and Rust mangling. */
#pragma once

#include "probe/rule/place.h"
#include "util/arena.h"

/* What the suffixes that a compiler put on a symbol say about its code. */
enum symbol_role {
	SYMBOL_FUNCTION, /* the function, or a clone that is called in its stead */
	SYMBOL_PART,	 /* its later part, which the first part calls */
	SYMBOL_COLD,	 /* its rare paths, which are jumped to */
};

/* Also gives the length of the symbol without those suffixes. */
enum symbol_role symbol_role(const char *symbol, size_t *length);

bool symbol_is_mangled(const char *symbol);

/* The function as its source names it, with no suffix or hash. The caller frees it. */
char *symbol_source_name(const char *symbol, bool with_parameters);

/*
 * For the variant of a constructor or destructor that serves base classes, or all variants, the
 * symbol of the one for whole objects; otherwise NULL. The caller frees it.
 */
char *symbol_of_complete_variant(const char *symbol);

#define NAME_MATCHER_MAX_NEEDLES 4

/* A pattern, prepared for trying on very many symbols. */
struct name_matcher {
	const struct pattern *pattern;
	bool has_parameters;
	bool has_dot;
	/* Text that any match holds, so that few symbols need demangling. */
	struct name_needle {
		char *text;
		bool starts_word; /* so no letter comes before it, in any match */
	} needles[NAME_MATCHER_MAX_NEEDLES];
	size_t needle_count;
};

void name_matcher_init(struct name_matcher *matcher, const struct pattern *pattern);
void name_matcher_free(struct name_matcher *matcher);

struct name_match {
	const char *event; /* what to count it as: the symbol itself, or a string in the arena */
	enum symbol_role role;
	bool by_suffix; /* the pattern asks for this very clone or fragment */
};

bool name_matcher_try(const struct name_matcher *matcher, const char *symbol, struct arena *arena,
		      struct name_match *match);
