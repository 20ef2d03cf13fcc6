#include "runtime/patch/sites.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "abi/event.h"
#include "runtime/heap.h"
#include "runtime/hit/hits.h"
#include "runtime/hit/peek.h"
#include "runtime/process/syscalls.h"
#include "runtime/troubles.h"
#include "runtime/ust/sites.h"

static char key_text[TALLY_KEY_MAX];

/* The row of a site that is off: every CPU is sent to the hook, which does nothing. */
static const uintptr_t *closed_row;

static int map_table(const struct module *module, int fd, uint64_t size, void **file,
		     struct abi_table *table)
{
	struct stat status;
	int err;

	if (fstat(fd, &status) != 0 || size > (uint64_t)status.st_size)
		return -EINVAL;
	*file = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);
	if (*file == MAP_FAILED)
		return -errno;
	err = abi_table_decode(*file, size, table);
	if (!err && module->is_running && !(table->flags & ABI_TABLE_LIVE))
		err = -EBUSY;
	if (err)
		munmap(*file, size);
	else
		peek_trust(*file, size);
	return err;
}

int sites_load(struct module *module, int fd, uint64_t size, struct site_set **out)
{
	struct abi_table table = { 0 };
	struct site_set *set;
	void *file;
	int err = map_table(module, fd, size, &file, &table);

	if (err)
		return err;
	if (!closed_row)
		closed_row = heap_alloc(tally_row_length() * sizeof(*closed_row));
	set = closed_row ? heap_alloc(sizeof(*set) +
				      table.counts[ABI_TABLE_BINDINGS] * sizeof(*set->sites))
			 : NULL;
	if (!set) {
		munmap(file, size);
		return -ENOMEM;
	}
	*set = (struct site_set){ .next = module->sites,
				  .file = file,
				  .file_size = size,
				  .table = table,
				  .module = module };
	*out = module->sites = set;
	return 0;
}

/* The first label, in key_text. */
static int expand_key(const struct site_set *set, const struct abi_binding *binding,
		      const struct enabler *enabler)
{
	return abi_key_expand(&enabler->event.dimensions[0], set->table.data + binding->provider,
			      set->table.data + binding->name, key_text, sizeof(key_text));
}

void site_skip(const struct site_set *set, const struct abi_binding *binding,
	       const struct session *session, const char *reason)
{
	const struct enabler *enabler = session_site_enabler(session, binding->token);

	if (binding->action == ABI_ACTION_WATCH_SYSCALL)
		syscalls_unwatched();
	else if (enabler && expand_key(set, binding, enabler) >= 0)
		trouble_skip(binding->token, key_text, reason);
	else if (enabler)
		trouble_skip(binding->token, set->table.data + binding->name, reason);
}

static bool is_plain_count(const struct site *site)
{
	const struct abi_binding *binding = site->binding;

	return binding->action == ABI_ACTION_COUNT && !site->is_histogram &&
	       !binding->filter.size && !binding->amount.size && !binding->labels.count &&
	       binding->weight == (int8_t)binding->weight;
}

static bool make_site(struct site *site, const struct enabler *enabler)
{
	int length = expand_key(site->set, site->binding, enabler);

	if (length < 0)
		return false;
	site->event = (struct tally_part){ key_text, (size_t)length };
	site->maps = enabler_counter(enabler)->maps;
	site->is_histogram = tally_map_options(site->maps->values)->kind == TALLY_HISTOGRAM;
	site->weight = site->binding->weight;
	site->is_inline = is_plain_count(site);
	if (site->is_inline) {
		hits_prepare_inline(site);
		site->event.text = NULL;
	} else {
		site->event.text = heap_copy(key_text, (size_t)length + 1);
		if (!site->event.text || hits_prepare(site) != 0)
			return false;
	}
	site->enabler = enabler;
	return true;
}

