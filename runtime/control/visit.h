/*
 * Life under `tally stat`. The runtime visits the agent on the program's own thread, at start-up
 * and whenever libraries are loaded, and keeps no thread or descriptor in between.
 */
#pragma once

/* The address must last. */
void visit_start(const char *address);
