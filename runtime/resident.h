/*
 * Life under an agent whose rules change: `tally agent`. The program stays connected, or connects
 * whenever an agent is there, and a forked child connects for itself.
 */
#pragma once

/* The address must last. Returns once the agent has set the program up, or has proved absent. */
void resident_start(const char *address, int silence_ms);
