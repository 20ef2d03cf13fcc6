#include "probe/search/listing.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "abi/operand.h"
#include "probe/dwarf/variables.h"
#include "probe/rule/loglevel.h"
#include "probe/search/scope.h"

/* Takes the text over. */
static const char *keep(struct search *search, char *text)
{
	const char *kept = arena_string(&search->strings, text);

	free(text);
	return kept;
}

static const char *quote(struct search *search, const char *name)
{
	return keep(search, place_quote(name));
}

/* An event that is not just its function's name, as it was marked or cut, goes by its symbol. */
static const char *function_name(const struct site *site)
{
	bool same = strcmp(site->symbol, site->name) == 0;

	for (int with_parameters = 0; with_parameters < 2 && !same; with_parameters++) {
		char *name = symbol_source_name(site->symbol, with_parameters);

		same = strcmp(name, site->name) == 0;
		free(name);
	}
	return same ? site->name : site->symbol;
}

/* The event is `file:line`, perhaps with more after it. */
static const char *line_place(struct search *search, const char *event, unsigned line)
{
	const char *number = search_format(search, ":%u", line);
	const char *end = strstr(event, number) ?: strchr(event, '\0');

	return search_format(
		search, "%s%s",
		quote(search, search_format(search, "%.*s", (int)(end - event), event)), number);
}

/* A rule that names the module may reach what a bare name does not, so its places name it too. */
static const char *in_module(struct search *search, const struct rule *rule, const char *scheme,
			     const char *place)
{
	if (!rule->place.module.text)
		return place;
	return search_format(search, "%s%s:%s", scheme,
			     quote(search, module_file_name(search->module)), place);
}

static const char *place_of(struct search *search, const struct rule *rule, const struct site *site)
{
	const struct place *place = &rule->place;

	if (site->tracepoint)
		return search_format(search, "ust:%s:%s", quote(search, site->provider),
				     quote(search, site->name));
	if (site->marker)
		return search_format(search, "sdt:%s",
				     in_module(search, rule, "",
					       search_format(search, "%s:%s",
							     quote(search, site->marker->provider),
							     quote(search, site->marker->name))));
	if (!place_is_function(place))
		return in_module(search, rule, "elf:", line_place(search, site->name, site->line));
	return in_module(search, rule, "elf:",
			 search_format(search, "%s%.*s", quote(search, function_name(site)),
				       (int)(place->span.end - place->name.span.end),
				       rule->text + place->name.span.end));
}

static void list_arguments(struct search *search, const struct marker *marker,
			   struct listed_site *site)
{
	const char *cursor = marker->arguments;
	struct abi_operand_symbol symbol;
	struct abi_operand operand;

	while (site->variables.count < ABI_MAX_OPERANDS &&
	       abi_operand_next(&cursor, &operand, &symbol)) {
		const char *kind = operand.flags & ABI_OPERAND_FLOAT	? "f"
				   : operand.flags & ABI_OPERAND_SIGNED ? "s"
									: "u";

		vector_push(&site->variables,
			    (struct listed_variable){
				    .name = search_format(search, "arg%zu", site->variables.count),
				    .type = search_format(search, "%s%d", kind, 8 * operand.size),
				    .refusal = operand.kind == ABI_OPERAND_UNKNOWN
						       ? "its operand is not understood"
						       : NULL,
			    });
	}
}

static void list_fields(struct search *search, const struct tracepoint *tracepoint,
			struct listed_site *site)
{
	static const char *const types[] = {
		[FIELD_STRING] = "string",
		[FIELD_TEXT] = "string",
		[FIELD_FLOAT] = "float",
		[FIELD_ARRAY] = "array",
	};

	vector_each(field, &tracepoint->fields)
		vector_push(&site->variables,
			    (struct listed_variable){
				    .name = field->name,
				    .type = types[field->kind]
						    ?: search_format(search, "%s%u",
								     field->is_signed ? "s" : "u",
								     8 * field->size),
				    .refusal = field->kind >= FIELD_FLOAT
						       ? "rules have only integers and strings"
						       : NULL,
			    });
}

static const char *describe_tracepoint(struct search *search, const struct tracepoint *tracepoint)
{
	if (tracepoint->refusal)
		return NULL;
	return search_format(search, "loglevel %s%s%s",
			     loglevel_name(tracepoint->loglevel)
				     ?: search_format(search, "%d", tracepoint->loglevel),
			     tracepoint->fields_refusal ? "; its fields cannot be read, as " : "",
			     tracepoint->fields_refusal ?: "");
}

