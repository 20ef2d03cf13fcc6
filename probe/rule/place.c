#include "probe/rule/place.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "util/alloc.h"
#include "util/vector.h"

/* What ends a name, beside a blank or a comma. */
enum {
	ENDS_AT_COLON = 1,
	ENDS_AT_SUFFIX = 2, /* @SRC, +OFF, %return or ;PATTERN */
};

/* A name being read, both as it stands and as a glob. */
struct name {
	VECTOR(char) literal;
	VECTOR(char) glob;
	size_t prefix_length;
	bool is_glob;
	unsigned depth; /* of brackets, inside which a comma is a part of the name */
};

static bool ends_word(char c)
{
	return !c || is_blank(c) || c == ',';
}

static void add_literal(struct name *name, char c)
{
	if (strchr("*?[]\\", c))
		vector_push(&name->glob, '\\');
	vector_push(&name->glob, c);
	vector_push(&name->literal, c);
	name->prefix_length += !name->is_glob;
}

static void take_literal(struct scanner *scanner, struct name *name, size_t length)
{
	while (length--)
		add_literal(name, scanner->text[scanner->at++]);
}

static void take_wildcard(struct scanner *scanner, struct name *name, size_t length)
{
	name->is_glob = true;
	for (; length; length--, scanner->at++) {
		vector_push(&name->glob, *scanner_rest(scanner));
		vector_push(&name->literal, *scanner_rest(scanner));
	}
}

static int take_quoted(struct scanner *scanner, struct name *name)
{
	struct span quote = { scanner->at, scanner->at + 1 };

	for (scanner->at++; !scanner_take(scanner, "\""); take_literal(scanner, name, 1)) {
		const char *rest = scanner_rest(scanner);

		if (!*rest)
			return scanner_fail(scanner, quote, "this quote is never closed");
		if (rest[0] == '\\' && (rest[1] == '"' || rest[1] == '\\'))
			scanner->at++;
	}
	return 0;
}

/* The length of the wildcard that `text` starts with, or zero. */
static size_t wildcard_length(const char *text)
{
	if (*text == '*' || *text == '?')
		return 1;
	if (*text != '[' || text[1] == ']' || !strncmp(text, "[abi:", 5))
		return 0;

	size_t length = strcspn(text, "] \t\r\n");

	return text[length] == ']' ? length + 1 : 0;
}

static bool at_offset(const char *text)
{
	return text[0] == '+' && isdigit((unsigned char)text[1]);
}

static bool ends_name(const char *text, unsigned ends)
{
	if ((ends & ENDS_AT_COLON) && text[0] == ':' && text[1] != ':')
		return true;
	return (ends & ENDS_AT_SUFFIX) && (*text == '@' || *text == ';' || at_offset(text) ||
					   (text[0] == '%' && isalpha((unsigned char)text[1])));
}

static void take_plain(struct scanner *scanner, struct name *name)
{
	const char *rest = scanner_rest(scanner);
	bool is_operator = scanner->at >= 8 && !strncmp(rest - 8, "operator", 8);

	if (is_operator && strspn(rest, "<>-=")) {
		take_literal(scanner, name, strspn(rest, "<>-="));
		return;
	}
	if (strchr("(<{", *rest))
		name->depth++;
	else if (strchr(")>}", *rest) && name->depth)
		name->depth--;
	take_literal(scanner, name, strncmp(rest, "::", 2) ? 1 : 2);
}

static int take_name(struct scanner *scanner, unsigned ends, struct name *name)
{
	for (;;) {
		const char *rest = scanner_rest(scanner);

		if ((ends_word(*rest) && !(*rest == ',' && name->depth)) || ends_name(rest, ends))
			return 0;
		if (*rest == '"') {
			int err = take_quoted(scanner, name);

			if (err)
				return err;
		} else if (*rest == '\\' && rest[1]) {
			scanner->at++;
			take_literal(scanner, name, 1);
		} else if (!strncmp(rest, "[abi:", 5)) {
			take_literal(scanner, name, 5);
		} else if (wildcard_length(rest)) {
			take_wildcard(scanner, name, wildcard_length(rest));
		} else {
			take_plain(scanner, name);
		}
	}
}

static int read_pattern(struct scanner *scanner, unsigned ends, const char *what,
			struct pattern *pattern)
{
	struct name name = { 0 };
	uint32_t start = scanner->at;
	int err = take_name(scanner, ends, &name);

	if (!err && !name.literal.count)
		err = scanner_fail(scanner, scanner_since(scanner, start), "expected %s", what);
	if (!err)
		*pattern = (struct pattern){
			.text = name.is_glob ? xstrndup(name.glob.items, name.glob.count)
					     : xstrndup(name.literal.items, name.literal.count),
			.prefix = xstrndup(name.literal.items, name.prefix_length),
			.is_glob = name.is_glob,
			.span = scanner_since(scanner, start),
		};
	vector_free(&name.literal);
	vector_free(&name.glob);
	return err;
}

