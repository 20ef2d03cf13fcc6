/*
 * Taking values from a session file's elements. The first mistake is kept, and later calls give
 * harmless values, so callers need not check each. An element that is NULL has no children.
 */
#pragma once

#include "agent/session/feed.h"
#include "agent/session/session.h"
#include "agent/session/xml.h"

struct reader {
	const char *path;
	struct arena arena;
	warn_fn *warn;
	struct error *error;
	int err;
	bool has_skipped;
	size_t unknowns; /* how many elements and values were not understood */

	struct dictionary map_channels; /* by session, domain and name, to a feed_map */
	struct dictionary map_names;	/* each to what a channel must agree in to share it */
	feeds_t feeds;
	size_t bytes; /* of all rules so far, those that were skipped too */
};

void reader_fail(struct reader *reader, size_t line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void reader_warn(struct reader *reader, size_t line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Warns of the children that are not among `known`, whose words are separated by spaces. */
void reader_expect(struct reader *reader, const struct element *parent, const char *known);

const struct element *reader_optional(struct reader *reader, const struct element *parent,
				      const char *name);

/* These never give NULL. */
const struct element *reader_child(struct reader *reader, const struct element *parent,
				   const char *name);
const struct element *reader_only_child(struct reader *reader, const struct element *parent);
const char *reader_text(struct reader *reader, const struct element *parent, const char *name);

/* NULL if it is absent or empty. */
const char *reader_optional_text(struct reader *reader, const struct element *parent,
				 const char *name);

/* Which of the words a child holds; or -1, with a warning. If it is absent, the first. */
int reader_choice(struct reader *reader, const struct element *parent, const char *name,
		  const char *words);

int64_t reader_number(struct reader *reader, const struct element *element, int64_t least,
		      int64_t most);

/* The first element from `from` on that has the name. Warns of those that it passes. */
const struct element *reader_seek(struct reader *reader, const struct element *from,
				  const char *name);

static inline const struct element *element_first(const struct element *parent)
{
	return parent ? parent->first : NULL;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is a declarator */
#define reader_each(item, reader, list, name)                                                   \
	for (const struct element *item = reader_seek(reader, element_first(list), name); item; \
	     item = reader_seek(reader, item->next, name))
/* NOLINTEND(bugprone-macro-parentheses) */

bool element_is(const struct element *element, const char *name);

/* Each fills in `event`, and gives NULL or why it is not for us. */
const char *read_event(struct reader *reader, const struct element *element, const char *domain,
		       struct event_rule *event);
const char *read_condition(struct reader *reader, const struct element *condition,
			   struct event_rule *event);
