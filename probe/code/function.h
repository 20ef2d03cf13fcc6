/* A function as a whole: the region that it starts with, and the cold parts split off it. */
#pragma once

#include "probe/code/references.h"

struct function {
	VECTOR(struct region *) parts; /* the first has the entry */
	bool shares_code;	       /* another function runs some of it */
	bool has_bare_label;	       /* a label with no frame, whose address is taken */
	bool entrances_checked;
};

/* The function that starts with a region. It lasts as long as the map. */
struct function *function_of(struct code_map *map, struct region *region);
void function_free(struct function *function);

bool function_holds(const struct function *function, uint64_t address);

/* Whether a region is a part that cannot be called, as far as it shows by itself. */
bool region_is_cold_part(struct code_map *map, const struct region *region);

/* The slot that an address jumps through, if all that is there is a PLT entry; or zero. */
uint64_t plt_slot_at(struct code_map *map, uint64_t address);

bool runs_without_frame(struct code_map *map, const struct instruction *instruction);

/* Whether a jump ends a run of instructions that takes a frame down, as a tail call does. */
bool follows_epilogue(const struct region *region, const struct instruction *jump);

/* Whether a jump out of a region is for a case that the compiler knew to be impossible. */
bool jump_is_never_taken(struct code_map *map, const struct region *region,
			 const struct instruction *jump);

/* Whether a function's jump to its own start is a new call, rather than a turn of a loop. */
static inline bool is_self_tail_call(const struct region *region, const struct instruction *jump)
{
	return jump->flow == FLOW_JUMP && follows_epilogue(region, jump);
}

/* Looks for ways into the function other than its entry, once. All of it must be watched. */
void function_check_entrances(struct function *function, const struct reference_index *references);
