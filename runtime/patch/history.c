#include "runtime/patch/history.h"

#include <errno.h>
#include <string.h>

#include "runtime/heap.h"

#define GRANULE 64
#define STRETCH_GRANULES 32

struct granule {
	uint64_t claims[CLAIMS]; /* a bit for each byte */
	struct slot *slots;
};

/*
 * There is room for the granules of the whole module, so that a claim cannot fail. They are handed
 * out in order of need, a stretch at a time, since each page that is touched delays a start.
 */
struct history {
	struct granule *unused;
	struct granule *stretches[];
};

int history_start(struct module *module)
{
	size_t count = (module->end - module->start) / GRANULE / STRETCH_GRANULES + 1;
	size_t each = sizeof(struct granule *) + STRETCH_GRANULES * sizeof(struct granule);

	if (module->history)
		return 0;
	module->history = heap_alloc(sizeof(*module->history) + count * each);
	if (!module->history)
		return -ENOMEM;
	module->history->unused = (struct granule *)(module->history->stretches + count);
	return 0;
}

void history_forget(struct module *module)
{
	heap_free(module->history);
}

static uint64_t offset_of(const struct module *module, uint64_t address)
{
	return module->bias + address - module->start;
}

/* NULL outside the module, and where nothing has been recorded unless it `is_for_writing`. */
static struct granule *granule_at(const struct module *module, uint64_t address,
				  bool is_for_writing)
{
	struct history *history = module->history;
	uint64_t offset = offset_of(module, address);
	struct granule **stretch;

	if (!history || offset >= module->end - module->start)
		return NULL;
	stretch = &history->stretches[offset / GRANULE / STRETCH_GRANULES];
	if (!*stretch && is_for_writing) {
		/* A page that is read before it is written faults twice. */
		*stretch = memset(history->unused, 0, STRETCH_GRANULES * sizeof(**stretch));
		history->unused += STRETCH_GRANULES;
	}
	return *stretch ? *stretch + offset / GRANULE % STRETCH_GRANULES : NULL;
}

static uint64_t bit_of(const struct module *module, uint64_t address)
{
	return UINT64_C(1) << offset_of(module, address) % GRANULE;
}

void history_claim(struct module *module, uint64_t address, size_t size, enum claim claim)
{
	for (; size--; address++) {
		struct granule *granule = granule_at(module, address, true);

		if (granule)
			granule->claims[claim] |= bit_of(module, address);
	}
}

bool history_has(const struct module *module, uint64_t address, size_t size, enum claim claim)
{
	for (; size--; address++) {
		const struct granule *granule = granule_at(module, address, false);

		if (granule && granule->claims[claim] & bit_of(module, address))
			return true;
	}
	return false;
}

void history_add_slot(struct module *module, struct slot *slot)
{
	struct granule *granule = granule_at(module, slot->point->address, true);

	if (!granule)
		return;
	slot->next = granule->slots;
	granule->slots = slot;
}

struct slot *history_slot(const struct module *module, uint64_t address, enum abi_point_kind kind)
{
	const struct granule *granule = granule_at(module, address, false);
	struct slot *slot = granule ? granule->slots : NULL;

	while (slot && (slot->point->address != address || slot->point->kind != kind))
		slot = slot->next;
	return slot;
}
