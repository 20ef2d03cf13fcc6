/* The signals of a waveform, in a tree of scopes, and their names in a file. */
#pragma once

#include "timeline/waveform.h"
#include "util/arena.h"
#include "util/dictionary.h"

#define ROW_ID_FIRST '%' /* from here on, nothing starts a time, a keyword or a quotation */
#define ROW_ID_DIGITS ('~' - ROW_ID_FIRST + 1)

struct waveform_signal {
	uint64_t value; /* the last one: a state, an integer or the bits of a double */
	char id[7];	/* what values name it by: its index, lowest digit first */
	uint8_t id_length;
	uint64_t changes;
	bool set_at_start;
	bool shows_idling;
	enum waveform_kind kind;
	size_t index;
	struct row_scope *scope;
	char *name;
	char *label; /* the name as a legal word, distinct in its scope */
};

struct row_scope {
	struct row_scope *parent; /* NULL at the top */
	char *name, *label;
	char *path; /* the labels from the top, with dots between */
	VECTOR(struct waveform_signal *) signals;
	VECTOR(struct row_scope *) children;
};

/* All zeroes is an empty one. */
struct rows {
	VECTOR(struct waveform_signal *) signals;
	VECTOR(struct row_scope *) top;
	struct arena arena;		 /* keeps the signals side by side */
	struct dictionary scopes;	 /* by parent and name */
	struct dictionary scope_labels;	 /* how often each is used, by parent */
	struct dictionary signal_labels; /* likewise, by scope */
};

struct waveform_signal *rows_add(struct rows *rows, const char *scope, const char *name,
				 enum waveform_kind kind);

/* Labels the signals from `first` on by their present names. Those before keep their labels. */
void rows_label(struct rows *rows, size_t first);

/* A copy for people, escaped. If it is wider than `columns` it loses its middle. */
char *rows_fit_text(const char *raw, size_t columns);

/* `enter` and `leave` may be NULL. */
struct rows_visitor {
	void (*enter)(const struct row_scope *scope, void *context);
	void (*signal)(const struct waveform_signal *signal, void *context);
	void (*leave)(const struct row_scope *scope, void *context);
};

static inline bool row_is_vector(const struct waveform_signal *signal)
{
	return signal->kind == WAVEFORM_INTEGER || signal->kind == WAVEFORM_SIGNED;
}

/* In the order in which rows are shown. */
void rows_visit(const struct rows *rows, const struct rows_visitor *visitor, void *context);

void rows_free(struct rows *rows);
