/* The program and the libraries that the loader has mapped. Changes need the control lock. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

struct module {
	struct module *next;
	struct module *next_gone;
	const struct link_map *link;
	uint32_t id;
	uintptr_t bias;
	bool is_main;
	bool is_vdso;	   /* it has no file, so the agent reads its own */
	bool is_permanent; /* it was loaded at start-up, so it is never unloaded */
	bool is_relocated; /* for certain */
	bool is_running;   /* a thread may be in its code, so only live tables can be applied */
	bool is_new;	   /* the loader has just told of it */
	bool is_announced; /* to the agent that is connected */
	bool is_listed;	   /* by the loader; only within modules_update() */

	/* From module_open(). */
	ElfW(Phdr) * segments;
	size_t segment_count;
	uintptr_t start, end;

	/* What others have put in it. */
	struct code_block *blocks;
	struct site_set *sites;
	struct history *history;
	struct doors *doors;
	struct marker *markers;
	bool has_marker_stubs;
	struct deferral *deferral;
	struct provider_watch *provider_watch;
	const struct abi_table *symbols, *frames; /* the first tables that had some */

	char name[]; /* the loader's, or for the program the path that was passed to exec */
};

#define for_each_segment(segment, module)                       \
	for (const ElfW(Phdr) * (segment) = (module)->segments; \
	     (segment) < (module)->segments + (module)->segment_count; (segment)++)

static inline bool segment_is_code(const ElfW(Phdr) * segment)
{
	return segment->p_type == PT_LOAD && (segment->p_flags & PF_X);
}

/* In order of loading. Hits may walk it within a grace period, through modules_next(). */
extern struct module *modules;

/* The runtime's own file, as LD_PRELOAD names it. */
extern const char *runtime_path;

/* What the loader tells debuggers, for each of its namespaces in turn. */
const struct r_debug *loader_namespaces(void);
const struct r_debug *loader_next_namespace(const struct r_debug *space);

/* Lists what the process started with. */
void modules_start(void);

/* Catches up with the loader. Gives the modules that have gone, each for module_free(). */
struct module *modules_update(void);
void module_free(struct module *module);

struct module *module_by_id(uint32_t id);

/* Opens the file that the module was mapped from, and learns its segments. Gives a descriptor. */
int module_open(struct module *module);

/* Learns the segments, if that has not been done. */
int module_describe(struct module *module);

/* Whether the bytes at a run-time address lie in one segment that has all of the PF_ flags. */
bool module_holds(const struct module *module, uintptr_t address, size_t size, uint32_t flags);

static inline const struct module *modules_next(struct module *const *link)
{
	/* Pairs with the releases in append() and modules_update(). */
	return __atomic_load_n(link, __ATOMIC_ACQUIRE);
}
