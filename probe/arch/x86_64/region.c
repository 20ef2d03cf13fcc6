#include "probe/arch/region.h"

#define PREFIX_LOCK 0xf0

static bool skips_lock(const struct region *region, const struct instruction *hit, uint64_t target)
{
	return target == hit->address + 1 && *region_bytes(region, hit->address) == PREFIX_LOCK;
}

/* A branch into the middle of an instruction shows that data was taken for code. */
bool region_examine(struct code_map *map, struct region *region)
{
	(void)map;
	vector_each(branch, &region->instructions) {
		uint64_t target = instruction_target(branch);
		struct instruction *hit;

		if (!instruction_jumps(branch) && branch->flow != FLOW_CALL)
			continue;
		hit = region_instruction_over(region, target);
		if (!hit || hit->address == target)
			continue;
		if (!skips_lock(region, hit, target))
			return false;
		hit->traits |= TRAIT_FIXED;
	}
	return true;
}

/* Compilers for this processor describe the frame at every jump. */
void region_trace_frames(struct code_map *map, struct region *region)
{
	(void)map;
	(void)region;
}