bool site_is_new(const struct site *earlier, const struct abi_binding *binding,
		 const struct session *session)
{
	bool watches = binding->action == ABI_ACTION_WATCH_SYSCALL;

	for (; earlier; earlier = earlier->next_at_point)
		if (watches ? earlier->binding->action == ABI_ACTION_WATCH_SYSCALL
			    : earlier->enabler && earlier->binding->token == binding->token)
			return false;
	return watches || session_site_enabler(session, binding->token);
}

struct site *site_make(struct site_set *set, const struct abi_binding *binding,
		       const struct session *session)
{
	const struct enabler *enabler = session_site_enabler(session, binding->token);
	struct site *site = &set->sites[binding - set->table.bindings];

	site->set = set;
	site->binding = binding;
	if (!enabler || binding->action == ABI_ACTION_WATCH_SYSCALL)
		return NULL;
	if (site->enabler || make_site(site, enabler))
		return site;
	site_skip(set, binding, session, "its key is too long, or the process was out of memory");
	return NULL;
}

void site_emit(struct site_set *set, const struct abi_binding *binding,
	       const struct session *session, struct stub_writer *writer, uint32_t live)
{
	size_t index = (size_t)(binding - set->table.bindings);
	struct site *site = site_make(set, binding, session);

	if (binding->action == ABI_ACTION_WATCH_SYSCALL)
		stub_call(writer, &syscall_requested, live);
	if (!site)
		return;
	if (site->is_inline) {
		struct stub_count count = {
			.row = &set->rows[index],
			.is_active = &site->is_active,
			.row_length = (uint32_t)tally_row_length(),
			.cell = (uint32_t)site->fixed.series.counter.cell,
			.amount = (int8_t)site->weight,
			.permanent = set->module->is_permanent,
		};

		set->rows[index] = closed_row;
		stub_count(writer, &count, &site->hook, live);
	} else {
		stub_call(writer, &site->hook, live);
	}
}

/* Others may hold a marker's semaphore too, so it is only ever raised and lowered. */
static void move_semaphore(const struct site *site, int amount)
{
	const struct module *module = site->set->module;
	uintptr_t address = module->bias + site->binding->semaphore;

	if (site->binding->semaphore && module_holds(module, address, sizeof(uint16_t), PF_W))
		__atomic_fetch_add((uint16_t *)address, (uint16_t)amount, __ATOMIC_RELAXED);
}

void sites_switch(struct site_set *set)
{
	for (uint32_t i = 0; i < set->table.counts[ABI_TABLE_BINDINGS]; i++) {
		struct site *site = &set->sites[i];
		bool is_active = site->enabler && site->enabler->is_active;

		if (is_active == site->is_active)
			continue;
		__atomic_store_n(&site->is_active, is_active, __ATOMIC_RELAXED);
		/* Pairs with the stub's load, on which the address of its next one depends. */
		if (site->is_inline && set->rows)
			__atomic_store_n(&set->rows[i],
					 is_active ? site->fixed.series.counter.row : closed_row,
					 __ATOMIC_RELEASE);
		move_semaphore(site, is_active ? 1 : -1);
	}
	ust_sites_switch(set);
}

void sites_refresh(void)
{
	for (const struct module *module = modules; module; module = module->next)
		for (struct site_set *set = module->sites; set; set = set->next)
			sites_switch(set);
}

void sites_disown(const struct session *session)
{
	for (const struct module *module = modules; module; module = module->next)
		for (struct site_set *set = module->sites; set; set = set->next)
			for (uint32_t i = 0; i < set->table.counts[ABI_TABLE_BINDINGS]; i++)
				if (set->sites[i].enabler &&
				    enabler_session(set->sites[i].enabler) == session)
					set->sites[i].enabler = NULL;
}

void sites_forget_latest(struct module *module)
{
	struct site_set *set = module->sites;

	for (uint32_t i = 0; i < set->table.counts[ABI_TABLE_BINDINGS]; i++) {
		heap_free((void *)set->sites[i].event.text);
		heap_free(set->sites[i].labels);
	}
	ust_sites_forget(set);
	module->sites = set->next;
	munmap(set->file, set->file_size);
	heap_free(set);
}

void sites_forget(struct module *module)
{
	while (module->sites)
		sites_forget_latest(module);
}
