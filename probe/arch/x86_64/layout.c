#include "probe/arch/x86_64/layout.h"

struct layout *layout_new(const struct reference_index *index, const sites_t *sites)
{
	struct layout *layout = xcalloc(1, sizeof(*layout));

	layout->map = index->map;
	layout->references = index;
	/* Pages far from every site are never touched. */
	layout->marks = xcalloc(index->map->end - index->map->start + MACHINE_JUMP_SIZE, 1);
	vector_each(site, sites) {
		if (site->refusal)
			continue;
		if (site->kind == POINT_SYSCALL)
			layout_mark(layout, site->address, 1, MARK_SYSCALL);
		layout_mark(layout, site->instruction->address, MACHINE_JUMP_SIZE, MARK_RESERVED);
	}
	return layout;
}

void layout_free(struct layout *layout)
{
	free(layout->marks);
	vector_free(&layout->changes);
	vector_free(&layout->windows);
	vector_free(&layout->relays);
	vector_free(&layout->redirects);
	free(layout);
}

bool layout_has_mark(const struct layout *layout, uint64_t address, size_t size, unsigned mark)
{
	for (size_t i = 0; i < size; i++)
		if (marks_at(layout, address + i) & mark)
			return true;
	return false;
}

void layout_mark(struct layout *layout, uint64_t address, size_t size, unsigned mark)
{
	for (uint32_t offset = (uint32_t)(address - layout->map->start); size--; offset++) {
		vector_push(&layout->changes,
			    (struct mark_change){ offset, layout->marks[offset] });
		layout->marks[offset] |= (uint8_t)mark;
	}
}

void layout_unmark(struct layout *layout, uint64_t address, size_t size, unsigned mark)
{
	for (uint64_t offset = address - layout->map->start; size--; offset++)
		layout->marks[offset] &= (uint8_t)~mark;
}

struct checkpoint layout_checkpoint(const struct layout *layout)
{
	return (struct checkpoint){ layout->changes.count, layout->windows.count,
				    layout->relays.count, layout->redirects.count };
}

void layout_roll_back(struct layout *layout, struct checkpoint checkpoint)
{
	while (layout->changes.count > checkpoint.changes) {
		const struct mark_change *change = &layout->changes.items[--layout->changes.count];

		layout->marks[change->offset] = change->before;
	}
	layout->windows.count = checkpoint.windows;
	layout->relays.count = checkpoint.relays;
	layout->redirects.count = checkpoint.redirects;
}

size_t door_size(const struct window *window)
{
	switch (window->door) {
	case DOOR_JUMP:
		return MACHINE_JUMP_SIZE;
	case DOOR_SHORT_JUMP:
		return MACHINE_SHORT_JUMP_SIZE;
	case DOOR_CALL:
		return window_size(window);
	default:
		return 0;
	}
}
