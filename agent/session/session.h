/* LTTng's session files, as rules and back. */
#pragma once

#include "agent/rule_list.h"

/* Adds the rules of a file's text, and warns of all in it that they leave out. */
int session_read(const char *text, size_t size, const char *path, struct rule_list *list,
		 warn_fn *warn, struct error *error);

/* The rules must have names. Warns of each that the format cannot hold. */
int session_write(const char *path, const struct rule_list *list, warn_fn *warn,
		  struct error *error);
