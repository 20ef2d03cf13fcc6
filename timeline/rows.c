#include "timeline/rows.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "util/text.h"

#define LABEL_MOST 200 /* FST cuts names at 512 bytes */
#define LABEL_ROOM (LABEL_MOST + sizeof("_%FF"))

static struct dictionary_entry *entry_under(struct dictionary *dictionary,
					    const struct row_scope *parent, const char *text,
					    size_t length)
{
	uintptr_t owner = (uintptr_t)parent;
	char *key = xcalloc(1, sizeof(owner) + length);
	struct dictionary_entry *entry;
	bool added;

	memcpy(key, &owner, sizeof(owner));
	memcpy(key + sizeof(owner), text, length);
	entry = dictionary_add(dictionary, key, sizeof(owner) + length, &added);
	free(key);
	return entry;
}

/* Blanks end a name, dots separate scopes, and brackets and colons give a range of bits. */
static size_t spell(char word[LABEL_ROOM], const char *name)
{
	size_t length = 0;

	/* In a save file, a line that begins with punctuation is a command. */
	if (!isalnum((unsigned char)*name) && *name != '_')
		word[length++] = '_';
	for (; *name && length < LABEL_MOST; name++) {
		unsigned char byte = (unsigned char)*name;

		if (strchr(" .:", byte))
			word[length++] = '_';
		else if (strchr("[{", byte))
			word[length++] = '(';
		else if (strchr("]}", byte))
			word[length++] = ')';
		else if (byte < ' ' || byte >= '~' || strchr("\\$%\"", byte))
			length += (size_t)sprintf(word + length, "%%%02X", byte);
		else
			word[length++] = *name;
	}
	word[length] = '\0';
	return length;
}

/* No spelling has a tilde, so a numbered label meets no other. */
static char *make_label(struct dictionary *used, const struct row_scope *parent, const char *name)
{
	char word[LABEL_ROOM];
	size_t length = spell(word, name);
	uint64_t uses = ++entry_under(used, parent, word, length)->number;

	return uses == 1 ? xstrdup(word) : xasprintf("%s~%" PRIu64, word, uses);
}

static struct row_scope *scope_under(struct rows *rows, struct row_scope *parent, const char *name,
				     size_t length)
{
	struct dictionary_entry *entry = entry_under(&rows->scopes, parent, name, length);
	struct row_scope *scope = entry->pointer;

	if (scope)
		return scope;
	scope = entry->pointer = xcalloc(1, sizeof(*scope));
	scope->parent = parent;
	scope->name = xstrndup(name, length);
	scope->label = make_label(&rows->scope_labels, parent, scope->name);
	if (parent) {
		scope->path = xasprintf("%s.%s", parent->path, scope->label);
		vector_push(&parent->children, scope);
	} else {
		scope->path = xstrdup(scope->label);
		vector_push(&rows->top, scope);
	}
	return scope;
}

static struct row_scope *scope_at(struct rows *rows, const char *path)
{
	struct row_scope *scope = NULL;

	do {
		size_t length = strcspn(path, "/");

		scope = scope_under(rows, scope, path, length);
		path += length;
	} while (*path++);
	return scope;
}

struct waveform_signal *rows_add(struct rows *rows, const char *scope, const char *name,
				 enum waveform_kind kind)
{
	struct waveform_signal *signal = arena_alloc(&rows->arena, sizeof(*signal));
	size_t rest = rows->signals.count;

	*signal = (struct waveform_signal){
		.kind = kind, .index = rest, .scope = scope_at(rows, scope), .name = xstrdup(name)
	};
	do {
		signal->id[signal->id_length++] = (char)(ROW_ID_FIRST + rest % ROW_ID_DIGITS);
		rest /= ROW_ID_DIGITS;
	} while (rest);
	vector_push(&signal->scope->signals, signal);
	vector_push(&rows->signals, signal);
	return signal;
}

void rows_label(struct rows *rows, size_t first)
{
	if (!first)
		dictionary_free(&rows->signal_labels);
	for (size_t i = first; i < rows->signals.count; i++) {
		struct waveform_signal *signal = rows->signals.items[i];

		free(signal->label);
		signal->label = make_label(&rows->signal_labels, signal->scope, signal->name);
	}
}

/* The longest beginning of escaped text that fits. */
static size_t fitting_size(const char *text, size_t length, size_t columns)
{
	size_t at = 0, width = 0;

	while (at < length) {
		uint32_t character;
		size_t size = text_decode(text + at, length - at, &character);

		width += text_width(text + at, size);
		if (width > columns)
			break;
		at += size;
	}
	return at;
}

char *rows_fit_text(const char *raw, size_t columns)
{
	char *text = text_escape(raw), *fitted;
	size_t length = strlen(text), width = text_width(text, length), tail = columns / 3;

	if (width <= columns)
		return text;
	fitted = xasprintf("%.*s\u2026%s", (int)fitting_size(text, length, columns - tail - 1),
			   text, text + fitting_size(text, length, width - tail));
	free(text);
	return fitted;
}

static void visit_scope(const struct row_scope *scope, const struct rows_visitor *visitor,
			void *context)
{
	if (visitor->enter)
		visitor->enter(scope, context);
	vector_each(signal, &scope->signals)
		visitor->signal(*signal, context);
	vector_each(child, &scope->children)
		visit_scope(*child, visitor, context);
	if (visitor->leave)
		visitor->leave(scope, context);
}

void rows_visit(const struct rows *rows, const struct rows_visitor *visitor, void *context)
{
	vector_each(scope, &rows->top)
		visit_scope(*scope, visitor, context);
}

void rows_free(struct rows *rows)
{
	vector_each(signal, &rows->signals) {
		free((*signal)->name);
		free((*signal)->label);
	}
	vector_each(entry, &rows->scopes.entries) {
		struct row_scope *scope = entry->pointer;

		vector_free(&scope->signals);
		vector_free(&scope->children);
		free(scope->name);
		free(scope->label);
		free(scope->path);
		free(scope);
	}
	vector_free(&rows->signals);
	vector_free(&rows->top);
	arena_free(&rows->arena);
	dictionary_free(&rows->scopes);
	dictionary_free(&rows->scope_labels);
	dictionary_free(&rows->signal_labels);
}
