/* Completion for the shells. complete.c describes what their scripts ask, and are told. */
#pragma once

#include "cli/cli.h"

/* The first argument of such a call: of tally, and then of the subcommand that it concerns. */
#define COMPLETE_OPTION "--complete"

void complete_word(const char *word, const char *description);

/* Answers for the last of the running command's arguments, which begin at argv[1]. */
void complete_arguments(int argc, char **argv, const char *shorts, const struct option *longs);
