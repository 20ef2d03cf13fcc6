/* Where a rule's expressions are evaluated: a spot in a module, and what is known of both. */
#pragma once

#include "probe/dwarf/sites.h"
#include "probe/elf/module.h"
#include "probe/elf/providers.h"
#include "util/dictionary.h"

/* What the sites of one module share. Each part is read when an expression first needs it. */
struct site_module {
	struct module *module;
	/* As debug_info_open(), but the result stays the owner's. */
	int (*open_debug_info)(void *owner, struct debug_info **info, struct error *error);
	void *owner;

	struct dictionary data_symbols;
};

enum site_kind {
	SITE_ENTRY,   /* of an out-of-line function */
	SITE_INLINED, /* the start of an inlined copy */
	SITE_INSTRUCTION,
	SITE_MARKER,
	SITE_TRACEPOINT,
	/* Any exit of a function: the scope is that of its entry. The same programs serve them all.
	 */
	SITE_EXIT,
};

struct expression_site {
	struct site_module *module;
	enum site_kind kind;
	struct debug_scope scope;
	const char *arguments;	 /* a marker's */
	bool goes_by_convention; /* for argN and retval, whatever debug information there is */
	const struct tracepoint *tracepoint;
};

/* Whether the calling convention says where things are. */
static inline bool site_is_at_call(const struct expression_site *site)
{
	return site->kind == SITE_ENTRY || site->kind == SITE_EXIT;
}

static inline int site_debug_info(struct site_module *module, struct debug_info **info,
				  struct error *error)
{
	return module->open_debug_info(module->owner, info, error);
}

/* Gives NULL, or a constant phrase that says why the name does not lead to one symbol. */
const char *site_module_find_data(struct site_module *module, const char *name, size_t length,
				  const Elf64_Sym **symbol);

void site_module_free(struct site_module *module);
