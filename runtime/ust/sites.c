#include "runtime/ust/sites.h"

#include <errno.h>
#include <string.h>

#include "runtime/control/thread.h"
#include "runtime/heap.h"
#include "runtime/hit/memo.h"
#include "runtime/lock.h"
#include "runtime/process/loader.h"
#include "runtime/troubles.h"
#include "runtime/ust/hits.h"
#include "runtime/ust/library.h"

#define BUCKETS 8192

/*
 * What LTTng-UST calls for one module's sites on one tracepoint: those that use fields, or the
 * rest. They share it because the library copies a tracepoint's callbacks at each change, and frees
 * the old copy only after a wait for the program's threads.
 */
struct tap {
	struct ust_event event; /* is attached while it has listeners */
	ust_callback callback;
	uint64_t identity;
	struct tap *next_in_bucket;
	size_t site_count;
};

/* Twins do the same thing on the same tracepoint, for copies of a provider. One is attached. */
struct ust_site {
	struct ust_listener listener; /* has no site if this one is not used */
	struct tap *tap;
	uint64_t identity; /* the same in twins */
	struct ust_site *next_in_bucket;
	bool is_attached, was_spare, was_refused;
};

struct ust_sites {
	struct ust_library library;
	struct ust_site items[]; /* one for each of the table's tracepoints */
};

struct provider_watch {
	struct hook hook;
	struct module *module;
	bool has_ended;
};

static struct ust_site *buckets[BUCKETS];
static struct tap *taps[BUCKETS];

#define for_each_site(item, set)                           \
	for (struct ust_site * (item) = (set)->ust->items; \
	     (item) < (set)->ust->items + (set)->table.counts[ABI_TABLE_TRACEPOINTS]; (item)++)

static const struct abi_tracepoint *tracepoint_of(const struct site_set *set,
						  const struct ust_site *item)
{
	return &set->table.tracepoints[item - set->ust->items];
}

static uint64_t mix_string(uint64_t hash, const char *text)
{
	return memo_mix_bytes(hash, text, strlen(text) + 1);
}

static uint64_t mix_tracepoint(uint64_t hash, const struct site_set *set,
			       const struct abi_tracepoint *tracepoint)
{
	const struct abi_binding *binding = &set->table.bindings[tracepoint->binding];

	hash = mix_string(hash, set->table.data + binding->provider);
	hash = mix_string(hash, set->table.data + binding->name);
	return mix_string(hash, set->table.data + tracepoint->signature);
}

static uint64_t identify(const struct site_set *set, const struct abi_tracepoint *tracepoint)
{
	const struct abi_binding *binding = &set->table.bindings[tracepoint->binding];
	uint64_t hash = memo_mix((uintptr_t)set->ust->library.attach, binding->action);

	return mix_tracepoint(memo_mix(hash, binding->token), set, tracepoint);
}

static struct tap **tap_link(uint64_t identity)
{
	struct tap **link = &taps[identity % BUCKETS];

	while (*link && (*link)->identity != identity)
		link = &(*link)->next_in_bucket;
	return link;
}

static struct tap *tap_hold(const struct site_set *set, const struct abi_tracepoint *tracepoint)
{
	uint64_t hash = memo_mix(memo_mix((uintptr_t)set->module, 0),
				 tracepoint->fields.count ? tracepoint->probe : 0);
	uint64_t identity = mix_tracepoint(hash, set, tracepoint);
	struct tap **link = tap_link(identity);

	if (!*link) {
		if (!(*link = heap_alloc(sizeof(**link))))
			return NULL;
		(*link)->callback = ust_hits_prepare(&(*link)->event, set->module, tracepoint);
		(*link)->identity = identity;
	}
	(*link)->site_count++;
	return *link;
}

static void tap_release(struct tap *tap)
{
	if (--tap->site_count)
		return;
	*tap_link(tap->identity) = tap->next_in_bucket;
	heap_free(tap);
}

/* A new agent sends the same tables again. */
static bool is_known(uint64_t identity, const struct module *module)
{
	for (const struct ust_site *other = buckets[identity % BUCKETS]; other;
	     other = other->next_in_bucket)
		if (other->identity == identity && other->listener.site->enabler &&
		    other->listener.site->set->module == module)
			return true;
	return false;
}

static bool has_attached_twin(const struct ust_site *item)
{
	for (const struct ust_site *other = buckets[item->identity % BUCKETS]; other;
	     other = other->next_in_bucket)
		if (other->identity == item->identity && other->is_attached)
			return true;
	return false;
}

static bool add(struct site_set *set, struct ust_site *item, const struct session *session)
{
	const struct abi_tracepoint *tracepoint = tracepoint_of(set, item);
	const struct abi_binding *binding = &set->table.bindings[tracepoint->binding];
	uint64_t identity = identify(set, tracepoint);
	struct site *site =
		is_known(identity, set->module) ? NULL : site_make(set, binding, session);

	if (!site)
		return false;
	item->tap = tap_hold(set, tracepoint);
	if (!item->tap) {
		site_skip(set, binding, session, "the process was out of memory");
		return false;
	}
	item->listener = (struct ust_listener){ .site = site, .fields = &tracepoint->fields };
	item->identity = identity;
	item->next_in_bucket = buckets[identity % BUCKETS];
	buckets[identity % BUCKETS] = item;
	return true;
}

