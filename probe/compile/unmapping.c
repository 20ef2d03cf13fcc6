#include "probe/compile/unmapping.h"

#include <sys/syscall.h>

#include "probe/patch/system_calls.h"

#define UNMAPPING_TAG UINT32_MAX

static const uint32_t numbers[] = {
	SYS_mmap,	   SYS_munmap, SYS_mremap, SYS_mprotect,
	SYS_pkey_mprotect, SYS_brk,    SYS_shmdt,  SYS_madvise,
};

static bool has_every_call(const system_call_sites_t *sites)
{
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		bool found = false;

		vector_each(site, sites)
			found |= site->number == numbers[i];
		if (!found)
			return false;
	}
	return true;
}

static bool watches_syscall(const struct search *search)
{
	vector_each(site, &search->sites)
		if (site->binding.action == ABI_ACTION_WATCH_SYSCALL)
			return true;
	return false;
}

int unmapping_request_hooks(struct search *search, bool follows_pointers,
			    point_requests_t *requests, struct table_builder *table,
			    struct error *error)
{
	struct module *module = search->module;
	system_call_sites_t sites = { 0 };

	if (!follows_pointers && !module->is_libc && !module->is_loader)
		return 0;
	if (module->is_go) {
		table->flags |= ABI_TABLE_UNMAPS_UNSEEN;
		return 0;
	}

	int err = find_system_calls(module, numbers, ARRAY_SIZE(numbers), &sites, error);

	vector_each(site, &sites)
		vector_push(requests, (struct point_request){ .address = site->address,
							      .kind = POINT_SYSCALL,
							      .tag = UNMAPPING_TAG });
	if (!err && watches_syscall(search) && has_every_call(&sites))
		table->flags |= ABI_TABLE_WATCHES_UNMAPPING;
	vector_free(&sites);
	return err;
}

void unmapping_settle(const struct search *search, const point_requests_t *requests,
		      struct table_builder *table)
{
	bool refused = false;

	vector_each(request, requests)
		refused |= request->tag == UNMAPPING_TAG && request->refusal;
	vector_each(site, &search->sites)
		refused |= site->binding.action == ABI_ACTION_WATCH_SYSCALL && site->refusal;
	if (refused)
		table->flags =
			(table->flags & ~ABI_TABLE_WATCHES_UNMAPPING) | ABI_TABLE_UNMAPS_UNSEEN;
}