int pattern_parse(struct scanner *scanner, struct pattern *pattern)
{
	return read_pattern(scanner, 0, "a name or a glob", pattern);
}

bool pattern_matches(const struct pattern *pattern, const char *name)
{
	const char *prefix = pattern->prefix;
	size_t length = 0;

	while (prefix[length] && prefix[length] == name[length])
		length++;
	if (prefix[length])
		return false;
	return pattern->is_glob ? !fnmatch(pattern->text, name, 0) : !name[length];
}

void pattern_free(struct pattern *pattern)
{
	free(pattern->text);
	free(pattern->prefix);
	*pattern = (struct pattern){ 0 };
}

static struct pattern copy_pattern(const struct pattern *pattern)
{
	struct pattern copy = *pattern;

	if (pattern->text) {
		copy.text = xstrdup(pattern->text);
		copy.prefix = xstrdup(pattern->prefix);
	}
	return copy;
}

/* Moves a name into place->source. */
static int set_source(struct scanner *scanner, struct place *place, struct pattern *source)
{
	int err = 0;

	if (source->is_glob)
		err = scanner_fail(scanner, source->span,
				   "a source file or version cannot be a glob");
	else if (place->source)
		err = scanner_fail(scanner, source->span, "a place has only one source file");
	else
		place->source = xstrdup(source->text);
	pattern_free(source);
	return err;
}

static int parse_source(struct scanner *scanner, struct place *place)
{
	struct pattern source;

	if (!scanner_take(scanner, "@"))
		return 0;
	place->default_version = scanner_take(scanner, "@");

	int err = read_pattern(scanner, ENDS_AT_COLON | ENDS_AT_SUFFIX,
			       "a source file or a symbol version", &source);

	return err ?: set_source(scanner, place, &source);
}

static int parse_number(struct scanner *scanner, struct place *place, const char *what)
{
	const char *digits = scanner_rest(scanner);
	struct span span = { scanner->at,
			     scanner->at + (uint32_t)strcspn(digits, "@:;%+, \t\r\n") };
	char *end;

	errno = 0;
	place->number = strtoull(digits, &end, place->kind == PLACE_LINE ? 10 : 0);
	if (!isdigit((unsigned char)*digits) || end != scanner->text + span.end)
		return scanner_fail(scanner, span, "expected %s", what);
	if (errno || place->number > INT32_MAX)
		return scanner_fail(scanner, span, "this number is too large");
	scanner->at = span.end;
	return 0;
}

/* The rest of the word, commas included; in double quotes it may have blanks. */
static int parse_line_pattern(struct scanner *scanner, struct place *place)
{
	const char *rest = scanner_rest(scanner);
	bool quoted = *rest == '"';
	size_t end = quoted;

	while (rest[end] && (quoted ? rest[end] != '"' : !is_blank(rest[end])))
		end += rest[end] == '\\' && rest[end + 1] ? 2 : 1;
	if (quoted && !rest[end])
		return scanner_fail(scanner, scanner_peek(scanner), "this quote is never closed");
	if (end == quoted)
		return scanner_fail(scanner, scanner_since(scanner, scanner->at),
				    "expected a pattern for the source line");
	place->line_pattern = xstrndup(rest + quoted, end - quoted);
	scanner->at += (uint32_t)end + quoted;
	return 0;
}

static int parse_suffix(struct scanner *scanner, struct place *place)
{
	uint32_t start = scanner->at;

	if (scanner_take(scanner, ":")) {
		place->kind = PLACE_LINE;
		return parse_number(
			scanner, place,
			"a line number; a marker is written sdt:PROVIDER:NAME, and a function of one module elf:MODULE:FUNC");
	}
	if (scanner_take(scanner, "+")) {
		place->kind = PLACE_OFFSET;
		return parse_number(scanner, place, "an offset in bytes");
	}
	if (scanner_take(scanner, ";")) {
		place->kind = PLACE_PATTERN;
		return parse_line_pattern(scanner, place);
	}
	if (scanner_take(scanner, "%")) {
		place->kind = PLACE_RETURN;
		if (!scanner_span_is(scanner, scanner_take_identifier(scanner), "return"))
			return scanner_fail(scanner, scanner_since(scanner, start),
					    "expected %%return");
	}
	return 0;
}

static int parse_code_place(struct scanner *scanner, struct place *place)
{
	int err = read_pattern(scanner, ENDS_AT_COLON | ENDS_AT_SUFFIX,
			       "a place: a function, FILE:LINE or sdt:PROVIDER:NAME", &place->name);

	err = err ?: parse_source(scanner, place);
	err = err ?: parse_suffix(scanner, place);
	err = err ?: parse_source(scanner, place);
	if (err)
		return err;
	if ((place->kind != PLACE_LINE && place->kind != PLACE_PATTERN) || place->source ||
	    !strpbrk(place->name.text, "./"))
		return 0;
	if (place->kind == PLACE_LINE && !place->number)
		return scanner_fail(scanner, scanner_since(scanner, place->name.span.end + 1),
				    "a file's lines count from 1");
	return set_source(scanner, place, &place->name);
}