/* NULL, or why the set's tracepoints cannot be counted. */
static const char *prepare(struct site_set *set)
{
	struct module *module = module_by_id(set->module->id);
	size_t count = set->table.counts[ABI_TABLE_TRACEPOINTS];
	struct ust_library library;

	if (!loader_has_relocated(module))
		return "there was no telling when its provider would be ready to run";
	if (!ust_library_find(module, &library))
		return "the process has not loaded a liblttng-ust-tracepoint that Tally knows";
	if (!module->is_permanent && !module->provider_watch)
		return "the unloading of its provider could not be watched for";
	set->ust = heap_alloc(sizeof(*set->ust) + count * sizeof(*set->ust->items));
	if (!set->ust)
		return "the process was out of memory";
	set->ust->library = library;
	ust_library_prepare(module);
	return NULL;
}

bool ust_sites_add(struct site_set *set, const struct session *session)
{
	const struct abi_table *table = &set->table;
	uint32_t count = table->counts[ABI_TABLE_TRACEPOINTS];
	const char *refusal = count ? prepare(set) : NULL;
	bool any = false;

	for (uint32_t i = 0; i < count; i++) {
		if (refusal)
			site_skip(set, &table->bindings[table->tracepoints[i].binding], session,
				  refusal);
		else
			any |= add(set, &set->ust->items[i], session);
	}
	return any;
}

static bool is_wanted(const struct ust_site *item)
{
	const struct site *site = item->listener.site;
	const struct provider_watch *watch = site ? site->set->module->provider_watch : NULL;

	return site && site->is_active && !item->was_refused && !(watch && watch->has_ended);
}

static void attach(const struct site_set *set, struct ust_site *item)
{
	const struct site *site = item->listener.site;
	const char *data = set->table.data, *name = data + site->binding->name;
	struct tap *tap = item->tap;
	int err = 0;

	if (!tap->event.listeners)
		err = set->ust->library.attach(data + site->binding->provider, name, tap->callback,
					       &tap->event,
					       data + tracepoint_of(set, item)->signature);
	if (!err)
		ust_hits_listen(&tap->event, &item->listener);
	item->is_attached = !err;
	item->was_refused = err;
	if (err)
		site_skip(set, site->binding, enabler_session(site->enabler),
			  err == -EINVAL
				  ? "another provider has one of that name, with other arguments"
				  : "the process was out of memory");
	else if (item->was_spare)
		trouble(ABI_TROUBLE_NOTE, name,
			"one of two copies of its provider was unloaded, and hits in that instant may be missing");
}

static void detach(const struct site_set *set, struct ust_site *item)
{
	const struct abi_binding *binding = item->listener.site->binding;
	struct tap *tap = item->tap;

	ust_hits_ignore(&tap->event, &item->listener);
	if (!tap->event.listeners)
		set->ust->library.detach(set->table.data + binding->provider,
					 set->table.data + binding->name, tap->callback,
					 &tap->event);
	item->is_attached = false;
}

static void switch_all(void *context)
{
	const struct site_set *set = context;

	for_each_site(item, set)
	{
		if (item->is_attached && !is_wanted(item))
			detach(set, item);
		else if (is_wanted(item) && !has_attached_twin(item))
			attach(set, item);
		item->was_spare = is_wanted(item) && !item->is_attached;
	}
}

void ust_sites_switch(struct site_set *set)
{
	if (!set->ust || ust_library_is_awaited())
		return;
	for_each_site(item, set)
	{
		if (item->is_attached != is_wanted(item) || item->was_spare) {
			thread_call_hidden(switch_all, set);
			return;
		}
	}
}

void ust_sites_forget(struct site_set *set)
{
	if (!set->ust)
		return;
	for_each_site(item, set)
	{
		struct ust_site **link = &buckets[item->identity % BUCKETS];

		if (!item->tap)
			continue;
		while (*link != item)
			link = &(*link)->next_in_bucket;
		*link = item->next_in_bucket;
		tap_release(item->tap);
	}
	heap_free(set->ust);
}

static void wait_for_hits(void *library)
{
	((const struct ust_library *)library)->wait();
}

/* The module is about to be unmapped, while other threads may still hit its tracepoints. */
static void provider_ended(struct hook *hook, struct registers *registers)
{
	struct provider_watch *watch = (struct provider_watch *)hook;
	struct ust_library *library = NULL;
	/* Where the lock cannot be had, nobody else is changing anything either. */
	bool is_locked = control_lock();

	(void)registers;
	watch->has_ended = true;
	for (struct site_set *set = watch->module->sites; set; set = set->next) {
		ust_sites_switch(set);
		library = set->ust ? &set->ust->library : library;
	}
	if (is_locked) {
		sites_refresh();
		control_unlock();
	}
	if (library)
		thread_call_hidden(wait_for_hits, library);
}

static void watch_provider(struct module *module)
{
	struct provider_watch *watch = heap_alloc(sizeof(*watch));

	if (!watch)
		return;
	*watch = (struct provider_watch){ .hook.hit = provider_ended, .module = module };
	if (loader_precede(module, DT_FINI, &watch->hook) == 0)
		module->provider_watch = watch;
	else
		heap_free(watch);
}

/* Whatever the rules are now: by the time that one comes, a dlclose may be under way. */
void ust_sites_watch(bool only_new)
{
	if (!ust_library_is_loaded())
		return;
	for (struct module *module = modules; module; module = module->next)
		if ((module->is_new || !only_new) && ust_library_notice(module) &&
		    !module->is_permanent && !module->provider_watch)
			watch_provider(module);
}
