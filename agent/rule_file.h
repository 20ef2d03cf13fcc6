/* Files of rules: all that `load`, `save` and --config know of their format. */
#pragma once

#include "agent/rule_list.h"

/* Adds the rules as they are typed, each with its origin. "-" is standard input. */
int rule_file_read(const char *path, struct rule_list *list, struct error *error);

/* "-" is standard output. */
int rule_file_write(const char *path, const struct rule_list *list, struct error *error);

/* The rules in our own format, for the caller to free. */
char *rule_file_text(const struct rule_list *list);