/* Of a struct, a rule reads one member at a time; the first word stands for them here. */
static const char *why_unreadable(struct search *search, const struct debug_variable *variable)
{
	uint64_t size = variable->type->size;
	struct debug_location location;
	struct error error;

	if (!debug_variable_locate(search->module->debug_info, variable, 0,
				   size > sizeof(uint64_t) ? 1 : size, &location, &error))
		return NULL;
	return arena_string(&search->strings, error.text);
}

static int list_variables(struct search *search, const struct site *site,
			  struct listed_site *listed, struct error *error)
{
	debug_variable_list variables = { 0 };
	int err = debug_list_variables(search->module->debug_info, &site->scope, &variables, error);

	vector_each(variable, &variables)
		vector_push(&listed->variables,
			    (struct listed_variable){ variable->name, variable->type->name,
						      why_unreadable(search, variable) });
	vector_free(&variables);
	return err == -ENOENT ? 0 : err;
}

static const char *describe_site(struct search *search, const struct site *site)
{
	static const char *const exits[] = {
		[EXIT_RETURN] = "return from ",
		[EXIT_TAIL_CALL] = "tail call in ",
		[EXIT_IMPORTED_TAIL_CALL] = "tail call in ",
		[EXIT_INDIRECT_TAIL_CALL] = "tail call in ",
	};

	if (site->tracepoint)
		return "tracepoint";
	if (site->marker)
		return site->marker->semaphore ? "marker with a semaphore" : "marker";

	const char *name = keep(search, symbol_source_name(site->symbol, true));
	const char *role = site->ifunc		       ? "resolver of "
			   : site->inlined	       ? "inlined copy of "
			   : site->kind == POINT_EXIT  ? exits[site->exit.kind]
			   : site->kind == POINT_ENTRY ? "entry of "
						       : "in ";
	size_t length;

	symbol_role(site->symbol, &length);
	return search_format(search, "%s%s%s%s%s%s%s", role, name, site->symbol + length,
			     site->version ? "@" : "", site->version ?: "", site->file ? ", " : "",
			     site->file ? basename(site->file) : "");
}

static int list_site(struct listing *listing, const struct site *site, struct listed_place *place,
		     struct error *error)
{
	struct search *search = &listing->search;

	if (!listing->detailed && !site_is_event(site))
		return 0;

	struct listed_site *listed =
		vector_push(&place->sites, (struct listed_site){
						   .address = site->address ?: site->group,
						   .description = describe_site(search, site),
						   .refusal = site->refusal,
					   });

	if (site->marker)
		list_arguments(search, site->marker, listed);
	else if (site->tracepoint)
		list_fields(search, site->tracepoint, listed);
	else if (site->has_debug_info && site->address && !site->ifunc)
		return list_variables(search, site, listed, error);
	return 0;
}

static int compare_places(const void *left, const void *right)
{
	const struct listed_place *a = left, *b = right;

	return strcmp(a->kind, b->kind) ?: strverscmp(a->place, b->place);
}

/* By event, all the notes on each. */
static struct dictionary join_notes(struct search *search)
{
	struct dictionary notes = { 0 };
	bool added;

	vector_each(note, &search->notes) {
		struct dictionary_entry *entry =
			dictionary_add(&notes, note->event, strlen(note->event), &added);

		entry->pointer =
			(void *)(added ? note->text
				       : search_format(search, "%s; %s", (char *)entry->pointer,
						       note->text));
	}
	return notes;
}

static struct listed_place list_place(struct search *search, const struct rule *rule,
				      const struct site_group *group,
				      const struct dictionary *notes)
{
	const struct site *site = group->first;
	const struct dictionary_entry *note =
		dictionary_find(notes, site->name, strlen(site->name));

	struct listed_place place = {
		.place = place_of(search, rule, site),
		.kind = site->marker			  ? "marker"
			: site->tracepoint		  ? "tracepoint"
			: place_is_function(&rule->place) ? "function"
							  : "line",
		.refusal = site_group_refusal(search, group),
		.countable = group->refused < group->count,
		.note = site->ifunc
				? "an ifunc, whose implementation is chosen when the program runs"
			: note ? note->pointer
			       : NULL,
		.site_count = group->count,
		.inlined_count = group->inlined,
	};

	if (site->tracepoint)
		place.note = describe_tracepoint(search, site->tracepoint);
	if (place_is_function(&rule->place) && function_name(site) != site->name)
		place.note = search_format(search, "%s%s%s", site->name, place.note ? "; " : "",
					   place.note ?: "");
	return place;
}

