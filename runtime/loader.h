/*
 * Following dlopen and dlclose. Wrapping those would change whose run path the loader searches,
 * so we listen where debuggers do: the loader tells them of each change before any constructor.
 */
#pragma once

#include "runtime/arch/arch.h"
#include "runtime/modules.h"

/*
 * From now on, forgets the modules that go, and calls `welcome` when there are new ones: on the
 * thread that loads them, without the control lock.
 */
int loader_watch(void (*welcome)(void));

/* Whether that is certain. Needs the control lock. */
bool loader_has_relocated(struct module *module);

/*
 * Makes a module that is not yet relocated new again once it is, just before its constructors.
 * Needs the control lock.
 */
int loader_defer(struct module *module);

/* Has the hook called once the module's destructors have run. Needs the control lock. */
int loader_after_destructors(struct module *module, struct hook *hook);
