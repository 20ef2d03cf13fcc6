#include "probe/rule/loglevel.h"

#include <errno.h>
#include <string.h>

static const char *const names[LOGLEVEL_COUNT] = {
	"EMERG",	"ALERT",      "CRIT",		"ERR",		 "WARNING",
	"NOTICE",	"INFO",	      "DEBUG_SYSTEM",	"DEBUG_PROGRAM", "DEBUG_PROCESS",
	"DEBUG_MODULE", "DEBUG_UNIT", "DEBUG_FUNCTION", "DEBUG_LINE",	 "DEBUG",
};

const char *loglevel_name(int level)
{
	return level >= 0 && level < LOGLEVEL_COUNT ? names[level] : NULL;
}

static const char *after(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

int loglevel_from_name(const char *name)
{
	name = after(name, "TRACE_") ?: after(name, "LTTNG_UST_TRACEPOINT_LOGLEVEL_") ?: name;
	for (int level = 0; level < LOGLEVEL_COUNT; level++)
		if (strcmp(name, names[level]) == 0)
			return level;
	return -ENOENT;
}
