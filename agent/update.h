/*
 * Bringing a program into line with the rules.
 *
 * It is sent three bursts of commands: the maps; an enabler for each rule, and questions about
 * ifuncs; and the patch tables. Only what is new to it is sent. The runtime ignores what it has
 * already, so an agent that takes a program over can simply send everything.
 */
#pragma once

#include "agent/program.h"

/* Sets program->update until the program has answered everything. */
void update_begin(struct program *program);

/* After its commands have been cancelled. */
void update_free(struct update *update);
