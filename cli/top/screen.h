/* Drawing the whole screen. */
#pragma once

#include "cli/top/view.h"

/* Scrolls the view, so that its cursor is in sight. */
void screen_draw(struct view *view, const struct board *board);
