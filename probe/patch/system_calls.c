#include "probe/patch/system_calls.h"

#include "probe/code/map.h"

/* Whether both are instructions, and the number goes straight from the one to the other. */
static bool number_reaches_call(struct code_map *map, uint64_t load, uint64_t call)
{
	const struct region *region = code_region_at(map, load);
	const struct instruction *first = region ? region_instruction_at(region, load) : NULL;
	const struct instruction *last = region ? region_instruction_at(region, call) : NULL;

	if (!first || !last || last->flow != FLOW_SYSTEM_CALL)
		return false;
	while (++first < last)
		if (!instruction_goes_on(first) || instruction_calls(first) ||
		    region_effects(region, first).writes_system_call_number)
			return false;
	return true;
}

int find_system_calls(struct module *module, const uint32_t *numbers, size_t count,
		      system_call_sites_t *sites, struct error *error)
{
	struct code_map *map;
	int result = code_map_of(module, &map, error);

	if (result)
		return result;
	vector_each(span, &map->spans) {
		for (uint64_t call = span->start; (call = scan_for_system_call(span, call));
		     call++) {
			for (size_t i = 0; i < count; i++) {
				uint64_t load = scan_for_system_call_number(span, call, numbers[i]);

				if (load && number_reaches_call(map, load, call))
					vector_push(sites,
						    (struct system_call_site){ call, numbers[i] });
			}
		}
	}
	return 0;
}
