/*
 * Calls into the LTTng-UST that the program has loaded, in the way that its own tracer makes them.
 * They allocate with the program's malloc, and are not counted.
 */
#pragma once

#include "runtime/process/modules.h"

struct ust_library {
	int (*attach)(const char *provider, const char *name, void (*function)(void), void *data,
		      const char *signature);
	int (*detach)(const char *provider, const char *name, void (*function)(void), void *data);
	/* Returns once no thread is in a function that has been detached. */
	void (*wait)(void);
};

/* All of these need the control lock. */

bool ust_library_is_loaded(void);

/* The one in the module's namespace. Its functions are for thread_call_hidden(). */
bool ust_library_find(const struct module *user, struct ust_library *library);

/* For each module, while the loader is held. Gives whether it may have providers. */
bool ust_library_notice(const struct module *module);

/* Comes between finding it and attaching. */
void ust_library_prepare(const struct module *user);

/* Whether it is too early to attach. The sites are refreshed once it no longer is. */
bool ust_library_is_awaited(void);
