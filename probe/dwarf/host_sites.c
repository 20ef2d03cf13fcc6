#include "probe/dwarf/host_sites.h"

#include <string.h>

#include "probe/dwarf/bypasses.h"
#include "probe/dwarf/marks.h"
#include "probe/dwarf/passes.h"
#include "probe/dwarf/repeats.h"
#include "probe/dwarf/source.h"

#define MARKED_NOTE \
	"optimised code: runs that the compiler removed or merged can make the count inexact"
#define SCRAMBLED_NOTE \
	"optimised code: instructions that the compiler moved or unrolled can make the count inexact"
#define SCATTERED "the optimiser has spread its instructions over several places"
#define ONLY_OUT_OF_LINE "the inlined copies of its function have no code for it"
#define BYPASSED "it is only a jump, which the compiler has merged with others"
#define VECTORISED "its loop is vectorised, so one hit may stand for several runs"
#define UNROLLED "it makes one call several times over, as in an unrolled loop"
#define UNDECODED "the code around it cannot be decoded"
#define OVERLAID "the line table mixes it with code that the linker discarded"

/* What some sites are for. */
struct target {
	enum debug_site_kind kind;
	struct source *source;
	unsigned line;
	struct instance *instance; /* NULL if it has to be guessed for each site */
};

static struct debug_site *add_site(const struct site_request *request, struct target target,
				   uint64_t address, const char *doubt)
{
	struct instance *host = target.instance->host;

	if (target.kind != DEBUG_SITE_ENTRY && address < host->unit->discarded_size)
		doubt = OVERLAID;
	return vector_push(
		request->sites,
		(struct debug_site){
			.address = address,
			.kind = target.kind,
			.calls_only = target.kind == DEBUG_SITE_ENTRY,
			.symbol = definition_symbol(request->info, target.instance->function),
			.file = target.source ? target.source->path : "",
			.line = target.line,
			.apart = doubt,
			.note = doubt,
			.scope = { address, target.instance, .at_entry = address == host->entry },
		});
}

static struct target target_of(struct debug_info *info, struct instance *instance)
{
	return (struct target){
		.kind = instance->parent ? DEBUG_SITE_INLINED : DEBUG_SITE_ENTRY,
		.source = definition_source(info, instance->function),
		.line = instance->function->line,
		.instance = instance,
	};
}

static struct instance *guess_instance(const struct survey *survey, struct target target,
				       uint32_t index)
{
	const struct node *node = &survey->graph.nodes.items[index];
	size_t owner = survey_owner(survey, target.source, target.line);

	if (owner == SIZE_MAX ||
	    (instance_is_lambda(node->instance) && node->row &&
	     node->row->source == target.source && node->row->line == target.line))
		return node->instance;
	return survey_nearest(survey, owner, index);
}

/* A function's opening brace is the line of its prologue, which its inlined copies lack. */
static bool misses_copies(const struct survey *survey, struct target target, const struct hit *hit)
{
	const struct node *entry = &survey->graph.nodes.items[survey->graph.entry];
	uint64_t inlining = die_number(&survey->graph.host->function->die, DW_AT_inline, 0);

	return target.kind == DEBUG_SITE_LINE && hit->node == survey->graph.entry &&
	       entry->new_rows && entry->new_rows->line == target.line &&
	       entry->new_rows->source == target.source && survey->style == CODE_MARKED &&
	       (inlining == DW_INL_inlined || inlining == DW_INL_declared_inlined);
}

/* Hits on different paths add up. One after another, or in different loops, they may not. */
static bool are_alternatives(const struct entries *entries)
{
	const struct node *nodes = entries->graph->nodes.items;

	vector_each(hit, &entries->hits)
		if (nodes[hit->node].loop != nodes[entries->hits.items->node].loop)
			return false;
	return entries->hits.count < 2 || !entries->may_repeat;
}

static void add_sites(const struct site_request *request, struct survey *survey,
		      struct target target, struct entries *entries)
{
	if (survey->style == CODE_SCRAMBLED && !entries->doubt && !are_alternatives(entries))
		entries->doubt = SCATTERED;
	vector_each(hit, &entries->hits) {
		struct target exact = target;
		struct debug_site *site;

		hit->doubt = entries->doubt ?: hit->doubt;
		if (survey->style != CODE_PLAIN && is_in_vectorised_loop(survey, hit->node))
			hit->doubt = VECTORISED;
		if (misses_copies(survey, target, hit))
			hit->doubt = ONLY_OUT_OF_LINE;
		exact.instance = target.instance ?: guess_instance(survey, target, hit->node);
		site = add_site(request, exact, survey->graph.nodes.items[hit->node].address,
				hit->doubt);
		site->calls_only = hit->calls_only;
		site->scope.view = hit->calls_only ? 0 : hit->view;
		if (!site->note && survey->style != CODE_PLAIN)
			site->note = survey->style == CODE_MARKED ? MARKED_NOTE : SCRAMBLED_NOTE;
	}
	vector_free(&entries->hits);
}

