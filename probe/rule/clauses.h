/* The part of a rule that follows its place. */
#pragma once

#include "probe/rule/rule.h"

/* Reads to the end of the text, into a rule that has its place. Fills in the defaults too. */
int clauses_parse(struct scanner *scanner, struct rule *rule);

/* A name that suits a file and a metric, made from some text of a rule. The caller frees it. */
char *name_from_text(const struct scanner *scanner, struct span span, const char *fallback);
