#include "probe/dwarf/events.h"

#include <inttypes.h>
#include <string.h>

#include "probe/elf/names.h"

static int compare_sites(const void *left, const void *right)
{
	const struct debug_site *a = left, *b = right;

	return (a->file == b->file ? 0 : strcmp(a->file, b->file)) ?: COMPARE(a->line, b->line) ?:
	       COMPARE(a->address, b->address) ?: COMPARE(a->scope.view, b->scope.view);
}

/* The place is spelt as in FUNC+OFF. A cold part lies elsewhere, so it has its own offsets. */
static void set_apart(struct debug_info *info, struct debug_site *site)
{
	struct instance *host = site->scope.instance->host;
	const struct extent *extent = instance_extent(host, site->address);
	bool is_cold = extent && extent != instance_extent(host, host->entry);
	const char *variant = host_variant_symbol(info, host);
	char *name = variant && !symbol_is_mangled(variant)
			     ? xstrdup(variant)
			     : symbol_source_name(definition_symbol(info, host->function), false);

	site->event = debug_keep(
		info, xasprintf("%s@%s%s+0x%" PRIx64, site->event, name, is_cold ? ".cold" : "",
				site->address - (is_cold ? extent->start : host->entry)));
	site->note = debug_keep(
		info, xasprintf("shown apart, as the hits of one instruction: %s", site->note));
	free(name);
}

/* A site that is apart stands for its instruction, so there is no use for two at one. */
static void sort_sites(debug_site_list *sites)
{
	size_t kept = 0;

	vector_sort(sites, compare_sites);
	vector_each(site, sites) {
		const struct debug_site *last = kept ? &sites->items[kept - 1] : NULL;

		if (!last || !last->apart || !site->apart || last->address != site->address ||
		    !sites_share_line(last, site) || last->symbol != site->symbol)
			sites->items[kept++] = *site;
	}
	sites->count = kept;
}

void name_function_sites(struct selection *selection, debug_site_list *sites)
{
	sort_sites(sites);
	vector_each(site, sites) {
		const char *event = selection_event(selection, site->scope.instance->function);

		site->event = debug_keep(selection->info, xstrdup(event));
		if (site->apart)
			set_apart(selection->info, site);
	}
}

static bool is_ambiguous(const struct selection *selection, const char *path, const char *tail)
{
	vector_each(entry, &selection->sources.entries) {
		const struct source *other = entry->pointer;

		if (other->path != path && path_ends_with(other->path, tail))
			return true;
	}
	return false;
}

const char *short_path(const struct selection *selection, const char *path)
{
	const char *tail = path_base(path);

	if (selection->file)
		return selection->file;
	while (tail > path && is_ambiguous(selection, path, tail))
		for (tail--; tail > path && tail[-1] != '/';)
			tail--;
	return tail;
}

/* If some of a line's sites are apart, the sum of the rest must not pass for the line's count. */
static void name_line(struct debug_info *info, const char *file, struct debug_site *first,
		      const struct debug_site *end)
{
	const char *event = debug_keep(info, xasprintf("%s:%u", file, first->line)), *rest = NULL;

	for (const struct debug_site *site = first; site < end && !rest; site++)
		if (site->apart)
			rest = debug_keep(info, xasprintf("%s@rest", event));
	for (struct debug_site *site = first; site < end; site++) {
		site->event = event;
		if (site->apart) {
			set_apart(info, site);
		} else if (rest) {
			site->event = rest;
			site->apart = true;
			site->note = "the entries to the line, less those at the sites shown apart";
		}
	}
}

void name_line_sites(struct selection *selection, debug_site_list *sites)
{
	const char *file = NULL;

	sort_sites(sites);
	for (size_t first = 0, end = 0; first < sites->count; first = end) {
		struct debug_site *site = &sites->items[first];

		while (end < sites->count && sites_share_line(site, &sites->items[end]))
			end++;
		if (!first || site->file != site[-1].file)
			file = short_path(selection, site->file);
		name_line(selection->info, file, site, sites->items + end);
	}
}
