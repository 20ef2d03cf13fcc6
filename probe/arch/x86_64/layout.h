/*
 * The planner's decisions: which instructions move to stubs, and how control follows them there.
 *
 * A *door* is a jump written over moved instructions, at the start of the first. Every moved
 * instruction either has a door, or is reached only from moved code and by branches that have been
 * *redirected*. A short jump cannot reach a stub, so it goes by way of a *relay*: a long jump in
 * bytes that moved instructions or padding have left spare.
 */
#pragma once

#include "probe/arch/layout.h"

/* For each byte of code. The last four are set on an instruction's first byte only. */
enum mark {
	MARK_MOVED = 0x01,
	MARK_TAKEN = 0x02,    /* by a door or a relay */
	MARK_RESERVED = 0x04, /* for the door of a site that is yet to be placed */
	MARK_PAIRED = 0x08,   /* moved behind a DOOR_CALL */
	MARK_DOOR = 0x10,
	MARK_REDIRECTED = 0x20,
	MARK_BYPASS = 0x40, /* a branch that must skip the early points at its target */
	MARK_SYSCALL = 0x80,
};

enum door {
	DOOR_NONE,
	DOOR_JUMP,
	DOOR_SHORT_JUMP,
	/*
	 * A call at the very end of a window that ended in one. The stub turns the old call into a
	 * jump, so the callee returns to the same place, and returns still pair up with calls.
	 */
	DOOR_CALL,
};

/* Instructions that move together. */
struct window {
	struct region *region;
	struct instruction *first;
	struct instruction *last;
	enum door door;
	uint64_t relay; /* for DOOR_SHORT_JUMP */
};

struct relay {
	uint64_t address;
	uint64_t target;
	bool bypass;
};

struct redirect {
	const struct instruction *branch;
	uint64_t relay; /* for a short one */
};

struct mark_change {
	uint32_t offset;
	uint8_t before;
};

struct layout {
	struct code_map *map;
	const struct reference_index *references;
	uint8_t *marks;
	VECTOR(struct mark_change) changes;
	VECTOR(struct window) windows;
	VECTOR(struct relay) relays;
	VECTOR(struct redirect) redirects;
};

/* A state of the layout to go back to. */
struct checkpoint {
	size_t changes;
	size_t windows;
	size_t relays;
	size_t redirects;
};

/* Zero outside the module's code. */
static inline unsigned marks_at(const struct layout *layout, uint64_t address)
{
	uint64_t offset = address - layout->map->start;

	return offset < layout->map->end - layout->map->start ? layout->marks[offset] : 0;
}

bool layout_has_mark(const struct layout *layout, uint64_t address, size_t size, unsigned mark);
void layout_mark(struct layout *layout, uint64_t address, size_t size, unsigned mark);
void layout_unmark(struct layout *layout, uint64_t address, size_t size, unsigned mark);

struct checkpoint layout_checkpoint(const struct layout *layout);
void layout_roll_back(struct layout *layout, struct checkpoint checkpoint);

static inline uint64_t window_start(const struct window *window)
{
	return window->first->address;
}

static inline size_t window_size(const struct window *window)
{
	return instruction_end(window->last) - window_start(window);
}

/* How many bytes the window's door takes. */
size_t door_size(const struct window *window);

/* Whether control may come into the region by a reference. Sets `source` as reference_is_real(). */
bool is_way_in(const struct layout *layout, const struct region *region,
	       const struct reference *reference, struct instruction **source);
