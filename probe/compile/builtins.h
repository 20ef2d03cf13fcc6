/* The names that mean something without debug information. They hide the program's own. */
#pragma once

#include "probe/rule/rule.h"

enum builtin {
	BUILTIN_NONE,
	BUILTIN_ARGUMENT,
	BUILTIN_RETVAL,
	BUILTIN_PID,
	BUILTIN_TID,
	BUILTIN_CPU,
	BUILTIN_COMM,
	BUILTIN_CALLER,
	BUILTIN_USER_CALLER,
	BUILTIN_NULL,
	BUILTIN_FALSE,
	BUILTIN_TRUE,
};

/* What a node of one of the rule's expressions names. Sets `position` for argN. */
enum builtin builtin_named(const struct rule *rule, const struct expression *node,
			   unsigned *position);

/* "; did you mean 'caller'?", or "". The caller frees it. */
char *builtin_hint(const char *name);
