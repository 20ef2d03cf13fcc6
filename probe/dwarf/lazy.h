/*
 * perf probe's lazy patterns: globs that must match a whole source line, and that ignore white
 * space in both the pattern and the line.
 */
#pragma once

#include <stdbool.h>

/* NULL, or a phrase that says what is wrong with the pattern. */
const char *lazy_pattern_fault(const char *pattern);

/* The pattern must have no fault. Takes time in proportion to the product of their lengths. */
bool lazy_pattern_matches(const char *pattern, const char *line);
