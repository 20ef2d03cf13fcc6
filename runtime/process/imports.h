/*
 * A runtime that came by dlopen is last in the loader's search, so its versions of libc's functions
 * (see aside.c) would never be called.
 */
#pragma once

/* Points the modules' imports of those at the runtime. The loader must be locked. */
void imports_take_over(void);
