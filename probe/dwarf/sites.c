#include "probe/dwarf/sites.h"

#include <errno.h>
#include <string.h>

#include "probe/dwarf/events.h"
#include "probe/dwarf/host_sites.h"
#include "probe/dwarf/lazy.h"
#include "probe/dwarf/survey.h"
#include "probe/rule/place.h"

struct spot {
	const struct source *source;
	uint64_t line;
};

/* Some lines of a selection: those that match a pattern, those listed, or else all. */
struct line_choice {
	struct selection *selection;
	const char *pattern;
	unsigned number; /* as in the place, or zero */
	struct dictionary spots;
};

static bool wants_function(void *selection, struct definition *function)
{
	return selection_event(selection, function);
}

static bool wants_line(void *context, struct source *source, unsigned line)
{
	struct line_choice *choice = context;
	struct spot spot = { source, line };

	if (choice->number)
		return dictionary_find(&choice->spots, &spot, sizeof(spot));
	if (!line || !selection_has_source(choice->selection, source))
		return false;
	return !choice->pattern ||
	       (source_read(choice->selection->info, source) && line <= source->line_count &&
		lazy_pattern_matches(choice->pattern, source->lines[line - 1]));
}

static void add_spot(struct line_choice *choice, const struct source *source, uint64_t line)
{
	struct spot spot = { source, line };

	dictionary_add(&choice->spots, &spot, sizeof(spot), NULL);
}

/* The selected function in whose source a site is, or NULL. */
static const struct definition *selected_function(const struct selection *selection,
						  const struct debug_site *site)
{
	const struct instance *instance = site->scope.instance;

	while (instance_is_lambda(instance) && !selection_event(selection, instance->function))
		instance = instance->parent;
	if (!selection_event(selection, instance->function) || !instance->function->source ||
	    instance->function->source->path != site->file || site->line < instance->function->line)
		return NULL;
	return instance->function;
}

static void keep_sites_of_functions(const struct line_choice *choice, debug_site_list *sites)
{
	size_t kept = 0;

	vector_each(site, sites) {
		const struct definition *function = selected_function(choice->selection, site);

		if (function && (!choice->number || site->line - function->line == choice->number))
			sites->items[kept++] = *site;
	}
	sites->count = kept;
}

static void find_lines(struct selection *selection, const char *pattern, unsigned number,
		       debug_site_list *sites)
{
	struct line_choice choice = { selection, pattern, .number = number };
	struct site_request request = { selection->info, sites, .wants_line = wants_line,
					.context = &choice };

	vector_each(function, &selection->functions)
		add_spot(&choice, (*function)->source, (uint64_t)(*function)->line + number);
	if (!selection->place->function)
		add_spot(&choice, selection->sources.entries.items->pointer, number);
	vector_each(host, &selection->hosts)
		host_line_sites(&request, *host);
	if (selection->place->function)
		keep_sites_of_functions(&choice, sites);
	name_line_sites(selection, sites);
	dictionary_free(&choice.spots);
}

static void find_functions(struct selection *selection, debug_site_list *sites)
{
	struct site_request request = { selection->info, sites, wants_function,
					.context = selection };

	vector_each(host, &selection->hosts)
		host_function_sites(&request, *host);
	name_function_sites(selection, sites);
}

static const char *subject_of(const struct debug_place *place)
{
	return place->function ? place->function->text : place->file;
}

static void list_line(struct error *error, unsigned *listed, const struct debug_place *place,
		      unsigned line)
{
	char *text = xasprintf("%s:%u", subject_of(place), line);

	error_list_item(error, listed, "; the nearest with code:", text);
	free(text);
}

static int explain_empty_line(struct selection *selection, struct error *error)
{
	const struct debug_place *place = selection->place;
	int64_t before = -1, after = INT64_MAX;
	debug_site_list all = { 0 };
	unsigned listed = 0;

	find_lines(selection, NULL, 0, &all);
	vector_each(site, &all) {
		int64_t line = site->line;

		if (place->function)
			line -= selected_function(selection, site)->line;
		if (line < place->line && line > before)
			before = line;
		if (line > place->line && line < after)
			after = line;
	}
	vector_free(&all);
	error_set(error, -ENODATA, "line %u of %s has no code in %s", place->line,
		  subject_of(place), selection->info->module->path);
	if (before >= 0)
		list_line(error, &listed, place, (unsigned)before);
	if (after != INT64_MAX)
		list_line(error, &listed, place, (unsigned)after);
	return -ENODATA;
}

