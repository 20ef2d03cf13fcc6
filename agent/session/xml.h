/* XML as a tree. Session files have no attributes, and no text beside elements. */
#pragma once

#include <stdbool.h>

#include "util/arena.h"
#include "util/error.h"

/* The target of our processing instructions, which LTTng ignores. */
#define XML_HINT "tally"
/* The one in the root, which says how to take the others. LTTng's files have no version. */
#define XML_HINT_FORMAT "format 1"

struct element {
	const char *name;
	const char *text; /* without the blanks around it */
	const char *hint; /* the text of our processing instruction, or NULL */
	size_t line;
	struct element *first, *next;
};

/* The size must fit an int. */
int xml_parse(struct arena *arena, const char *text, size_t size, const char *path,
	      const struct element **root, struct error *error);

/* Whether the text can be written, and would be read back as it is. */
bool xml_keeps(const char *text);
