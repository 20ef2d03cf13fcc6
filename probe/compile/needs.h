/* What a rule may ask of the runtime and of every module's table, whichever sites it finds. */
#pragma once

#include "probe/rule/rule.h"

struct rule_needs {
	bool result;	       /* it mentions retval */
	bool parameters;       /* it may mention the function's */
	bool names;	       /* it mentions a variable, member or type of the program's */
	bool spans;	       /* so some of its hits may be unfinished */
	bool symbols;	       /* it turns addresses into the names of functions */
	bool frames;	       /* it mentions user_caller */
	bool reads_memory;     /* if only the stack */
	bool follows_pointers; /* which are the program's, and may be bad */
};

struct rule_needs rule_needs(const struct rule *rule);

static inline bool rule_uses_spans(const struct rule *rule)
{
	return rule_needs(rule).spans;
}