static void add_copy(const struct site_request *request, struct survey *survey,
		     struct instance *copy, const struct trace *mark)
{
	struct entries entries = { .graph = &survey->graph };

	if (instance_is_part(request->info, copy) ||
	    !request->wants_function(request->context, copy->function))
		return;
	if (mark)
		enter_mark(&entries, survey, mark);
	else
		enter_copy_by_passes(&entries, copy);
	entries_finish(&entries);
	add_sites(request, survey, target_of(request->info, copy), &entries);
}

static bool has_code_on_later_line(const struct survey *survey, const struct instance *copy)
{
	const struct graph *graph = &survey->graph;

	vector_each(extent, &copy->extents) {
		const struct node *node = graph->nodes.items + graph_index(graph, extent->start);
		const struct node *end = graph->nodes.items + graph_index(graph, extent->end);

		for (; node < end; node++)
			if (node->instance == copy && node->row &&
			    node->row->source == copy->function->source &&
			    node->row->line > copy->function->line)
				return true;
	}
	return false;
}

/* Where a macro defines a function, all its statements are marked with the spot of its name. */
static bool has_own_statements(const struct survey *survey, size_t first, struct traces named)
{
	const struct definition *function = survey->members.items[first]->function;
	const struct trace *next = named.first + named.count;

	for (size_t i = 0; i < named.count; i++)
		if (named.first[i].row->column > function->column)
			return true;
	return (next < survey->traces.items + survey->traces.count &&
		survey_owner(survey, next->row->source, next->row->line) == first) ||
	       has_code_on_later_line(survey, survey->members.items[first]);
}

/* A copy that was duplicated, as by unrolling, has one DIE but a mark for each duplicate. */
static void add_duplicate(const struct site_request *request, struct survey *survey, size_t first,
			  const struct trace *mark)
{
	struct instance *copy = survey_nearest(survey, first, mark->node);
	size_t end = survey_run_end(survey, first);

	for (size_t i = first; i < end && !copy->parent; i++)
		copy = survey->members.items[i];
	if (copy->parent && mark->row != survey->graph.nodes.items[survey->graph.entry].new_rows)
		add_copy(request, survey, copy, mark);
}

/* Pairs the copies whose functions are named at one spot with that spot's marks, by address. */
static void add_run(const struct site_request *request, struct survey *survey, size_t first)
{
	struct instance **copy = survey->members.items + first;
	struct instance **end = survey->members.items + survey_run_end(survey, first);
	const struct definition *function = (*copy)->function;
	struct traces marks = survey_traces(survey, function->source, function->line);
	bool trusts_marks =
		survey->style == CODE_MARKED && has_own_statements(survey, first, marks);

	for (size_t i = 0; survey->style == CODE_MARKED && i < marks.count; i++) {
		const struct trace *mark = &marks.first[i];

		if (mark->row->column != function->column)
			continue;
		for (; copy < end && (!(*copy)->parent || (*copy)->entry < mark->row->address);
		     copy++)
			if ((*copy)->parent)
				add_copy(request, survey, *copy, NULL);
		if (copy < end && (*copy)->entry == mark->row->address)
			add_copy(request, survey, *copy++, mark);
		else if (trusts_marks)
			add_duplicate(request, survey, first, mark);
	}
	for (; copy < end; copy++)
		if ((*copy)->parent)
			add_copy(request, survey, *copy, NULL);
}

static void add_copies(const struct site_request *request, struct survey *survey)
{
	for (size_t first = 0, end; first < survey->members.count; first = end) {
		bool is_wanted = false;

		end = survey_run_end(survey, first);
		for (size_t i = first; i < end && !is_wanted; i++)
			is_wanted = request->wants_function(request->context,
							    survey->members.items[i]->function);
		if (is_wanted)
			add_run(request, survey, first);
	}
}

static void add_entry(const struct site_request *request, struct instance *host)
{
	if (request->wants_function(request->context, host->function) &&
	    !instance_is_part(request->info, host))
		add_site(request, target_of(request->info, host), host->entry, NULL);
}

static bool is_wanted_copy(const struct site_request *request, struct instance *instance)
{
	return instance->parent && instance->entry &&
	       request->wants_function(request->context, instance->function);
}

void host_function_sites(const struct site_request *request, struct instance *host)
{
	struct survey survey;
	bool has_copies = false;

	add_entry(request, host);
	vector_each(member, &host->members)
		has_copies = has_copies || is_wanted_copy(request, *member);
	if (!has_copies)
		return;
	if (survey_start(&survey, request->info, host))
		add_copies(request, &survey);
	else
		vector_each(member, &host->members)
			if (is_wanted_copy(request, *member))
				add_site(request, target_of(request->info, *member),
					 (*member)->entry, UNDECODED);
	survey_free(&survey);
}

