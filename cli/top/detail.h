/* The pane that shows one row: a chart of its history, or the bars of a histogram. */
#pragma once

#include "cli/top/view.h"

#define DETAIL_LEAST_LINES 5

void detail_draw(const struct view *view, const struct board *board, int top, int lines);
