#include "report/names.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

/* Returns whether the name was free. */
static bool look_up(struct names *names, const char *name, const char *ending, bool take)
{
	char *whole = xasprintf("%s%s", name, ending);
	bool was_free;

	for (char *at = whole; names->ignore_case && *at; at++)
		*at = (char)tolower((unsigned char)*at);
	if (take)
		dictionary_add(&names->taken, whole, strlen(whole), &was_free);
	else
		was_free = !dictionary_find(&names->taken, whole, strlen(whole));
	free(whole);
	return was_free;
}

bool names_try(struct names *names, const char *name, const char *const *endings)
{
	if (!endings)
		return look_up(names, name, "", true);
	for (const char *const *ending = endings; *ending; ending++)
		if (!look_up(names, name, *ending, false))
			return false;
	for (; *endings; endings++)
		look_up(names, name, *endings, true);
	return true;
}

char *names_take(struct names *names, const char *name, const char *const *endings)
{
	struct dictionary_entry *repeats =
		dictionary_add(&names->repeats, name, strlen(name), NULL);
	char *candidate = xstrdup(name);

	while (!names_try(names, candidate, endings)) {
		free(candidate);
		candidate = xasprintf("%s_%" PRIu64, name, ++repeats->number + 1);
	}
	return candidate;
}

void names_free(struct names *names)
{
	dictionary_free(&names->taken);
	dictionary_free(&names->repeats);
}
