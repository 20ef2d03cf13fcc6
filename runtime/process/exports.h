/* Finding a function in a loaded module's own symbol table: dlsym, without libc or interposers. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* The first entry of a dynamic section with this tag, or NULL. */
ElfW(Dyn) * exports_dynamic_entry(const ElfW(Dyn) * dynamic, ElfW(Sxword) tag);

/* What such an entry points to, or NULL. */
const void *exports_dynamic_table(uintptr_t bias, const ElfW(Dyn) * dynamic, ElfW(Sxword) tag);

void *exports_find(uintptr_t bias, const ElfW(Dyn) * dynamic, const char *name);

/* Whether the module exports or imports a symbol whose name ends so. */
bool exports_mention(uintptr_t bias, const ElfW(Dyn) * dynamic, const char *name);

/* exports_find() for an image that is mapped just as its file is laid out, such as the vDSO. */
void *exports_find_in_image(const ElfW(Ehdr) * image, const char *name);

/* The definition that the program gets. */
void *exports_find_first(const char *name);

/* The definition that the program would get if the runtime had none. */
void *exports_find_after_runtime(const char *name);

/* For a runtime that came by dlopen: that is libc's, and the modules after it may go. */
void exports_skip_to_libc(void);

void *exports_find_in_libc(const char *name);
