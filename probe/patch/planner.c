#include "probe/patch/planner.h"

#include "probe/patch/live.h"
#include "probe/patch/refusals.h"

static sites_t distinct_sites(const struct point_request *requests, size_t count)
{
	sites_t sites = { 0 };
	size_t kept = 0;

	for (size_t i = 0; i < count; i++)
		vector_push(&sites, (struct patch_site){ .address = requests[i].address,
							 .kind = requests[i].kind });
	vector_sort(&sites, compare_sites);
	vector_each(site, &sites)
		if (!kept || compare_sites(&sites.items[kept - 1], site))
			sites.items[kept++] = *site;
	sites.count = kept;
	return sites;
}

static void place_sites(struct layout *layout, sites_t *sites, struct table_builder *table)
{
	sites_t placed = { 0 };

	vector_each(site, sites) {
		site->refusal = site->refusal ?: layout_place(layout, site);
		if (site->refusal)
			continue;
		if (site->kind != POINT_SYSCALL)
			site_add_point(site, layout_liveness(layout, site), table);
		vector_push(&placed, *site);
	}
	layout_emit(layout, &placed, table);
	vector_free(&placed);
}

static void plan_sites(struct code_map *map, sites_t *sites, struct table_builder *table)
{
	struct reference_index index;
	struct layout *layout;

	reference_index_init(&index, map);
	locate_sites(&index, sites);
	layout = layout_new(&index, sites);
	if (table->flags & ABI_TABLE_LIVE)
		place_live_sites(&index, layout, sites, table);
	else
		place_sites(layout, sites, table);
	layout_free(layout);
	reference_index_free(&index);
}

static const char *refusal_of_module(const struct module *module)
{
	if (module->is_go)
		return REFUSAL_GO;
	return module->has_text_relocations ? REFUSAL_TEXT_RELOCATIONS : NULL;
}

int plan_patches(struct module *module, struct point_request *requests, size_t count,
		 struct table_builder *table, struct error *error)
{
	const char *refusal = refusal_of_module(module);
	struct code_map *map;
	sites_t sites;
	int result;

	if (!count)
		return 0;
	result = code_map_of(module, &map, error);
	if (result)
		return result;
	sites = distinct_sites(requests, count);
	if (!refusal)
		plan_sites(map, &sites, table);
	for (struct point_request *request = requests; request < requests + count; request++) {
		const struct patch_site key = { .address = request->address,
						.kind = request->kind };
		const struct patch_site *site =
			bsearch(&key, sites.items, sites.count, sizeof(key), compare_sites);

		request->point = site->point;
		request->refusal = refusal ?: site->refusal;
	}
	vector_free(&sites);
	return 0;
}
