#include "abi/event.h"

#include <errno.h>
#include <string.h>

#define EVERY_LOGLEVEL (-1)

/* Steps over a backslash that escapes something. */
static const char *unescape(const char *pattern)
{
	return pattern[0] == '\\' && pattern[1] ? pattern + 1 : pattern;
}

static bool has_wildcard(const char *pattern)
{
	for (; *pattern; pattern = unescape(pattern) + 1)
		if (*pattern == '*')
			return true;
	return false;
}

/* Only the latest star ever needs to take more: what an earlier one could take, it can too. */
bool abi_pattern_matches(const char *pattern, const char *name)
{
	const char *after_star = NULL, *taken_until = NULL;

	while (*name) {
		if (*pattern == '*') {
			after_star = ++pattern;
			taken_until = name;
		} else if (*unescape(pattern) == *name) {
			pattern = unescape(pattern) + 1;
			name++;
		} else if (after_star) {
			pattern = after_star;
			name = ++taken_until;
		} else {
			return false;
		}
	}
	while (*pattern == '*')
		pattern++;
	return *pattern == '\0';
}

/* Between their first and last stars, two patterns can always agree. */
bool abi_patterns_meet(const char *a, const char *b)
{
	const char *a_end, *b_end;

	while (*a && *a == *b && *a != '*')
		a++, b++;
	if (*a != '*' && *b != '*')
		return *a == *b;
	if (!strchr(a, '*') || !strchr(b, '*'))
		return *a == '*' ? abi_pattern_matches(a, b) : abi_pattern_matches(b, a);
	a_end = strchr(a, '\0');
	b_end = strchr(b, '\0');
	while (*a_end == *b_end && *a_end != '*')
		a_end--, b_end--;
	return *a_end == '*' || *b_end == '*';
}

static bool loglevel_matches(const struct tally_abi_event *event, int32_t loglevel)
{
	if (event->loglevel_type == TALLY_ABI_LOGLEVEL_ALL || event->loglevel == EVERY_LOGLEVEL)
		return true;
	if (event->loglevel_type == TALLY_ABI_LOGLEVEL_RANGE)
		return loglevel <= event->loglevel;
	return loglevel == event->loglevel;
}

bool abi_event_matches(const struct tally_abi_event *event, const char *name, int32_t loglevel)
{
	if (event->instrumentation != TALLY_ABI_TRACEPOINT || !loglevel_matches(event, loglevel))
		return false;
	return has_wildcard(event->name) ? abi_pattern_matches(event->name, name)
					 : strcmp(event->name, name) == 0;
}

bool abi_event_excludes(const struct tally_abi_event *event,
			const struct tally_abi_exclusion *exclusion, const char *name)
{
	if (!has_wildcard(event->name))
		return false;
	for (uint32_t i = 0; i < exclusion->count; i++)
		if (abi_pattern_matches(exclusion->names[i], name))
			return true;
	return false;
}

bool abi_event_fits(const struct tally_abi_event *event, const struct tally_abi_counter *counter)
{
	if (event->dimension_count != counter->dimension_count)
		return false;
	for (uint32_t i = 0; i < event->dimension_count; i++)
		if (event->dimensions[i].key_type != counter->dimensions[i].key_type)
			return false;
	return true;
}

uint32_t abi_event_argument(const struct tally_abi_event *event, uint32_t dimension)
{
	uint32_t earlier_integers = 0;

	if (event->dimensions[dimension].argument)
		return event->dimensions[dimension].argument - 1;
	for (uint32_t i = 0; i < dimension; i++)
		earlier_integers += event->dimensions[i].key_type == TALLY_ABI_KEY_INTEGER;
	return earlier_integers;
}

int abi_key_expand(const struct tally_abi_key_dimension *key, const char *provider,
		   const char *name, char *text, size_t size)
{
	size_t used = 0;

	for (uint32_t i = 0; i < key->token_count; i++) {
		const char *const parts[] = {
			[TALLY_ABI_TOKEN_STRING] = key->tokens[i].text,
			[TALLY_ABI_TOKEN_EVENT_NAME] = name,
			[TALLY_ABI_TOKEN_PROVIDER_NAME] = provider,
		};
		const char *part = parts[key->tokens[i].type];
		size_t length = strlen(part);

		if (length >= size - used)
			return -ENAMETOOLONG;
		memcpy(text + used, part, length + 1);
		used += length;
	}
	return (int)used;
}

static size_t token_text_size(const struct tally_abi_token *token)
{
	return token->type == TALLY_ABI_TOKEN_STRING ? strlen(token->text) + 1 : 0;
}

size_t abi_event_text_size(const struct tally_abi_event *event)
{
	size_t size = 0;

	for (uint32_t i = 0; i < event->dimension_count; i++)
		for (uint32_t j = 0; j < event->dimensions[i].token_count; j++)
			size += token_text_size(&event->dimensions[i].tokens[j]);
	return size;
}

void abi_event_copy(struct tally_abi_event *copy, char *text, const struct tally_abi_event *event)
{
	*copy = *event;
	for (uint32_t i = 0; i < copy->dimension_count; i++) {
		for (uint32_t j = 0; j < copy->dimensions[i].token_count; j++) {
			struct tally_abi_token *token = &copy->dimensions[i].tokens[j];
			size_t size = token_text_size(token);

			if (size > 0)
				token->text = memcpy(text, token->text, size);
			text += size;
		}
	}
}
