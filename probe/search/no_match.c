/* Why a rule matched nothing. This runs once, after a failure, so it may take its time. */
#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "probe/search/scope.h"
#include "probe/search/search.h"
#include "util/text.h"

#define MAX_HINTS 4

struct inquiry {
	const struct rule *rule;
	const struct place *place;
	struct near_names near;
	struct dictionary hints;
	bool module_seen;
	bool name_seen; /* it is right, and something else is amiss */
};

/* Takes the text over. */
static void add_hint(struct inquiry *inquiry, char *text)
{
	bool added;

	if (inquiry->hints.entries.count < MAX_HINTS)
		dictionary_add(&inquiry->hints, text, strlen(text), &added);
	free(text);
}

/* A glob is nearest to the names that start nearly as it does. */
static void offer_name(struct inquiry *inquiry, const char *name)
{
	const struct pattern *pattern = &inquiry->place->name;
	size_t length = strlen(pattern->prefix);

	if (!pattern->is_glob) {
		near_names_offer(&inquiry->near, name);
	} else if (length && strlen(name) >= length) {
		char *glob =
			xasprintf("%.*s%s", (int)length, name, strpbrk(pattern->text, "*?[") ?: "");

		if (strcmp(glob, pattern->text) != 0 && !fnmatch(glob, name, 0))
			near_names_offer(&inquiry->near, glob);
		free(glob);
	}
}

static void offer_functions(struct inquiry *inquiry, const struct module *module)
{
	const char *wanted = inquiry->place->name.text;
	bool with_parameters = strchr(wanted, '(');

	vector_each(function, &module->functions) {
		char *name = symbol_is_mangled(wanted)
				     ? xstrdup(function->name)
				     : symbol_source_name(function->name, with_parameters);
		size_t length = strlen(name), wanted_length = strlen(wanted);

		if (length > wanted_length + 2 &&
		    strcmp(name + length - wanted_length, wanted) == 0 &&
		    strncmp(name + length - wanted_length - 2, "::", 2) == 0)
			add_hint(inquiry,
				 xasprintf("a name needs its namespace or class, as in %s", name));
		else if (strcmp(name, wanted) != 0)
			offer_name(inquiry, name);
		free(name);
	}
}

static const char *noun_for(const struct place *place)
{
	if (place_is_event(place))
		return place->kind == PLACE_MARKER ? "marker" : "tracepoint";
	return place_is_function(place) ? "function" : "source line";
}

static void offer_event(struct inquiry *inquiry, const char *provider, const char *name)
{
	const struct place *place = inquiry->place;

	if (!place->provider.text) {
		char *event = xasprintf("%s:%s", provider, name);

		offer_name(inquiry, event);
		free(event);
	} else if (pattern_matches(&place->provider, provider)) {
		if (!pattern_matches(&place->name, name))
			offer_name(inquiry, name);
	} else if (pattern_matches(&place->name, name) &&
		   (*place->name.prefix || text_distance(place->provider.text, provider, 2) <= 2)) {
		add_hint(inquiry,
			 xasprintf("there is a %s %s:%s:%s", noun_for(place),
				   place->kind == PLACE_MARKER ? "sdt" : "ust", provider, name));
	}
}

static void offer_events(struct inquiry *inquiry, const struct search *search)
{
	vector_each(marker, &search->markers)
		offer_event(inquiry, marker->provider, marker->name);
	vector_each(tracepoint, &search->tracepoints)
		offer_event(inquiry, tracepoint->provider, tracepoint->name);
	if (inquiry->place->kind == PLACE_TRACEPOINT && providers_are_obsolete(search->module))
		add_hint(
			inquiry,
			xasprintf(
				"%s was built with an LTTng-UST before 2.13, whose providers Tally cannot read",
				module_file_name(search->module)));
}

static bool names_data(const struct module *module, const struct module_section *table,
		       const char *name)
{
	const Elf_Data *data = elf_getdata(table->section, NULL);

	for (size_t i = 0; data && data->d_buf && i < data->d_size / sizeof(Elf64_Sym); i++) {
		const Elf64_Sym *symbol = (const Elf64_Sym *)data->d_buf + i;
		unsigned type = ELF64_ST_TYPE(symbol->st_info);

		if ((type == STT_OBJECT || type == STT_TLS) &&
		    strcmp(elf_strptr(module->elf, table->header->sh_link, symbol->st_name) ?: "",
			   name) == 0)
			return true;
	}
	return false;
}

static void look_for_data(struct inquiry *inquiry, const struct module *module)
{
	const char *name = inquiry->place->name.text;

	vector_each(section, &module->sections)
		if ((section->header->sh_type == SHT_SYMTAB ||
		     section->header->sh_type == SHT_DYNSYM) &&
		    names_data(module, section, name))
			add_hint(inquiry, xasprintf("%s in %s is data, not a function", name,
						    module_file_name(module)));
}

/* Whether the place would match in the module, had the rule named it or had it no `except`. */
static bool matches_otherwise(const struct inquiry *inquiry, const struct loaded_module *loaded,
			      bool named)
{
	struct search search = { .module = loaded->module, .is_main = named || loaded->is_main };
	struct rule rule = { .text = inquiry->rule->text };
	struct error ignored;
	bool matches = !search_place(&search, named ? inquiry->rule : &rule, 0, inquiry->place,
				     &ignored) &&
		       search.sites.count;

	search_free(&search);
	return matches;
}

