#include "probe/compile/builtins.h"

#include <string.h>

#include "util/text.h"

#define MAX_POSITION_DIGITS 2

static const char *const names[] = {
	[BUILTIN_ARGUMENT] = "arg0", [BUILTIN_RETVAL] = "retval",
	[BUILTIN_PID] = "pid",	     [BUILTIN_TID] = "tid",
	[BUILTIN_CPU] = "cpu",	     [BUILTIN_COMM] = "comm",
	[BUILTIN_CALLER] = "caller", [BUILTIN_USER_CALLER] = "user_caller",
	[BUILTIN_NULL] = "NULL",     [BUILTIN_FALSE] = "false",
	[BUILTIN_TRUE] = "true",
};

static bool names_argument(const char *name, unsigned *position)
{
	if (strncmp(name, "arg", strlen("arg")) != 0)
		return false;

	const char *digits = name + strlen("arg");
	size_t count = strspn(digits, "0123456789");

	*position = (unsigned)strtoul(digits, NULL, 10);
	return count && count <= MAX_POSITION_DIGITS && !digits[count];
}

enum builtin builtin_named(const struct rule *rule, const struct expression *node,
			   unsigned *position)
{
	enum place_kind place = rule->place.kind;

	if (node->kind != EXPRESSION_NAME)
		return BUILTIN_NONE;
	if (place != PLACE_TRACEPOINT && names_argument(node->text, position))
		return BUILTIN_ARGUMENT;
	/* Inside a function it can only be a local variable, which is a common name for one. */
	if (strcmp(node->text, names[BUILTIN_RETVAL]) == 0 && place != PLACE_ENTRY &&
	    place != PLACE_RETURN)
		return BUILTIN_NONE;
	for (enum builtin builtin = BUILTIN_RETVAL; builtin < ARRAY_SIZE(names); builtin++)
		if (strcmp(node->text, names[builtin]) == 0)
			return builtin;
	return BUILTIN_NONE;
}

char *builtin_hint(const char *name)
{
	struct near_names near = { .wanted = name };

	if (strcmp(name, names[BUILTIN_RETVAL]) == 0)
		return xstrdup("; a result needs the place FUNC or FUNC%return");
	for (enum builtin builtin = BUILTIN_ARGUMENT; builtin < BUILTIN_NULL; builtin++)
		near_names_offer(&near, names[builtin]);
	return near_names_hint(&near);
}
