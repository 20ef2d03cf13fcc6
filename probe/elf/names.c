#include "probe/elf/names.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

#define MAX_DEMANGLED_LENGTH 32768
#define ANONYMOUS "(anonymous namespace)::"

/* Words that the demanglers write though the symbol does not spell them, each between blanks. */
static const char implied_words[] =
	" std allocator basic_string string char_traits basic_istream basic_ostream basic_iostream"
	" istream ostream iostream operator new delete co_await sizeof alignof decltype nullptr"
	" void bool char wchar_t char8_t char16_t char32_t short int long signed unsigned __int128"
	" float double __float128 _Float16 half const volatile restrict noexcept throw auto true"
	" false _Complex __vector anonymous namespace lambda unnamed type default arg parm this"
	" non virtual covariant return thunk to TLS init wrapper function for transaction clone"
	" global constructors destructors keyed deleting"
	" as closure shim vtable dyn fn mut unsafe extern str i8 i16 i32 i64 i128 isize u8 u16 u32"
	" u64 u128 usize f32 f64 ";

static bool is_word(const char *text, size_t length, const char *word)
{
	return strlen(word) == length && memcmp(text, word, length) == 0;
}

static bool is_clone_suffix(const char *text, size_t length)
{
	static const char *const words[] = { "constprop", "isra",   "lto_priv",	   "localalias",
					     "llvm",	  "__uniq", "specialized", "clone" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (is_word(text, length, words[i]))
			return true;
	return false;
}

enum symbol_role symbol_role(const char *symbol, size_t *length)
{
	enum symbol_role role = SYMBOL_FUNCTION;
	size_t end = strlen(symbol);
	const char *dot;

	*length = end;
	while ((dot = memrchr(symbol, '.', end)) && dot != symbol) {
		const char *word = dot + 1;
		size_t size = (size_t)(symbol + end - word);

		end = (size_t)(dot - symbol);
		if (size && strspn(word, "0123456789") == size)
			continue;
		if (is_word(word, size, "cold"))
			role = SYMBOL_COLD;
		else if (is_word(word, size, "part"))
			role = role == SYMBOL_COLD ? role : SYMBOL_PART;
		else if (!is_clone_suffix(word, size))
			return role;
		*length = end;
	}
	/* A number alone marks a nested function, or a local one renamed at link time. */
	*length = end;
	return role;
}

bool symbol_is_mangled(const char *symbol)
{
	return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

static void cut(char *from, const char *to)
{
	memmove(from, to, strlen(to) + 1);
}

static void remove_abi_tags(char *name)
{
	while ((name = strstr(name, "[abi:")) && strchr(name, ']'))
		cut(name, strchr(name, ']') + 1);
}

struct demangling {
	char text[MAX_DEMANGLED_LENGTH];
	size_t length;
	jmp_buf too_long;
};

/* A symbol can refer back to its own parts, so a short one may stand for terabytes. */
static void append_piece(const char *piece, size_t length, void *context)
{
	struct demangling *demangling = context;

	if (length > sizeof(demangling->text) - demangling->length)
		longjmp(demangling->too_long, 1);
	memcpy(demangling->text + demangling->length, piece, length);
	demangling->length += length;
}

static bool run_demanglers(const char *stem, int options, struct demangling *demangling)
{
	if (setjmp(demangling->too_long))
		return false;
	/* Rust first, as its older symbols are also valid C++ ones. */
	demangling->length = 0;
	if (rust_demangle_callback(stem, options, append_piece, demangling))
		return true;
	demangling->length = 0;
	return cplus_demangle_v3_callback(stem, options, append_piece, demangling);
}

/* Takes a symbol without suffixes. Gives NULL if it is not a mangled one. */
static char *demangle(const char *stem, bool with_parameters)
{
	int options = DMGL_ANSI | (with_parameters ? DMGL_PARAMS | DMGL_RET_DROP : 0);
	struct demangling demangling;

	if (!symbol_is_mangled(stem) || !run_demanglers(stem, options, &demangling))
		return NULL;

	char *name = xstrndup(demangling.text, demangling.length);

	remove_abi_tags(name);
	return name;
}

char *symbol_source_name(const char *symbol, bool with_parameters)
{
	size_t length;

	symbol_role(symbol, &length);

	char *stem = xstrndup(symbol, length), *name = demangle(stem, with_parameters);

	if (!name)
		return stem;
	free(stem);
	return name;
}

static bool is_complete_variant(const char *symbol)
{
	return is_gnu_v3_mangled_ctor(symbol) == gnu_v3_complete_object_ctor ||
	       is_gnu_v3_mangled_dtor(symbol) == gnu_v3_complete_object_dtor;
}

char *symbol_of_complete_variant(const char *symbol)
{
	if (!symbol_is_mangled(symbol))
		return NULL;
	for (const char *at = symbol + 1; (at = strpbrk(at + 1, "24"));) {
		if ((at[-1] != 'C' && at[-1] != 'D') || is_complete_variant(symbol))
			continue;

		char *complete = xstrdup(symbol);

		complete[at - symbol] = '1';
		if (is_complete_variant(complete))
			return complete;
		free(complete);
	}
	return NULL;
}

static bool opens_template(const char *name, const char *at)
{
	if (*at != '<' || at == name || (at - name >= 8 && strncmp(at - 8, "operator", 8) == 0))
		return false;
	return is_identifier_char(at[-1]) || at[-1] == ' ';
}

static const char *template_end(const char *at)
{
	unsigned depth = 0;

	do {
		depth += *at == '<';
		depth -= *at == '>' && at[-1] != '-';
		at++;
	} while (depth && *at);
	return at;
}

/* Takes out what a programmer would not write: template arguments and anonymous namespaces. */
static bool matches_simplified(const struct pattern *pattern, const char *name, bool last_only)
{
	char *simple = xstrdup(name), *to = simple;

	for (const char *at = name; *at;) {
		bool turbofish = strncmp(at, "::<", 3) == 0 && strncmp(at, "::<impl ", 8) != 0;
		const char *end = turbofish		     ? template_end(at + 2)
				  : opens_template(name, at) ? template_end(at)
							     : NULL;

		if (end && (!last_only || !*end || *end == '('))
			at = end;
		else if (strncmp(at, ANONYMOUS, strlen(ANONYMOUS)) == 0)
			at += strlen(ANONYMOUS);
		else
			*to++ = *at++;
	}
	while (to > simple && to[-1] == ' ')
		to--;
	*to = '\0';

	bool matches = pattern_matches(pattern, simple);

	free(simple);
	return matches;
}

static bool equal_but_for_blanks(const char *a, const char *b)
{
	for (;; a++, b++) {
		a += strspn(a, " ");
		b += strspn(b, " ");
		if (*a != *b || !*a)
			return *a == *b;
	}
}

static bool matches_source_name(const struct pattern *pattern, const char *name)
{
	if (pattern->is_glob ? pattern_matches(pattern, name)
			     : equal_but_for_blanks(pattern->text, name))
		return true;
	return strpbrk(name, "<(") && (matches_simplified(pattern, name, true) ||
				       matches_simplified(pattern, name, false));
}

/* `run` is some letters of the pattern; an end that no wildcard follows is the end of a word. */
static void consider_needle(struct name_matcher *matcher, const char *run, size_t length,
			    bool open_start, bool open_end)
{
	char *word =
		xasprintf("%s%.*s%s", open_start ? "" : " ", (int)length, run, open_end ? "" : " ");

	if (!strstr(implied_words, word) && !isdigit((unsigned char)*run) &&
	    matcher->needle_count < NAME_MATCHER_MAX_NEEDLES)
		matcher->needles[matcher->needle_count++] = (struct name_needle){
			xstrndup(run, length),
			run == matcher->pattern->text || strchr(":<(,~", run[-1]),
		};
	free(word);
}

static void find_needles(struct name_matcher *matcher)
{
	const char *text = matcher->pattern->text;

	/* Rust encodes the whole of a word that has other letters than ASCII's. */
	for (const char *at = text; *at; at++)
		if (!isascii(*at))
			return;
	for (const char *at = text; *at && *at != '['; at++) {
		const char *run = at;

		while (is_identifier_char(*at))
			at++;
		if (at > run)
			consider_needle(matcher, run, (size_t)(at - run),
					run > text && strchr("*?", run[-1]),
					*at && strchr("*?[", *at));
		if (!*at || *at == '[')
			break;
	}
}

/* The parentheses of `operator()` and of an anonymous namespace hold no parameters. */
static bool has_parameters(const char *text)
{
	for (const char *at = text; (at = strchr(at, '(')); at++)
		if (strncmp(at, ANONYMOUS, strlen(ANONYMOUS)) != 0 &&
		    (at - text < 8 || strncmp(at - 8, "operator", 8) != 0))
			return true;
	return false;
}

void name_matcher_init(struct name_matcher *matcher, const struct pattern *pattern)
{
	*matcher = (struct name_matcher){
		.pattern = pattern,
		.has_parameters = has_parameters(pattern->text),
		.has_dot = strchr(pattern->text, '.'),
	};
	find_needles(matcher);
}

void name_matcher_free(struct name_matcher *matcher)
{
	for (size_t i = 0; i < matcher->needle_count; i++)
		free(matcher->needles[i].text);
}

/* The quick test that nearly every symbol fails. */
static bool may_match(const struct name_matcher *matcher, const char *symbol)
{
	const char *prefix = matcher->pattern->prefix;

	if (!symbol_is_mangled(symbol))
		return !*prefix ||
		       (*prefix == *symbol && strncmp(prefix, symbol, strlen(prefix)) == 0);
	for (size_t i = 0; i < matcher->needle_count; i++)
		if (!strstr(symbol, matcher->needles[i].text))
			return false;
	return true;
}

/*
 * `delete p` may run the destructor that deletes and then the plain one, which have one name. They
 * get two, so that neither count holds one object twice.
 */
static const char *keep_event(const char *stem, const char *name, struct arena *arena)
{
	if (!strstr(stem, "D0E") || is_gnu_v3_mangled_dtor(stem) != gnu_v3_deleting_dtor)
		return arena_string(arena, name);

	char *marked = xasprintf("%s [deleting]", name);
	const char *event = arena_string(arena, marked);

	free(marked);
	return event;
}

static const char *match_demangled(const struct pattern *pattern, const char *stem,
				   bool with_parameters, struct arena *arena)
{
	char *name = demangle(stem, with_parameters);
	const char *event = NULL;

	if (name && matches_source_name(pattern, name))
		event = keep_event(stem, name, arena);
	else if (name && symbol_is_mangled(pattern->prefix) && pattern_matches(pattern, stem))
		event = pattern->is_glob ? keep_event(stem, name, arena) : pattern->text;
	else if (!name && pattern_matches(pattern, stem))
		event = arena_string(arena, stem);
	free(name);
	return event;
}

/* Parentheses may also be a part of the name, as in a lambda's or a template's arguments. */
static const char *match_stem(const struct name_matcher *matcher, const char *stem,
			      struct arena *arena)
{
	const char *event = match_demangled(matcher->pattern, stem, false, arena);

	if (!event && matcher->has_parameters)
		event = match_demangled(matcher->pattern, stem, true, arena);
	return event;
}

bool name_matcher_try(const struct name_matcher *matcher, const char *symbol, struct arena *arena,
		      struct name_match *match)
{
	size_t length;

	/* The linker mold gives PLT stubs symbols. */
	if (!may_match(matcher, symbol) || strstr(symbol, "$plt"))
		return false;
	*match = (struct name_match){ .role = symbol_role(symbol, &length) };
	if (symbol[length]) {
		char *stem = xstrndup(symbol, length);

		match->event = match_stem(matcher, stem, arena);
		free(stem);
	} else {
		match->event = match_stem(matcher, symbol, arena);
	}
	if (!match->event && symbol[length] && matcher->has_dot &&
	    pattern_matches(matcher->pattern, symbol)) {
		match->event = symbol;
		match->by_suffix = true;
	}
	return match->event;
}