static void look_elsewhere(struct inquiry *inquiry, const struct loaded_module *loaded)
{
	const struct place *place = inquiry->place;
	const char *module = module_file_name(loaded->module);

	if (inquiry->rule->exclusions.count && matches_otherwise(inquiry, loaded, false))
		add_hint(inquiry, xstrdup("'except' takes away all that the place matches"));
	if (loaded->is_main || place->module.text || !matches_otherwise(inquiry, loaded, true))
		return;
	add_hint(
		inquiry,
		xasprintf(
			"%s; write elf:%s:%.*s",
			place_is_for_main_only(place)
				? "a glob with no literal prefix means the main program only"
				: "a system library's debug file is read only if the rule names the library",
			module, (int)(place->span.end - place->span.start),
			inquiry->rule->text + place->span.start));
}

static bool looks_like_file(const struct place *place)
{
	return place->kind == PLACE_ENTRY &&
	       !fnmatch("*.@(c|cc|cpp|cxx|h|hh|hpp|rs)", place->name.text, FNM_EXTMATCH);
}

/* What the module that the user most likely meant is lacking. */
static char *describe_lack(const struct place *place, struct search *search)
{
	const struct module *module = search->module;
	const char *name = module_file_name(module);
	bool names_file = !place->name.text;

	if (module->is_go)
		return xasprintf("%s is a Go program, whose code cannot be patched safely", name);
	if (place->kind == PLACE_TRACEPOINT)
		return search->tracepoints.count
			       ? NULL
			       : xasprintf(
					 "%s has no tracepoint provider of its own; one in a library must be loaded",
					 name);
	if (place->kind == PLACE_MARKER)
		return search->markers.count ? NULL : xasprintf("%s has no markers", name);
	if (search_debug_info(search) && looks_like_file(place))
		return xstrdup("a place in a source file is written FILE:LINE or FILE;PATTERN");
	if (search_debug_info(search))
		return names_file
			       ? xasprintf("%s has no code from a source file of that name", name)
			       : NULL;
	if (!place_is_function(place) || looks_like_file(place))
		return xasprintf("%s has no debug information, which source lines need (-g)", name);
	if (!module->has_symtab)
		return xasprintf("%s is stripped, so only the functions that it exports have names",
				 name);
	return xasprintf(
		"%s has no debug information (-g), without which a function that is always inlined cannot be found",
		name);
}

static void inquire(struct inquiry *inquiry, const struct loaded_module *loaded, char **lack)
{
	const struct place *place = inquiry->place;
	struct search search = { .module = loaded->module, .is_main = loaded->is_main };
	struct error error;

	if (search_place(&search, inquiry->rule, 0, place, &error))
		add_hint(inquiry, xstrdup(error.text));
	inquiry->name_seen |= search.misses.count > 0;
	vector_each(miss, &search.misses)
		add_hint(inquiry, xstrdup(*miss));
	if (search.debug_info_fault)
		add_hint(inquiry, xstrdup(search.debug_info_fault));
	if (place_is_event(place)) {
		offer_events(inquiry, &search);
	} else if (place->name.text) {
		offer_functions(inquiry, loaded->module);
		look_for_data(inquiry, loaded->module);
	}
	if (!*lack && (loaded->is_main || place->module.text))
		*lack = describe_lack(place, &search);
	search_free(&search);
}

static int explain_no_module(const struct rule *rule, const struct loaded_module *modules,
			     size_t count, struct error *error)
{
	struct near_names near = { .wanted = basename(rule->place.module.text) };

	for (size_t i = 0; i < count; i++)
		near_names_offer(&near, module_file_name(modules[i].module));

	char *hint = near_names_hint(&near);

	rule_error(error, rule, rule->place.module.span, "no such module was loaded%s", hint);
	free(hint);
	return -ENOENT;
}

static void write_message(struct inquiry *inquiry, char *lack, struct error *error)
{
	const struct place *place = inquiry->place;
	bool is_slip = near_names_has_slip(&inquiry->near);
	char *near = near_names_hint(&inquiry->near);

	/* That the file is stripped is beside the point once there is a better explanation. */
	if (lack && !inquiry->hints.entries.count && (!is_slip || !place_is_function(place)))
		add_hint(inquiry, lack);
	else
		free(lack);
	rule_error(error, inquiry->rule, place->span, "no %s matches%s", noun_for(place),
		   inquiry->name_seen ? "" : near);
	vector_each(hint, &inquiry->hints.entries) {
		char *safe = text_escape(hint->key);

		error_set(error, 0, "%s\n  %s", error->text, safe);
		free(safe);
	}
	free(near);
}

int plan_explain_no_match(const struct rule *rule, const struct loaded_module *modules,
			  size_t count, struct error *error)
{
	const struct place *place = &rule->place;
	struct inquiry inquiry = { .rule = rule, .place = place, .near.wanted = place->name.text };
	char *lack = NULL;

	if (rule->imports.entries.count)
		return error_set(
			error, -ENOENT,
			"no library that the program imports from was loaded; name what to count with -e");
	for (size_t i = 0; i < count; i++) {
		if (place_covers(place, modules[i].module, modules[i].is_main)) {
			inquiry.module_seen = true;
			inquire(&inquiry, &modules[i], &lack);
		}
	}
	if (place->module.text && !inquiry.module_seen)
		return explain_no_module(rule, modules, count, error);
	for (size_t i = 0; i < count && !inquiry.hints.entries.count; i++)
		look_elsewhere(&inquiry, &modules[i]);
	write_message(&inquiry, lack, error);
	dictionary_free(&inquiry.hints);
	return -ENOENT;
}
