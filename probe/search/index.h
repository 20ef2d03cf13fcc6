/* Finding a module's functions by name and by address, so that many rules cost no more each. */
#pragma once

#include "probe/elf/module.h"
#include "probe/elf/names.h"

struct function_link {
	uint32_t function, next;
};

/* Lists of functions, by the hash of a key. All zeroes is one that has yet to be made. */
struct function_lists {
	struct function_list *lists;
	VECTOR(struct function_link) links;
	unsigned int bits;
	size_t function_count; /* that the module had then */
};

/* Steps through some functions, in the module's order. */
struct function_walk {
	const struct module *module;
	const struct function_lists *lists; /* NULL for all functions */
	size_t at;
};

/* NULL at the end. */
const struct module_function *function_walk_next(struct function_walk *walk);

struct search;

/* These give all the functions that are asked for, among others. */
struct function_walk search_functions_named(struct search *search,
					    const struct name_matcher *matcher);
struct function_walk search_functions_at(struct search *search, uint64_t address);

void function_lists_free(struct function_lists *lists);
