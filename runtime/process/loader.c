#include "runtime/process/loader.h"

#include <errno.h>

#include "runtime/control/announce.h"
#include "runtime/grace.h"
#include "runtime/heap.h"
#include "runtime/hit/addresses.h"
#include "runtime/hit/peek.h"
#include "runtime/libc/system.h"
#include "runtime/lock.h"
#include "runtime/markers/markers.h"
#include "runtime/patch/code.h"
#include "runtime/patch/doors.h"
#include "runtime/patch/history.h"
#include "runtime/patch/sites.h"
#include "runtime/process/exports.h"
#include "runtime/process/relro.h"
#include "runtime/troubles.h"
#include "runtime/ust/sites.h"

/* A module whose DT_INIT leads here first. */
struct deferral {
	struct hook hook;
	struct module *module;
};

static void (*welcome_modules)(void);
static bool is_watched;
static const char *head_starter;

/* The loader makes one change at a time, under a lock of its own, which so guards this too. */
static bool is_locked_for_unmapping;

static void forget(struct module *gone)
{
	for (const struct module *module = gone; module; module = module->next_gone) {
		addresses_forget(module);
		/* Until now, a file that has taken its place would have passed for the module. */
		peek_unmapping_begin(module->start, module->end - module->start);
		peek_unmapping_end();
	}
	/* Better to lose the memory than to pull it from under a hit. */
	if (!gone || !grace_wait())
		return;
	while (gone) {
		struct module *module = gone;

		gone = module->next_gone;
		announce_gone(module);
		markers_forget(module);
		sites_forget(module);
		history_forget(module);
		doors_forget(module);
		code_blocks_free(module);
		heap_free(module->deferral);
		heap_free(module->provider_watch);
		module_free(module);
	}
}

/* Some releases of the loader tell of a module before they relocate it, and some after. */
bool loader_has_relocated(struct module *module)
{
	if (!module->is_relocated)
		module->is_relocated = module_describe(module) == 0 &&
				       relro_is_sealed(module, (uintptr_t)module->link->l_ld);
	return module->is_relocated;
}

/* Gives whether any module is new. */
static bool catch_up(void)
{
	bool any_new = false;

	forget(modules_update());
	for (struct module *module = modules; module; module = module->next) {
		/* The loader finishes relocating before anything can call it again. */
		module->is_relocated |= module->is_running;
		any_new |= module->is_new;
	}
	if (any_new)
		ust_sites_watch(true);
	return any_new;
}

static bool any_namespace_in(int state)
{
	for (const struct r_debug *space = loader_namespaces(); space;
	     space = loader_next_namespace(space))
		if ((int)space->r_state == state)
			return true;
	return false;
}

static void loader_changed(struct hook *hook, struct registers *registers)
{
	bool any_new;

	(void)hook, (void)registers;
	if (any_namespace_in(RT_ADD))
		return;
	if (!is_locked_for_unmapping && !control_lock()) {
		trouble(ABI_TROUBLE_UNOBSERVED, modules->name,
			"it was forked in the middle of a dlopen, so later libraries were missed");
		return;
	}
	/* Keep the lock while modules are unmapped, so that nobody patches one meanwhile. */
	is_locked_for_unmapping = any_namespace_in(RT_DELETE);
	if (is_locked_for_unmapping)
		return;
	any_new = catch_up();
	control_unlock();
	if (any_new)
		welcome_modules();
}

/* Gives a function near the module that calls the hook and then `function`. */
static int make_prefix(struct module *module, struct hook *hook, uintptr_t function,
		       uintptr_t *prefix)
{
	struct code_block *block;
	int err = code_block_new(module, ARCH_MAX_FRAGMENT, ARCH_MAX_FRAGMENT, 0, &block);

	if (err)
		return err;
	*prefix = stub_prefix(&block->writer, hook, function);
	return code_block_seal(block);
}

/* The function itself stays as it is, since a debugger puts its breakpoint there. */
static int retarget(struct module *loader, uintptr_t function)
{
	static struct hook hook = { loader_changed };
	uintptr_t prefix;
	size_t calls = 0;
	bool is_joined = !loader->is_permanent; /* so other threads may be in the loader */
	int err = make_prefix(loader, &hook, function, &prefix);

	if (!err)
		err = code_unprotect(loader);
	if (err)
		return err;
	if (is_joined)
		code_synchronize();
	for_each_segment(segment, loader)
		if (segment_is_code(segment))
			calls += arch_retarget_calls((uint8_t *)(loader->bias + segment->p_vaddr),
						     segment->p_filesz, function, prefix);
	if (is_joined)
		code_synchronize();
	code_protect(loader);
	return calls ? 0 : -ENOENT;
}

int loader_watch(void (*welcome)(void))
{
	const struct r_debug *debug = loader_namespaces();
	struct module *loader = modules;
	int err;

	while (loader && loader->bias != debug->r_ldbase)
		loader = loader->next;
	err = loader ? module_describe(loader) : -ENOENT;
	welcome_modules = welcome;
	ust_sites_watch(false);
	err = err ?: retarget(loader, debug->r_brk);
	is_watched = !err;
	return err;
}

/* Of the libraries that ask to be initialised first, the loader heeds the last that it maps. */
static const char *library_ahead_of_us(void)
{
	const char *name = NULL;

	for (const struct link_map *link = loader_namespaces()->r_map; link; link = link->l_next) {
		const ElfW(Dyn) *flags =
			link->l_ld ? exports_dynamic_entry(link->l_ld, DT_FLAGS_1) : NULL;

		if (flags && (flags->d_un.d_val & DF_1_INITFIRST))
			name = link->l_ld == _DYNAMIC ? NULL : link->l_name;
	}
	return name;
}

bool loader_note_head_start(void)
{
	head_starter = library_ahead_of_us();
	for (struct module *module = modules; module && head_starter; module = module->next)
		module->is_running = true;
	return head_starter;
}

void loader_tell_gaps(void)
{
	if (head_starter)
		trouble(ABI_TROUBLE_UNOBSERVED, head_starter,
			"it is linked with -z initfirst, so the constructors of libraries ran before counting began");
	if (!is_watched)
		trouble(ABI_TROUBLE_UNOBSERVED, modules->name,
			"its loader could not be watched, so any library that it loaded later was missed");
}

static void module_relocated(struct hook *hook, struct registers *registers)
{
	struct module *module = ((struct deferral *)hook)->module;

	(void)registers;
	if (!control_lock())
		return;
	module->is_relocated = module->is_new = true;
	control_unlock();
	welcome_modules();
}

int loader_precede(struct module *module, ElfW(Sxword) tag, struct hook *hook)
{
	ElfW(Dyn) *entry = exports_dynamic_entry(module->link->l_ld, tag);
	uintptr_t prefix;
	int err = entry ? module_describe(module) : -ENOENT;

	if (!err)
		err = make_prefix(module, hook, module->bias + entry->d_un.d_ptr, &prefix);
	return err ?: relro_store(module, (uintptr_t)&entry->d_un.d_ptr, prefix - module->bias);
}

int loader_defer(struct module *module)
{
	struct deferral *deferral;
	int err;

	if (loader_has_relocated(module) || module->is_running || module->deferral)
		return -EINVAL;
	deferral = heap_alloc(sizeof(*deferral));
	if (!deferral)
		return -ENOMEM;
	*deferral = (struct deferral){ { module_relocated }, module };
	err = loader_precede(module, DT_INIT, &deferral->hook);
	/* A module that has one is not taken to be running until its hook has been called. */
	if (err)
		heap_free(deferral);
	else
		module->deferral = deferral;
	return err;
}
