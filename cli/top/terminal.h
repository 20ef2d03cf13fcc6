/* The terminal: starting curses on it, its keys, and the signals that concern it. */
#pragma once

#include <stdio.h>

#include "cli/top/view.h"
#include "util/error.h"

struct terminal {
	int fd;
	int events; /* readable when there is something for terminal_read() */

	/* Private. */
	int signals;
	struct screen *screen;
};

/* Checks that it can show a screen, and leaves it as it is. */
int terminal_open(struct terminal *terminal, int fd, struct error *error);

/*
 * `other`, which may be -1, also makes `events` readable. With `takes_signals`, those that would
 * end us make the view quit.
 */
void terminal_enter(struct terminal *terminal, int other, bool takes_signals);
void terminal_leave(struct terminal *terminal);

/* Gives the view what has been typed. Returns whether the screen needs drawing. */
bool terminal_read(struct terminal *terminal, struct view *view, const struct board *board);