/* A pattern that could be tried on only some of the files would miss lines without a word. */
static int read_sources(struct selection *selection, struct error *error)
{
	vector_each(entry, &selection->sources.entries) {
		struct source *source = entry->pointer;

		if (!source_read(selection->info, source))
			return error_set(
				error, -ENODATA,
				"cannot read the source file %s; TALLY_SOURCE_PATH can say "
				"where it is now",
				source->path);
	}
	return 0;
}

static void note_newer_sources(struct debug_info *info, debug_site_list *sites)
{
	vector_each(site, sites) {
		if (!source_get(info, NULL, site->file)->is_newer)
			continue;
		site->note = debug_keep(
			info,
			xasprintf("%s is newer than the program, so its lines may have moved%s%s",
				  site->file, site->note ? "; " : "", site->note ?: ""));
	}
}

static int find_pattern(struct selection *selection, debug_site_list *sites, struct error *error)
{
	const struct debug_place *place = selection->place;
	int result = read_sources(selection, error);

	if (result)
		return result;
	find_lines(selection, place->pattern, 0, sites);
	note_newer_sources(selection->info, sites);
	if (!sites->count)
		return error_set(error, -ENODATA,
				 "no line of %s that has code matches %s; a pattern must match the "
				 "whole line",
				 subject_of(place), place->pattern);
	return 0;
}

static int find_sites(struct selection *selection, debug_site_list *sites, struct error *error)
{
	const struct debug_place *place = selection->place;

	if (place->pattern)
		return find_pattern(selection, sites, error);
	if (place->line)
		find_lines(selection, NULL, place->line, sites);
	else if (place->function)
		find_functions(selection, sites);
	if (!sites->count && (place->line || !place->function))
		return explain_empty_line(selection, error);
	return 0;
}

int debug_find_sites(struct debug_info *info, const struct debug_place *place,
		     debug_site_list *sites, struct error *error)
{
	const char *fault = place->pattern ? lazy_pattern_fault(place->pattern) : NULL;
	debug_site_list found = { 0 };
	struct selection selection;
	int result;

	if (fault)
		return error_set(error, -EINVAL, "the pattern is malformed: %s", fault);
	result = selection_make(&selection, info, place, place->pattern || place->line, error);
	result = debug_outcome(info, result ?: find_sites(&selection, &found, error), error);
	for (size_t i = 0; !result && i < found.count; i++)
		vector_push(sites, found.items[i]);
	vector_free(&found);
	selection_free(&selection);
	return result;
}

struct listing {
	struct selection *selection;
	debug_line_list *lines;
	struct source *source;
	unsigned next; /* the number of the line after the last one listed */
};

static void list_text(struct listing *listing, unsigned end)
{
	const struct source *source = listing->source;

	for (; source && listing->next < end && listing->next <= source->line_count;
	     listing->next++)
		vector_push(listing->lines,
			    (struct debug_line){ source->path, listing->next,
						 .text = source->lines[listing->next - 1] });
}

/* Lists the text before a site's line, back to the start of its function or file. */
static void lead_up_to(struct listing *listing, const struct debug_site *site)
{
	struct selection *selection = listing->selection;
	const struct definition *function = selected_function(selection, site);

	if (!listing->source || listing->source->path != site->file) {
		listing->source = source_get(selection->info, NULL, site->file);
		listing->next = 1;
		source_read(selection->info, listing->source);
	}
	if (function && function->line > listing->next)
		listing->next = function->line;
	list_text(listing, site->line);
}

static void list_site(struct listing *listing, const struct debug_site *site, bool starts_line)
{
	struct selection *selection = listing->selection;
	struct debug_line *line;

	if (starts_line) {
		char *event = xasprintf("%s:%u", short_path(selection, site->file), site->line);

		lead_up_to(listing, site);
		line = vector_push(
			listing->lines,
			(struct debug_line){ site->file, site->line,
					     .event = debug_keep(selection->info, event) });
		if (site->line <= listing->source->line_count)
			line->text = listing->source->lines[site->line - 1];
		listing->next = site->line + 1;
	}
	line = &listing->lines->items[listing->lines->count - 1];
	line->sites++;
	line->apart |= site->apart;
}

int debug_list_lines(struct debug_info *info, const struct debug_place *place,
		     debug_line_list *lines, debug_site_list *sites, struct error *error)
{
	struct selection selection;
	struct listing listing = { &selection, .lines = lines };
	int result = selection_make(&selection, info, place, true, error);

	if (!result)
		find_lines(&selection, NULL, 0, sites);
	vector_each(site, sites)
		list_site(&listing, site,
			  site == sites->items || !sites_share_line(site, site - 1));
	if (!place->function)
		list_text(&listing, UINT_MAX);
	selection_free(&selection);
	return debug_outcome(info, result, error);
}
