/*
 * How many sites the planner takes in some programs and libraries, and how long it takes.
 *
 *     survey [-v] [FILE]...
 *
 * -v lists each refusal. Without files, it takes those of a usual set that are installed.
 *
 * Entries are those of function symbols, and of every unwind entry that is not a cold part, so
 * that stripped files show all their functions. Each kind of site is planned by itself.
 */
#include <gelf.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "benchmarks/measure.h"
#include "probe/code/function.h"
#include "probe/code/pins.h"
#include "probe/patch/exits.h"
#include "probe/patch/planner.h"

#define NOTE_SDT 3

enum column {
	ENTRIES,
	MARKERS,
	RETURNS,
	COLUMNS
};

struct rate {
	size_t taken;
	size_t wanted;
	double ns;
};

typedef VECTOR(struct point_request) requests_t;

static const char *const usual_files[] = {
	/* C */
	"/lib/*/libc.so.6",
	"/lib/*/libm.so.6",
	"/usr/lib/*/libcrypto.so.3",
	"/usr/lib/*/libglib-2.0.so.0",
	"/usr/lib/*/libruby-*.so.*",
	"/usr/lib/*/libsqlite3.so.0",
	"/usr/lib/*/libsystemd.so.0",
	"/usr/lib/*/libz.so.1",
	"/usr/lib/*/libzstd.so.1",
	"/usr/lib/postgresql/*/bin/postgres",
	"/bin/bash",
	"/usr/bin/git",
	"/usr/bin/make",
	"/usr/bin/perl",
	"/usr/bin/php[0-9]*",
	"/usr/bin/python3.[0-9][0-9]", /* not position-independent */
	"/usr/sbin/nginx",
	/* C++ */
	"/usr/lib/*/libapt-pkg.so.*",
	"/usr/lib/*/libLLVM-*.so.1",
	"/usr/lib/*/libstdc++.so.6",
	"/usr/lib/gcc/*/*/cc1", /* not position-independent */
	"/usr/lib/jvm/*/lib/server/libjvm.so",
	"/usr/bin/bpftrace",
	"/usr/bin/gdb",
	/* Rust */
	"/usr/lib/*/librav1e.so.*",
	"/usr/lib/*/librsvg-2.so.2",
	"/usr/bin/hyperfine",
	"/usr/bin/rg",
};

static const char *const titles[COLUMNS] = { "entries", "markers", "returns" };
static struct dictionary reasons[COLUMNS];
static bool verbose;

static void check(int result, const struct error *error)
{
	if (!result)
		return;
	fprintf(stderr, "survey: %s\n", error->text);
	exit(1);
}

static struct module *open_module(const char *path)
{
	struct module *module;
	struct error error;

	check(module_open_path(path, &module, &error), &error);
	return module;
}

static bool is_function(struct code_map *map, uint64_t address)
{
	const struct module_section *plt = module_section(map->module, ".plt");
	struct region *region = code_region_at(map, address);

	if (!region || region->start != address)
		return true;
	if ((plt && plt->header->sh_addr == address) || plt_slot_at(map, address) ||
	    region_is_cold_part(map, region) || (region->owner && !code_name_at(map, address)))
		return false;
	function_of(map, region);
	return true;
}

static addresses_t find_functions(const char *path)
{
	struct module *module = open_module(path);
	addresses_t starts = { 0 }, functions = { 0 };
	struct unwind_entry entry;
	struct code_map *map;
	struct error error;

	check(code_map_of(module, &map, &error), &error);
	vector_each(function, &module->functions)
		vector_push(&starts, function->address);
	for (uint64_t at = 0, next; at != UINT64_MAX; at = next)
		if (unwind_entry_before(&map->unwind, at, &entry, &next))
			vector_push(&starts, entry.start);
	vector_sort(&starts, compare_addresses);
	/* Downwards, so that a function claims its cold part before we come to that. */
	for (size_t i = starts.count; i--;)
		if ((!i || starts.items[i] != starts.items[i - 1]) &&
		    is_function(map, starts.items[i]))
			vector_push(&functions, starts.items[i]);
	vector_free(&starts);
	module_close(module);
	return functions;
}

static addresses_t find_markers(const char *path)
{
	struct module *module = open_module(path);
	const struct module_section *notes = module_section(module, ".note.stapsdt");
	Elf_Data *data = notes ? elf_getdata(notes->section, NULL) : NULL;
	addresses_t markers = { 0 };
	size_t at = 0, name, content;
	GElf_Nhdr note;

	while (data && (at = gelf_getnote(data, at, &note, &name, &content)))
		if (note.n_type == NOTE_SDT && note.n_descsz >= sizeof(uint64_t))
			memcpy(vector_push(&markers, 0), (char *)data->d_buf + content,
			       sizeof(uint64_t));
	module_close(module);
	return markers;
}

