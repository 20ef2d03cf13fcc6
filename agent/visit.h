/*
 * The agent's side of one visit by a program.
 *
 * A program that is new is given the maps and an enabler for each rule. It tells of the modules
 * that it has loaded, answers what is asked about their ifuncs, gets a patch table for each, and is
 * let go. Commands are sent in bursts, so all that takes two round trips. The agent keeps nothing
 * between visits: every program numbers its handles alike.
 */
#pragma once

#include <tally/abi.h>

#include "agent/catalog.h"

struct visit;

struct visit *visit_begin(struct catalog *catalog, struct tally_abi_app *app);
void visit_notice(struct visit *visit, struct tally_abi_notice *notice);

/* After the application has been freed. */
void visit_free(struct visit *visit);
