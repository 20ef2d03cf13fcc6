/*
 * Which pages are mapped from files. Any process may cut a file short, with no call in this one,
 * and a load from what it took away is then a fault.
 *
 * A page may be taken for a file's after it has ceased to be one, but never the other way round.
 * All but the first two functions are lock-free and safe in signal handlers.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* From now on it heeds file_pages_set(). Needs the control lock. */
int file_pages_start(void);

/* Adds those that are mapped now. */
int file_pages_survey(void);

/* Returns false if there was no memory to note them in. */
bool file_pages_set(uintptr_t start, size_t size, bool are_of_file);

bool file_pages_have(uintptr_t address);
