/*
 * Finds where control enters a line or an inlined copy in code that gcc has optimised.
 *
 * However it moves instructions, gcc leaves a mark in the line table where each statement and each
 * inlined copy begins, and copies the mark with the code. A mark enters its line if the mark before
 * it, within the same function's source, was of another line.
 */
#pragma once

#include "probe/dwarf/survey.h"

/* The traces are all those of one line. */
void enter_line_by_marks(struct entries *entries, struct survey *survey, struct traces line);

/* Counts every pass of one mark. */
void enter_mark(struct entries *entries, struct survey *survey, const struct trace *mark);
