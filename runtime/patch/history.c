#include "runtime/patch/history.h"

#include <errno.h>

#include "runtime/heap.h"

#define GRANULE 64

/* A module has an array of these. The pages of it that are far from any patch are never written. */
struct history {
	uint64_t claims[CLAIMS]; /* a bit for each byte */
	struct slot *slots;
};

int history_start(struct module *module)
{
	size_t count = (module->end - module->start) / GRANULE + 1;

	if (!module->history)
		module->history = heap_alloc(count * sizeof(*module->history));
	return module->history ? 0 : -ENOMEM;
}

void history_forget(struct module *module)
{
	heap_free(module->history);
}

static uint64_t offset_of(const struct module *module, uint64_t address)
{
	return module->bias + address - module->start;
}

static struct history *granule_at(const struct module *module, uint64_t address)
{
	uint64_t offset = offset_of(module, address);

	return module->history && offset < module->end - module->start
		       ? &module->history[offset / GRANULE]
		       : NULL;
}

static uint64_t bit_of(const struct module *module, uint64_t address)
{
	return UINT64_C(1) << offset_of(module, address) % GRANULE;
}

void history_claim(struct module *module, uint64_t address, size_t size, enum claim claim)
{
	for (struct history *granule; size-- && (granule = granule_at(module, address)); address++)
		granule->claims[claim] |= bit_of(module, address);
}

bool history_has(const struct module *module, uint64_t address, size_t size, enum claim claim)
{
	for (struct history *granule; size-- && (granule = granule_at(module, address)); address++)
		if (granule->claims[claim] & bit_of(module, address))
			return true;
	return false;
}

void history_add_slot(struct module *module, struct slot *slot)
{
	struct history *granule = granule_at(module, slot->point->address);

	if (!granule)
		return;
	slot->next = granule->slots;
	granule->slots = slot;
}

struct slot *history_slot(const struct module *module, uint64_t address, enum abi_point_kind kind)
{
	const struct history *granule = granule_at(module, address);
	struct slot *slot = granule ? granule->slots : NULL;

	while (slot && (slot->point->address != address || slot->point->kind != kind))
		slot = slot->next;
	return slot;
}
