/*
 * Following dlopen and dlclose. Wrapping those would change whose run path the loader searches,
 * so we listen where debuggers do: the loader tells them of each change before any constructor.
 */
#pragma once

#include "runtime/arch/arch.h"
#include "runtime/process/modules.h"

/*
 * From now on, forgets the modules that go, and calls `welcome` when there are new ones: on the
 * thread that loads them, without the control lock.
 */
int loader_watch(void (*welcome)(void));

/*
 * At start-up: whether a library has made constructors run before ours. They may have started
 * threads, so every module then counts as running.
 */
bool loader_note_head_start(void);

/* Tells the agent of such a library, and of a watch that failed. */
void loader_tell_gaps(void);

/* Whether that is certain. Needs the control lock. */
bool loader_has_relocated(struct module *module);

/*
 * Makes a module that is not yet relocated new again once it is, just before its constructors.
 * Needs the control lock.
 */
int loader_defer(struct module *module);

/*
 * Has the hook called ahead of the module's DT_INIT, so before its constructors; or of its DT_FINI,
 * so after its destructors. Needs the control lock.
 */
int loader_precede(struct module *module, ElfW(Sxword) tag, struct hook *hook);