static int list_places(struct listing *listing, const struct rule_set *rules, struct error *error)
{
	struct search *search = &listing->search;
	struct dictionary notes = join_notes(search);
	site_groups_t groups = { 0 };
	int err = 0;

	search_group_sites(search, &groups);
	vector_each(group, &groups)
		vector_push(
			&listing->places,
			list_place(search, &rules->rules.items[group->first->rule], group, &notes));
	vector_each(site, &search->sites)
		err = err ?: list_site(listing, site, &listing->places.items[site->event], error);
	vector_sort(&listing->places, compare_places);
	vector_free(&groups);
	dictionary_free(&notes);
	return err;
}

static int try_sites(struct search *search, struct error *error)
{
	struct table_builder table = { 0 };
	int err = search_plan_sites(search, NULL, 0, &table, error);

	table_builder_free(&table);
	return err;
}

static int find_sites(struct search *search, const struct rule_set *rules, struct error *error)
{
	int err = 0;

	for (size_t i = 0; !err && i < rules->rules.count; i++)
		err = search_place(search, &rules->rules.items[i], i, &rules->rules.items[i].place,
				   error);
	return err ?: try_sites(search, error);
}

static void list_line(struct listing *listing, const struct rule *rule,
		      const struct debug_line *line, const struct site *sites)
{
	struct search *search = &listing->search;
	struct listed_line listed = { .file = line->file,
				      .number = line->number,
				      .text = line->text };
	struct site_group group = { 0 };

	for (unsigned i = 0; i < line->sites; i++)
		site_group_add(&group, &sites[i]);
	listed.refusal = site_group_refusal(search, &group);
	if (line->event)
		listed.place = in_module(search, rule,
					 "elf:", line_place(search, line->event, line->number));
	vector_push(&listing->lines, listed);
}

static int list_lines(struct listing *listing, const struct rule *rule,
		      const struct debug_place *place, struct error *error)
{
	struct search trial = { .module = listing->search.module };
	debug_line_list lines = { 0 };
	debug_site_list sites = { 0 };
	int err = debug_list_lines(trial.module->debug_info, place, &lines, &sites, error);

	vector_each(site, &sites)
		search_add_site(&trial, site_from_debug_info(site));
	err = err ?: try_sites(&trial, error);

	const struct site *next = trial.sites.items;

	for (size_t i = 0; !err && next && i < lines.count; next += lines.items[i++].sites)
		list_line(listing, rule, &lines.items[i], next);
	search_free(&trial);
	vector_free(&sites);
	vector_free(&lines);
	return err == -ENOENT || err == -ENODATA ? 0 : err;
}

/* A bare name stands for the lines of its function or, if there is none, of its file. */
static int list_source(struct listing *listing, const struct rule *rule, struct error *error)
{
	struct search *search = &listing->search;
	const struct place *place = &rule->place;
	struct debug_place wanted = place_for_debug_info(place);

	if (place->kind != PLACE_ENTRY || !place_covers(place, search->module, search->is_main))
		return 0;
	if (search->sites.count)
		return search->sites.items[0].has_debug_info
			       ? list_lines(listing, rule, &wanted, error)
			       : 0;
	if (place->source || !strchr(place->name.text, '.') ||
	    !search_may_read_debug_info(search, place))
		return 0;
	return list_lines(listing, rule, &(struct debug_place){ .file = place->name.text }, error);
}

int listing_make(struct listing *listing, const struct loaded_module *loaded,
		 const struct rule_set *rules, struct error *error)
{
	struct rule_set everything = { 0 };
	int err = 0;

	*listing = (struct listing){
		.detailed = rules->rules.count == 1 && !rules->rules.items[0].place.name.is_glob,
		.search = { .module = loaded->module,
			    .is_main = loaded->is_main,
			    .globs_reach_libraries = !rules->rules.count,
			    .is_offline = true },
	};
	if (!rules->rules.count) {
		err = rule_set_add(&everything, "*,sdt:*:*,ust:*", error);
		rules = &everything;
	}
	err = err ?: find_sites(&listing->search, rules, error);
	err = err ?: list_places(listing, rules, error);
	if (!err && listing->detailed)
		err = list_source(listing, rules->rules.items, error);
	rule_set_free(&everything);
	return err;
}

void listing_free(struct listing *listing)
{
	vector_each(place, &listing->places) {
		vector_each(site, &place->sites)
			vector_free(&site->variables);
		vector_free(&place->sites);
	}
	vector_free(&listing->places);
	vector_free(&listing->lines);
	search_free(&listing->search);
}
