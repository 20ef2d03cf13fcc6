/*
 * Life under an agent whose rules change: `tally agent`. The program stays connected, or connects
 * whenever an agent is there, and a forked child connects for itself.
 *
 * Under `tally stat -p` it is the same, but for one connection: when that ends, so do the counting
 * and the thread.
 */
#pragma once

/* The address must last. Returns once the agent has set the program up, or has proved absent. */
void resident_start(const char *address, int silence_ms);

/* For a program that a joined process has started. */
void resident_start_for_a_while(const char *address);

/* Within the dlopen that loads us, whose lock keeps other threads out of the loader. */
int resident_await_joining(void);

/* See tally_join(). */
int resident_join(const char *address, const char *path);
