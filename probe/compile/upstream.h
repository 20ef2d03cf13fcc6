/* A `ust:` rule, as far as liblttng-ust can carry it out by itself. */
#pragma once

#include "probe/compile/term.h"
#include "probe/rule/rule.h"

enum upstream_use {
	UPSTREAM_AS_NUMBER,
	UPSTREAM_AS_STRING,
	UPSTREAM_AS_EITHER,
};

struct upstream_field {
	char *name;
	enum upstream_use use;
};

/* For the tracepoints of one log level, or of all. */
struct upstream_enabler {
	int loglevel;	     /* or -1 */
	bytecode_t bytecode; /* empty if it accepts every hit */
	uint32_t relocations;
	VECTOR(struct upstream_field) fields;
};

struct upstream_rule {
	/* It may fit more tracepoints than the rule means: see rule_wants_event(). */
	char pattern[TALLY_ABI_NAME_SIZE];
	/* What is beyond liblttng-ust, such as "'by'"; then there is one enabler, with no filter.
	 */
	const char *obstacle;
	VECTOR(struct upstream_enabler) enablers;
};

void upstream_compile(const struct rule *rule, struct upstream_rule *result);
void upstream_free(struct upstream_rule *compiled);

/* Whether a part of the rule's filter is one number to liblttng-ust, at its first log level. */
bool upstream_constant(const struct rule *rule, const struct expression *node, uint64_t *value);
