#include "agent/http/negotiate.h"

#include <strings.h>

struct word {
	const char *start;
	size_t length;
};

/* One item of a header's list, such as text/plain;version=0.0.4;q=0.5. */
struct item {
	struct word name, version;
	double quality;
};

/* What we can send. */
struct offer {
	const char *names[4];	 /* the most specific first */
	const char *versions[3]; /* that it satisfies */
};

struct verdict {
	double quality;
	size_t vagueness; /* the position of the name that matched */
};

static bool word_is(struct word word, const char *text)
{
	return word.length == strlen(text) && strncasecmp(word.start, text, word.length) == 0;
}

/* Reads up to the next of the `ends`, leaving out spaces and quotes. */
static struct word read_word(const char **at, const char *ends)
{
	struct word word = { *at + strspn(*at, " \t"), 0 };

	if (*word.start == '"') {
		word.length = strcspn(++word.start, "\"");
	} else {
		word.length = strcspn(word.start, ends);
		while (word.length && strchr(" \t", word.start[word.length - 1]))
			word.length--;
	}
	*at = word.start + word.length;
	*at += strcspn(*at, ends);
	return word;
}

static struct item read_item(const char **at)
{
	struct item item = { read_word(at, ",;"), .quality = 1 };

	while (**at == ';') {
		struct word name, value;

		++*at;
		name = read_word(at, ",;=");
		*at += **at == '=';
		value = read_word(at, ",;");
		if (word_is(name, "q"))
			item.quality = strtod(value.start, NULL);
		else if (word_is(name, "version"))
			item.version = value;
	}
	*at += **at == ',';
	return item;
}

/* The word's position in a list that ends with NULL, or SIZE_MAX. */
static size_t position_in(const char *const *list, struct word word)
{
	for (size_t i = 0; list[i]; i++)
		if (word_is(word, list[i]))
			return i;
	return SIZE_MAX;
}

/* The most specific item that matches decides. */
static struct verdict judge(const char *header, const struct offer *offer)
{
	struct verdict verdict = { 0, SIZE_MAX };

	while (*header) {
		struct item item = read_item(&header);
		size_t vagueness = position_in(offer->names, item.name);

		if (vagueness == SIZE_MAX ||
		    (item.version.length && position_in(offer->versions, item.version) == SIZE_MAX))
			continue;
		if (vagueness < verdict.vagueness ||
		    (vagueness == verdict.vagueness && item.quality > verdict.quality))
			verdict = (struct verdict){ item.quality, vagueness };
	}
	return verdict;
}

enum format negotiate_format(const char *accept)
{
	static const struct offer classic = { { "text/plain", "text/*", "*/*" }, { "0.0.4" } };
	static const struct offer modern = {
		{ "application/openmetrics-text", "application/*", "*/*" }, { "1.0.0", "0.0.1" }
	};
	struct verdict text = judge(accept, &classic), open = judge(accept, &modern);
	bool tie_won = open.quality == text.quality && open.quality > 0 && open.vagueness == 0;

	return open.quality > text.quality || tie_won ? FORMAT_OPENMETRICS : FORMAT_PROMETHEUS;
}

bool negotiate_gzip(const char *accept_encoding)
{
	static const struct offer gzip = { .names = { "gzip", "x-gzip", "*" } };
	static const struct offer identity = { .names = { "identity", "*" } };
	double quality = judge(accept_encoding, &gzip).quality;

	return quality > 0 && quality >= judge(accept_encoding, &identity).quality;
}
