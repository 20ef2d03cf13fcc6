/* Files of rules: all that `load`, `save` and --config know of their format. */
#pragma once

#include "agent/rule_list.h"

/* A line of the files that we write. One without it is taken to be of this format too. */
#define RULE_FILE_MARK "# Tally rules, format "
#define RULE_FILE_FORMAT "1"
#define RULE_FILE_HEADING RULE_FILE_MARK RULE_FILE_FORMAT "\n"

/*
 * Adds the rules as they are typed, each with its origin. "-" is standard input. Here and below,
 * `warn` hears of what is left out on the way from or to one of LTTng's session files.
 */
int rule_file_read(const char *path, struct rule_list *list, warn_fn *warn, struct error *error);

/* "-" is standard output. A name that ends in .lttng gets a session file. */
int rule_file_write(const char *path, const struct rule_list *list, warn_fn *warn,
		    struct error *error);

/* The rules in our own format, less the heading, for the caller to free. */
char *rule_file_text(const struct rule_list *list);
