#include "runtime/ust/library.h"

#include "runtime/control/thread.h"
#include "runtime/libc/system.h"
#include "runtime/lock.h"
#include "runtime/patch/sites.h"
#include "runtime/process/exports.h"
#include "runtime/process/loader.h"

/* Unlike the public ones, these neither wait for readers nor take the loader's lock. */
#define ATTACH "lttng_ust_tp_probe_register_queue_release"
#define DETACH "lttng_ust_tp_probe_unregister_queue_release"
#define WAIT "lttng_ust_tp_probe_prune_release_queue"

static struct {
	void (*register_thread)(void), (*before)(void), (*in_parent)(void), (*in_child)(void);
} forking;

static struct module *awaited; /* the library, until its constructors are about to run */
static bool program_minds_forks;
static THREAD_LOCAL bool is_forking;

static const struct link_map *namespace_of(const struct link_map *link)
{
	while (link->l_prev)
		link = link->l_prev;
	return link;
}

/* In any namespace, if there is no user. */
static struct module *exporter(const struct module *user, const char *name)
{
	for (struct module *module = modules; module; module = module->next)
		if (exports_find(module->bias, module->link->l_ld, name) &&
		    (!user || namespace_of(module->link) == namespace_of(user->link)))
			return module;
	return NULL;
}

static void *find(const struct module *user, const char *name)
{
	const struct module *module = exporter(user, name);

	return module ? exports_find(module->bias, module->link->l_ld, name) : NULL;
}

bool ust_library_is_loaded(void)
{
	return exporter(NULL, ATTACH);
}

bool ust_library_find(const struct module *user, struct ust_library *library)
{
	*library = (struct ust_library){ find(user, ATTACH), find(user, DETACH), find(user, WAIT) };
	return library->attach && library->detach && library->wait;
}

static bool mentions(const struct module *module, const char *name)
{
	return exports_mention(module->bias, module->link->l_ld, name);
}

bool ust_library_notice(const struct module *module)
{
	static const char before_fork[] = "lttng_ust_before_fork";

	if (mentions(module, before_fork) &&
	    !exports_find(module->bias, module->link->l_ld, before_fork))
		__atomic_store_n(&program_minds_forks, true, __ATOMIC_RELAXED);
	return mentions(module, "lttng_ust_probe_register");
}

static void call(void *function)
{
	((void (*)(void))function)();
}

/* A thread's first hit takes a lock that is about to be held, and other handlers may hit. */
static void before_fork(void)
{
	is_forking = !__atomic_load_n(&program_minds_forks, __ATOMIC_RELAXED);
	if (!is_forking)
		return;
	thread_call_hidden(call, forking.register_thread);
	thread_call_hidden(call, forking.before);
}

static void in_parent(void)
{
	if (is_forking)
		thread_call_hidden(call, forking.in_parent);
}

static void in_child(void)
{
	if (is_forking)
		thread_call_hidden(call, forking.in_child);
}

/*
 * A provider's destructor waits for every thread that is inside a tracepoint. In a forked child,
 * that would be for ever, unless LTTng-UST is told of the fork. liblttng-ust-fork tells it, but a
 * program whose tracepoints were off had no need of that. The library is never unloaded.
 */
static void mind_forks(const struct module *user)
{
	forking.register_thread = find(user, "lttng_ust_urcu_register_thread");
	forking.before = find(user, "lttng_ust_urcu_before_fork");
	forking.in_parent = find(user, "lttng_ust_urcu_after_fork_parent");
	forking.in_child = find(user, "lttng_ust_urcu_after_fork_child");
	if (forking.register_thread && forking.before && forking.in_parent && forking.in_child)
		thread_at_fork(before_fork, in_parent, in_child);
}

/*
 * Half of a hit's cost is the read lock that the program takes around it, looking for its own
 * thread-local variable.
 */
static void hasten(void *context)
{
	const struct module *library = context;

	if (!library->sites)
		arch_relax_thread_locals(library);
}

static void library_starts(struct hook *hook, struct registers *registers)
{
	(void)hook, (void)registers;
	if (!control_lock())
		return;
	thread_call_hidden(hasten, awaited);
	awaited = NULL;
	sites_refresh();
	control_unlock();
}

/* At start-up, the program's allocator or a sanitizer may not be ready before the library is. */
void ust_library_prepare(const struct module *user)
{
	static struct hook hook = { library_starts };
	static bool is_prepared;
	struct module *library = exporter(user, ATTACH);

	if (is_prepared || namespace_of(user->link) != modules->link)
		return;
	is_prepared = true;
	mind_forks(user);
	if (library->is_permanent && !library->is_running &&
	    loader_precede(library, DT_INIT, &hook) == 0)
		awaited = library;
}

bool ust_library_is_awaited(void)
{
	return awaited;
}