static int parse_module(struct scanner *scanner, struct place *place)
{
	int err = read_pattern(scanner, ENDS_AT_COLON, "a module: a path, a file name or a glob",
			       &place->module);

	if (!err && !scanner_take(scanner, ":"))
		return scanner_fail(scanner, scanner_since(scanner, scanner->at),
				    "expected ':' and a place, as in elf:MODULE:FUNC");
	return err;
}

static int parse_marker(struct scanner *scanner, struct place *place)
{
	place->kind = PLACE_MARKER;

	int err = read_pattern(scanner, ENDS_AT_COLON, "a provider", &place->name);

	/* Each further field moves the earlier ones to the left. */
	while (!err && !place->module.text && scanner_take(scanner, ":")) {
		place->module = place->provider;
		place->provider = place->name;
		place->name = (struct pattern){ 0 };
		err = read_pattern(scanner, ENDS_AT_COLON, "a marker's name", &place->name);
	}
	if (!err && !place->provider.text)
		return scanner_fail(scanner, scanner_since(scanner, scanner->at),
				    "expected ':' and a name, as in sdt:PROVIDER:NAME");
	return err;
}

/* A glob may stand for both parts, as LTTng's do. */
static int parse_tracepoint(struct scanner *scanner, struct place *place)
{
	place->kind = PLACE_TRACEPOINT;

	int err = read_pattern(scanner, ENDS_AT_COLON, "a provider", &place->name);

	if (err)
		return err;
	if (scanner_take(scanner, ":")) {
		place->provider = place->name;
		place->name = (struct pattern){ 0 };
		return read_pattern(scanner, ENDS_AT_COLON, "a tracepoint's name", &place->name);
	}
	if (place->name.is_glob)
		return 0;
	return scanner_fail(scanner, scanner_since(scanner, scanner->at),
			    "expected ':' and a name, as in ust:PROVIDER:NAME");
}

/* `elf::parse` is a name. */
static bool take_scheme(struct scanner *scanner, const char *scheme)
{
	return !strncmp(scanner_rest(scanner), scheme, 4) && scanner_rest(scanner)[4] != ':' &&
	       scanner_take(scanner, scheme);
}

static int parse_any_place(struct scanner *scanner, struct place *place)
{
	if (take_scheme(scanner, "ust:"))
		return parse_tracepoint(scanner, place);
	if (take_scheme(scanner, "sdt:"))
		return parse_marker(scanner, place);

	int err = take_scheme(scanner, "elf:") ? parse_module(scanner, place) : 0;

	return err ?: parse_code_place(scanner, place);
}

static const char *describe_form(const struct place *place)
{
	if (place->kind == PLACE_MARKER)
		return "a marker is written sdt:[MODULE:]PROVIDER:NAME";
	if (place->kind == PLACE_TRACEPOINT)
		return "a tracepoint is written ust:PROVIDER:NAME";
	return "a place has only one line, offset, pattern or %return";
}

int place_parse(struct scanner *scanner, struct place *place)
{
	*place = (struct place){ .span.start = scanner_skip_blanks(scanner) };

	int err = parse_any_place(scanner, place);

	place->span.end = scanner->at;
	if (!err && !ends_word(*scanner_rest(scanner)))
		err = scanner_fail(scanner, scanner_peek(scanner), "%s", describe_form(place));
	if (err)
		place_free(place);
	return err;
}

int place_parse_end(struct scanner *scanner, const struct place *start, struct place *place)
{
	int err = place_parse(scanner, place);

	if (!err && start->provider.text && place->kind == PLACE_ENTRY && !place->module.text &&
	    !place->source) {
		place->kind = start->kind;
		place->module = copy_pattern(&start->module);
		place->provider = copy_pattern(&start->provider);
	}
	return err;
}

void place_free(struct place *place)
{
	pattern_free(&place->module);
	pattern_free(&place->provider);
	pattern_free(&place->name);
	free(place->source);
	free(place->line_pattern);
	*place = (struct place){ 0 };
}

static bool needs_quotes(const char *name)
{
	for (; *name; name++)
		if (!strncmp(name, "::", 2))
			name++;
		else if (!is_identifier_char(*name) && !strchr("./-~", *name))
			return true;
	return false;
}

char *place_quote(const char *name)
{
	if (!needs_quotes(name))
		return xstrdup(name);

	char *quoted = xcalloc(2 * strlen(name) + 3, 1), *end = quoted;

	*end++ = '"';
	for (; *name; name++) {
		if (*name == '"' || *name == '\\')
			*end++ = '\\';
		*end++ = *name;
	}
	*end = '"';
	return quoted;
}