static bool wants(const struct site_request *request, struct source *source, unsigned line)
{
	return source && request->wants_line(request->context, source, line);
}

struct line_request {
	const struct site_request *request;
	const struct survey *survey;
};

/*
 * The line that names a function stands for its entries. Only in plain code are its own
 * instructions, if it has any, a better guide: it may hold a loop.
 */
static bool stands_for_entries(const struct survey *survey, const struct source *source,
			       unsigned line)
{
	size_t owner = survey_owner(survey, source, line);

	return owner != SIZE_MAX && survey->members.items[owner]->function->line == line &&
	       (survey->style != CODE_PLAIN || !survey_traces(survey, source, line).count);
}

static bool is_named_on_wanted_line(void *context, struct definition *function)
{
	const struct line_request *lines = context;
	const struct site_request *request = lines->request;

	return wants(request, function->source, function->line) &&
	       stands_for_entries(lines->survey, function->source, function->line);
}

static void add_naming_lines(const struct site_request *request, struct survey *survey)
{
	struct line_request lines = { request, survey };
	struct site_request entries = { request->info, request->sites, is_named_on_wanted_line,
					.context = &lines };

	add_entry(&entries, survey->graph.host);
	add_copies(&entries, survey);
}

static void add_line(const struct site_request *request, struct survey *survey, struct traces line)
{
	const struct trace *trace = line.first, *end = trace + line.count;
	struct target target = { DEBUG_SITE_LINE, trace->row->source, trace->row->line, NULL };
	node_list nodes = { 0 };

	while (trace < end) {
		struct entries entries = { .graph = &survey->graph };

		target.instance = trace->instance;
		for (nodes.count = 0; trace < end && trace->instance == target.instance; trace++)
			vector_push(&nodes, trace->node);
		if (survey->style == CODE_MARKED)
			enter_line_by_marks(&entries, survey, line);
		else
			enter_line_by_passes(&entries, &nodes, target.instance);
		entries_finish(&entries);
		if (survey->style == CODE_SCRAMBLED &&
		    count_unrolled_calls(&entries, &nodes, target.instance))
			entries.doubt = UNROLLED;
		if (survey->style == CODE_PLAIN && line_may_be_bypassed(survey, &nodes))
			entries.doubt = BYPASSED;
		add_sites(request, survey, target, &entries);
	}
	vector_free(&nodes);
}

/* gcc gives the functions that construct a file's globals to whatever line is the file's last. */
static bool is_borrowed_line(const struct survey *survey, const struct row *row)
{
	const char *name = survey->graph.host->function->name;

	return rows_share_line(row, survey->graph.nodes.items[survey->graph.entry].new_rows) &&
	       (strstr(name, "_GLOBAL__sub_") == name ||
		strstr(name, "__static_initialization_") == name);
}

static void add_lines(const struct site_request *request, struct survey *survey)
{
	struct traces line;

	add_naming_lines(request, survey);
	for (size_t i = 0; i < survey->traces.count; i += line.count) {
		const struct row *row = survey->traces.items[i].row;

		line = survey_traces(survey, row->source, row->line);
		if (wants(request, row->source, row->line) && !is_borrowed_line(survey, row) &&
		    !stands_for_entries(survey, row->source, row->line))
			add_line(request, survey, line);
	}
}

/* Says whether the host has rows of wanted lines. With `adds`, makes each of them a site. */
static bool scan_rows(const struct site_request *request, struct instance *host, bool adds)
{
	const struct unit *unit = host->unit;
	bool found = false;

	vector_each(extent, &host->extents) {
		size_t end = unit_row_index(unit, extent->end);

		for (size_t i = unit_row_index(unit, extent->start); i < end && (adds || !found);
		     i++) {
			const struct row *row = &unit->rows.items[i];

			if (!wants(request, row->source, row->line))
				continue;
			found = true;
			if (adds && row->is_statement)
				add_site(request,
					 (struct target){ DEBUG_SITE_LINE, row->source, row->line,
							  host },
					 row->address, UNDECODED);
		}
	}
	return found;
}

static bool names_wanted_line(const struct site_request *request, struct instance *host)
{
	vector_each(member, &host->members) {
		struct target named = target_of(request->info, *member);
		const struct row *call = instance_call(request->info, *member);

		if (wants(request, named.source, named.line) ||
		    wants(request, call->source, call->line))
			return true;
	}
	return false;
}

void host_line_sites(const struct site_request *request, struct instance *host)
{
	struct survey survey;

	unit_read_rows(request->info, host->unit);
	if (!scan_rows(request, host, false) && !names_wanted_line(request, host))
		return;
	if (survey_start(&survey, request->info, host))
		add_lines(request, &survey);
	else
		scan_rows(request, host, true);
	survey_free(&survey);
}
