#include "probe/dwarf/lazy.h"

#include <string.h>

#define BLANKS " \t\r\n\v\f"

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, BLANKS);
}

/* Steps over one UTF-8 character. */
static const char *next_character(const char *text)
{
	do
		text++;
	while ((*text & 0xc0) == 0x80);
	return text;
}

/* Tests a byte against the set after a `[`. Gives what follows the set, or NULL if it is bad. */
static const char *test_set(const char *set, unsigned char byte, bool *matches)
{
	bool negated = *set == '!', found = false;

	set += negated;
	do {
		unsigned char low = (unsigned char)*set, high = low;

		if (!low)
			return NULL;
		if (set[1] == '-' && set[2] && set[2] != ']') {
			set += 2;
			high = (unsigned char)*set;
		}
		if (low > high)
			return NULL;
		found |= low <= byte && byte <= high;
	} while (*++set != ']');
	*matches = found != negated;
	return set + 1;
}

const char *lazy_pattern_fault(const char *pattern)
{
	bool unused;

	while (*pattern) {
		char first = *pattern++;

		if (first == '\\' && !*pattern++)
			return "it ends in a backslash";
		if (first == '[' && !(pattern = test_set(pattern, 0, &unused)))
			return "a [ has no ], or a range in it runs backwards";
	}
	return NULL;
}

/* Matches one element other than `*`, and steps over it on both sides. */
static bool match_element(const char **pattern, const char **line)
{
	bool matches = true;

	if (!**pattern)
		return false;
	if (**pattern == '[') {
		*pattern = test_set(*pattern + 1, (unsigned char)**line, &matches);
	} else if (**pattern == '?') {
		++*pattern;
	} else {
		*pattern += **pattern == '\\';
		return *(*pattern)++ == *(*line)++;
	}
	*line = next_character(*line);
	return matches;
}

/* A blank means nothing even behind a backslash, which is how a rule has to spell it. */
static const char *skip_pattern_blanks(const char *pattern)
{
	pattern = skip_blanks(pattern);
	while (pattern[0] == '\\' && strchr(BLANKS, pattern[1]))
		pattern = skip_blanks(pattern + 1);
	return pattern;
}

bool lazy_pattern_matches(const char *pattern, const char *line)
{
	const char *after_star = NULL, *star_end = NULL;

	for (;;) {
		pattern = skip_pattern_blanks(pattern);
		line = skip_blanks(line);
		if (*pattern == '*') {
			after_star = ++pattern;
			star_end = line;
		} else if (!*line) {
			return !*pattern;
		} else if (!match_element(&pattern, &line)) {
			if (!after_star)
				return false;
			pattern = after_star;
			line = star_end = skip_blanks(next_character(star_end));
		}
	}
}