static const char *add_requests(struct module *module, enum column column, uint64_t address,
				uint32_t tag, requests_t *requests)
{
	struct point_request request = { .address = address, .tag = tag };
	function_exits_t exits = { 0 };
	const char *refusal;

	if (column != RETURNS) {
		request.kind = column == ENTRIES ? POINT_ENTRY : POINT_MARKER;
		vector_push(requests, request);
		return NULL;
	}
	refusal = find_function_exits(module, address, &exits);
	request.kind = POINT_EXIT;
	vector_each(exit, &exits) {
		request.address = exit->address;
		vector_push(requests, request);
	}
	vector_free(&exits);
	return refusal;
}

static struct rate survey(const char *path, enum column column, const addresses_t *sites)
{
	const char **refusals = xcalloc(sites->count, sizeof(*refusals));
	struct rate rate = { .wanted = sites->count,
			     .ns = -measure_clock_ns(CLOCK_THREAD_CPUTIME_ID) };
	struct module *module = open_module(path);
	struct table_builder table = { 0 };
	requests_t requests = { 0 };
	struct error error;

	for (uint32_t i = 0; i < sites->count; i++)
		refusals[i] = add_requests(module, column, sites->items[i], i, &requests);
	check(plan_patches(module, requests.items, requests.count, &table, &error), &error);
	rate.ns += measure_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	vector_each(request, &requests)
		refusals[request->tag] = refusals[request->tag] ?: request->refusal;
	for (size_t i = 0; i < sites->count; i++) {
		rate.taken += !refusals[i];
		if (refusals[i])
			dictionary_add(&reasons[column], refusals[i], strlen(refusals[i]), NULL)
				->number++;
		if (refusals[i] && verbose)
			printf("  %s %#lx: %s\n", titles[column], sites->items[i], refusals[i]);
	}
	table_builder_free(&table);
	vector_free(&requests);
	module_close(module);
	free(refusals);
	return rate;
}

static void print_row(const char *name, const struct rate *rates)
{
	printf("%-28.28s", name);
	for (const struct rate *rate = rates; rate < rates + COLUMNS; rate++) {
		/* Rounded down, so that 100% means every one. */
		size_t hundredths = rate->wanted ? 10000 * rate->taken / rate->wanted : 0;

		if (rate->wanted)
			printf(" %8zu %7.2f%% %6.0f", rate->wanted, (double)hundredths / 100,
			       rate->ns / NS_PER_MS);
		else
			printf(" %8s %8s %6s", "-", "", "");
	}
	putchar('\n');
}

static void survey_file(const char *path, struct rate *totals)
{
	addresses_t functions = find_functions(path), markers = find_markers(path);
	struct rate rates[COLUMNS];

	for (enum column column = 0; column < COLUMNS; column++) {
		rates[column] = survey(path, column, column == MARKERS ? &markers : &functions);
		totals[column].taken += rates[column].taken;
		totals[column].wanted += rates[column].wanted;
		totals[column].ns += rates[column].ns;
	}
	print_row(basename(path), rates);
	vector_free(&functions);
	vector_free(&markers);
}

static void survey_installed(struct rate *totals)
{
	for (size_t i = 0; i < ARRAY_SIZE(usual_files); i++) {
		glob_t found;

		if (!glob(usual_files[i], 0, NULL, &found))
			survey_file(found.gl_pathv[0], totals);
		globfree(&found);
	}
}

int main(int argc, char **argv)
{
	struct rate totals[COLUMNS] = { 0 };

	verbose = argc > 1 && strcmp(argv[1], "-v") == 0;
	printf("%-28s", "");
	for (enum column column = 0; column < COLUMNS; column++)
		printf(" %8s %8s %6s", titles[column], "taken", "ms");
	putchar('\n');
	for (int i = 1 + verbose; i < argc; i++)
		survey_file(argv[i], totals);
	if (argc == 1 + verbose)
		survey_installed(totals);
	print_row("all", totals);
	for (enum column column = 0; column < COLUMNS; column++) {
		vector_each(reason, &reasons[column].entries)
			printf("%8lu %s: %s\n", reason->number, titles[column], reason->key);
		dictionary_free(&reasons[column]);
	}
	return 0;
}
