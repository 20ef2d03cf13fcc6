#include "agent/session/xml.h"

#include <errno.h>
#include <expat.h>
#include <string.h>

#include "probe/rule/scanner.h"
#include "util/text.h"

#define MAX_ELEMENTS 1000000
#define MAX_DEPTH 64

struct builder {
	XML_Parser parser;
	struct arena *arena;
	const char *refusal;
	size_t lines_before, elements, depth;
	VECTOR(char) text;
	struct level {
		struct element *element, **tail;
	} open[MAX_DEPTH + 1];
};

static size_t current_line(const struct builder *builder)
{
	return builder->lines_before + XML_GetCurrentLineNumber(builder->parser);
}

static void refuse(struct builder *builder, const char *why)
{
	builder->refusal = builder->refusal ?: why;
	XML_StopParser(builder->parser, XML_FALSE);
}

static const char *take_text(struct builder *builder)
{
	size_t length = builder->text.count;

	while (length && is_blank(builder->text.items[length - 1]))
		length--;
	builder->text.count = 0;
	return length ? arena_format(builder->arena, "%.*s", (int)length, builder->text.items) : "";
}

static void on_start(void *context, const char *name, const char **attributes)
{
	struct builder *builder = context;
	struct level *parent = &builder->open[builder->depth];
	struct element *element;

	(void)attributes;
	if (builder->depth == MAX_DEPTH)
		refuse(builder, "elements can nest at most " SPELL(MAX_DEPTH) " deep");
	if (++builder->elements > MAX_ELEMENTS)
		refuse(builder, "there can be at most " SPELL(MAX_ELEMENTS) " elements");
	if (builder->text.count)
		refuse(builder, "there is stray text before this element");
	if (builder->refusal)
		return;
	element = arena_alloc(builder->arena, sizeof(*element));
	*element = (struct element){ .name = arena_string(builder->arena, name),
				     .line = current_line(builder) };
	*parent->tail = element;
	parent->tail = &element->next;
	builder->open[++builder->depth] = (struct level){ element, &element->first };
}

static void on_end(void *context, const char *name)
{
	struct builder *builder = context;
	struct element *element = builder->open[builder->depth].element;

	(void)name;
	if (builder->refusal)
		return;
	builder->depth--;
	element->text = take_text(builder);
	if (element->first && *element->text)
		refuse(builder, "there is stray text before this tag");
}

static void on_text(void *context, const char *text, int length)
{
	struct builder *builder = context;

	for (int i = 0; i < length; i++)
		if (builder->text.count || !is_blank(text[i]))
			vector_push(&builder->text, text[i]);
}

static void on_instruction(void *context, const char *target, const char *text)
{
	struct builder *builder = context;

	if (builder->depth && strcmp(target, XML_HINT) == 0)
		builder->open[builder->depth].element->hint = arena_string(builder->arena, text);
}

/* Only a DOCTYPE can declare entities, so none is ever expanded or fetched. */
static void on_doctype(void *context, const char *name, const char *system, const char *public,
		       int has_subset)
{
	(void)name, (void)system, (void)public, (void)has_subset;
	refuse(context, "a session file cannot have a DOCTYPE");
}

int xml_parse(struct arena *arena, const char *text, size_t size, const char *path,
	      const struct element **root, struct error *error)
{
	struct element *first = NULL;
	struct builder builder = { .arena = arena, .open[0].tail = &first };
	int err = 0;

	/* XML allows nothing before its declaration, but people do. */
	for (; size && is_blank(*text); text++, size--)
		builder.lines_before += *text == '\n';
	/* An editor that changes the encoding leaves the declaration as it was. */
	builder.parser = alloc_checked(XML_ParserCreate(text_is_utf8(text, size) ? "UTF-8" : NULL));
	XML_SetUserData(builder.parser, &builder);
	XML_SetElementHandler(builder.parser, on_start, on_end);
	XML_SetCharacterDataHandler(builder.parser, on_text);
	XML_SetProcessingInstructionHandler(builder.parser, on_instruction);
	XML_SetStartDoctypeDeclHandler(builder.parser, on_doctype);
	if (XML_Parse(builder.parser, text, (int)size, XML_TRUE) != XML_STATUS_OK) {
		enum XML_Error code = XML_GetErrorCode(builder.parser);

		err = error_set(error, -EINVAL, "%s:%zu: %s%s", path, current_line(&builder),
				builder.refusal ?: XML_ErrorString(code),
				code == XML_ERROR_INVALID_TOKEN
					? "; XML is UTF-8, with &amp; for & and &lt; for <"
					: "");
	}
	XML_ParserFree(builder.parser);
	vector_free(&builder.text);
	*root = first;
	return err;
}

bool xml_keeps(const char *text)
{
	size_t length = strlen(text), size;
	uint32_t character;

	for (size_t at = 0; at < length; at += size) {
		size = text_decode(text + at, length - at, &character);
		if (!size || character < ' ' || character == 0xfffe || character == 0xffff)
			return false;
	}
	return !length || (*text != ' ' && text[length - 1] != ' ');
}
