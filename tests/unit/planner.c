/* Patches the functions of hard_sites.S, which are linked into this program, and runs them. */
#include "tests/unit/planner.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probe/patch/exits.h"
#include "probe/patch/system_calls.h"
#include "tests/programs/hard_sites.h"

#define MOST_SITES 96
#define RANDOM_ROUNDS 150

struct module *module;
uintptr_t base;
static VECTOR(struct point_request) requests;
static struct table_builder builder;
struct abi_table table;
static struct trial trial;
static long results[MOST_SITES][HARD_SITE_INPUTS];

uint64_t *steps;
uint64_t steps_size;

#define each_site(site) \
	for (const struct hard_site *(site) = hard_sites; (site) < hard_sites_end; (site)++)

static void start_over(void)
{
	struct error error;

	if (trial.table)
		trial_undo(&trial);
	trial.table = NULL;
	table_builder_free(&builder);
	vector_free(&requests);
	module_close(module);
	ck_assert_msg(!module_open_path("/proc/self/exe", &module, &error) &&
			      !module_read_symbols(module, &error),
		      "%s", error.text);
}

static void set_up(void)
{
	start_over();
	base = getauxval(AT_ENTRY) - module->header->e_entry;
	ck_assert_int_le(hard_sites_end - hard_sites, MOST_SITES);
	each_site(site)
		for (long input = 0; input < HARD_SITE_INPUTS; input++)
			results[site - hard_sites][input] = call_hard_site(input, site->function);
}

/* A static function of Tally's own may have the same name. */
uint64_t address_of(const char *name)
{
	vector_each(function, &module->functions)
		if (strcmp(function->name, name) == 0 &&
		    !(function->file && strstr(function->file, ".c")))
			return function->address;
	ck_abort_msg("no function %s", name);
	return 0;
}

static void request(uint64_t address, enum point_kind kind, uint32_t tag)
{
	vector_push(&requests,
		    (struct point_request){ .address = address, .kind = kind, .tag = tag });
}

static const char *request_exits(uint64_t entry, uint32_t tag)
{
	function_exits_t exits = { 0 };
	const char *refusal = find_function_exits(module, entry, &exits);

	vector_each(exit, &exits)
		request(exit->address, POINT_EXIT, tag);
	vector_free(&exits);
	return refusal;
}

/* Goes through the file format, so that the table is checked as the runtime would. */
static void plan_and_apply(void)
{
	static void *file;
	struct error error;
	struct abi_table view;

	ck_assert_int_eq(plan_patches(module, requests.items, requests.count, &builder, &error), 0);
	view = table_builder_view(&builder);
	file = xreallocarray(file, abi_table_encoded_size(&view), 1);
	abi_table_encode(&view, file);
	ck_assert_int_eq(abi_table_decode(file, abi_table_encoded_size(&view), &table), 0);
	trial_apply(&trial, &table, base);
}

static void run_site(const struct hard_site *site)
{
	for (long input = 0; input < HARD_SITE_INPUTS; input++)
		if (call_hard_site(input, site->function) != results[site - hard_sites][input])
			ck_abort_msg("%s(%ld) has changed", site->name, input);
}

void run_all(void)
{
	each_site(site)
		run_site(site);
}

/* What the requests of one kind and tag came to. */
struct outcome {
	const char *refusal;
	uint64_t hits;
	uint64_t highest_stack;
};

static struct outcome outcome_of(enum point_kind kind, uint32_t tag)
{
	struct outcome outcome = { 0 };

	vector_each(each, &requests) {
		if (each->kind != kind || each->tag != tag)
			continue;
		outcome.refusal = outcome.refusal ?: each->refusal;
		if (each->refusal)
			continue;
		outcome.hits += trial.points[each->point].hits;
		if (trial.points[each->point].stack > outcome.highest_stack)
			outcome.highest_stack = trial.points[each->point].stack;
	}
	return outcome;
}

static struct expectation expectation_of(const struct hard_site *site)
{
	for (const struct expectation *each = expectations; each->name; each++)
		if (strcmp(each->name, site->name) == 0)
			return *each;
	return (struct expectation){ 0 };
}

static uint64_t calls_of(const struct hard_site *site)
{
	bool recursive =
		!strcmp(site->name, "recurses") || !strcmp(site->name, "calls_itself_last");

	return recursive ? HARD_SITE_INPUTS * (HARD_SITE_INPUTS + 1) / 2 : HARD_SITE_INPUTS;
}

static void check_outcome(const struct hard_site *site, enum point_kind kind, const char *refusal)
{
	struct outcome outcome = outcome_of(kind, (uint32_t)(site - hard_sites));
	struct expectation expectation = expectation_of(site);
	const char *expected =
		kind == POINT_ENTRY ? expectation.entry_refusal : expectation.exit_refusal;

	refusal = refusal ?: outcome.refusal;
	ck_assert_msg(strcmp(refusal ?: "", expected ?: "") == 0, "%s, kind %d: %s", site->name,
		      kind, refusal ?: "taken");
	ck_assert_msg(refusal || outcome.hits == calls_of(site), "%s, kind %d: %lu hits",
		      site->name, kind, outcome.hits);
}

START_TEST(each_entry_alone_counts_calls)
{
	each_site(site) {
		start_over();
		request(address_of(site->name), POINT_ENTRY, (uint32_t)(site - hard_sites));
		plan_and_apply();
		run_all();
		check_outcome(site, POINT_ENTRY, NULL);
	}
}
END_TEST

START_TEST(each_function_alone_returns_once_per_call)
{
	each_site(site) {
		const char *refusal;

		start_over();
		refusal = request_exits(address_of(site->name), (uint32_t)(site - hard_sites));
		plan_and_apply();
		run_all();
		check_outcome(site, POINT_EXIT, refusal);
	}
}
END_TEST

START_TEST(all_entries_and_exits_fit_together)
{
	const char *refusals[MOST_SITES] = { 0 };

	each_site(site) {
		uint32_t tag = (uint32_t)(site - hard_sites);

		request(address_of(site->name), POINT_ENTRY, tag);
		refusals[tag] = request_exits(address_of(site->name), tag);
	}
	plan_and_apply();
	run_all();
	each_site(site) {
		uint32_t tag = (uint32_t)(site - hard_sites);
		struct outcome entry = outcome_of(POINT_ENTRY, tag),
			       exit = outcome_of(POINT_EXIT, tag);

		check_outcome(site, POINT_ENTRY, NULL);
		check_outcome(site, POINT_EXIT, refusals[tag]);
		if (!entry.refusal && !exit.refusal && !refusals[tag] &&
		    strcmp(site->name, "recurses") != 0)
			ck_assert_msg(entry.highest_stack == exit.highest_stack, "%s", site->name);
	}
}
END_TEST

/* The instructions of the hard sites and their helpers that ran. */
static addresses_t step_through_all(void)
{
	uint64_t first = address_of("call_hard_site"), last = address_of("last_hard_site");
	addresses_t ran = { 0 };
	struct code_map *map;
	struct error error;

	ck_assert_int_eq(code_map_of(module, &map, &error), 0);
	steps_size = map->end;
	steps = xcalloc(steps_size, sizeof(*steps));
	count_steps_of_all();
	for (uint64_t address = map->start; address < last; address++) {
		const struct region *region = steps[address] ? code_region_at(map, address) : NULL;

		if (region && (address >= first ||
			       (!code_name_at(map, region->start) &&
				region->start >= module_section(module, ".text")->header->sh_addr)))
			vector_push(&ran, address);
	}
	ck_assert_uint_gt(ran.count, 200);
	return ran;
}

/* Gives how many were taken. */
static size_t check_against_steps(void)
{
	size_t taken = 0;

	plan_and_apply();
	run_all();
	vector_each(each, &requests) {
		if (each->refusal || each->kind == POINT_ENTRY || each->kind == POINT_EXIT)
			continue;
		taken++;
		if (trial.points[each->point].hits != steps[each->address])
			ck_abort_msg("%#lx: %lu hits, %lu steps", each->address,
				     trial.points[each->point].hits, steps[each->address]);
	}
	return taken;
}

START_TEST(each_instruction_alone_counts_as_single_steps_do)
{
	addresses_t ran = step_through_all();
	size_t taken = 0;

	vector_each(address, &ran) {
		start_over();
		request(*address, POINT_INSTRUCTION, 0);
		taken += check_against_steps();
	}
	ck_assert_uint_gt(taken, ran.count * 9 / 10);
	vector_free(&ran);
}
END_TEST

START_TEST(random_sets_of_points_count_as_single_steps_do)
{
	addresses_t ran = step_through_all();
	uint64_t seed = 1;

	for (unsigned round = 0; round < RANDOM_ROUNDS; round++) {
		uint64_t sparseness = 1 + round % 12;

		start_over();
		vector_each(address, &ran)
			if (next_random(&seed) % sparseness == 0)
				request(*address, POINT_INSTRUCTION, 0);
		each_site(site) {
			if (next_random(&seed) % 2)
				request(address_of(site->name), POINT_ENTRY,
					(uint32_t)(site - hard_sites));
			if (next_random(&seed) % 2)
				request_exits(address_of(site->name), 0);
		}
		ck_assert_uint_gt(check_against_steps(), 0);
		each_site(site) {
			uint64_t hits = outcome_of(POINT_ENTRY, (uint32_t)(site - hard_sites)).hits;

			ck_assert_msg(!hits || hits == calls_of(site), "%s: %lu", site->name, hits);
		}
	}
	vector_free(&ran);
}
END_TEST

static bool is_marker(uint64_t address)
{
	struct instruction instruction;
	const uint8_t *bytes;

	return code_decode(module->code_map, address, &instruction, &bytes) &&
	       instruction.traits == TRAIT_FILLER && instruction.length == MACHINE_MARKER_SIZE;
}

START_TEST(adjacent_markers_are_all_taken)
{
	addresses_t ran = step_through_all();
	uint64_t start = address_of("markers");

	request(start, POINT_ENTRY, 0);
	vector_each(address, &ran)
		if (*address >= start &&
		    *address < code_region_at(module->code_map, start)->declared_end &&
		    is_marker(*address))
			request(*address, POINT_MARKER, 0);
	ck_assert_uint_eq(check_against_steps(), 7);
	vector_free(&ran);
}
END_TEST

uint32_t liveness_of(const char *name)
{
	start_over();
	request(address_of(name), POINT_ENTRY, 0);
	plan_and_apply();
	run_all();
	ck_assert_pstr_eq(requests.items->refusal, NULL);
	return table.points[requests.items->point].flags;
}

static struct function_exit only_exit(const char *name)
{
	function_exits_t exits = { 0 };
	struct function_exit exit;

	ck_assert_pstr_eq(find_function_exits(module, address_of(name), &exits), NULL);
	ck_assert_uint_eq(exits.count, 1);
	exit = exits.items[0];
	vector_free(&exits);
	return exit;
}

START_TEST(exits_are_classified)
{
	function_exits_t exits = { 0 };

	ck_assert_int_eq(only_exit("aborts_in_cold_part").kind, EXIT_RETURN);
	ck_assert_int_eq(only_exit("absolute_table").kind, EXIT_RETURN);
	ck_assert_int_eq(only_exit("passes_flags").kind, EXIT_TAIL_CALL);
	ck_assert_uint_eq(only_exit("passes_flags").target, address_of("takes_flags"));
	ck_assert_int_eq(only_exit("imported_tail_call").kind, EXIT_IMPORTED_TAIL_CALL);
	ck_assert_str_eq(only_exit("imported_tail_call").symbol, "labs");
	ck_assert_int_eq(only_exit("indirect_tail_call").kind, EXIT_INDIRECT_TAIL_CALL);
	ck_assert_pstr_eq(find_function_exits(module, address_of("only_aborts"), &exits), NULL);
	ck_assert_uint_eq(exits.count, 0);
}
END_TEST

START_TEST(refusals_say_why)
{
	for (const struct lone_request *each = lone_requests; each->function; each++)
		request(address_of(each->function) + each->offset, each->kind, 0);
	plan_and_apply();
	for (size_t i = 0; i < requests.count; i++)
		ck_assert_msg(strcmp(requests.items[i].refusal ?: "",
				     lone_requests[i].refusal ?: "") == 0,
			      "%s+%lu: %s", lone_requests[i].function, lone_requests[i].offset,
			      requests.items[i].refusal ?: "taken");
}
END_TEST

START_TEST(a_system_call_shares_its_function_with_an_entry)
{
	const uint32_t numbers[] = { SYS_getpid };
	uint64_t entry = address_of("gets_pid");
	system_call_sites_t sites = { 0 };
	struct error error;
	size_t calls = 0;

	ck_assert_int_eq(find_system_calls(module, numbers, 1, &sites, &error), 0);
	ck_assert_uint_eq(sites.count, 1);
	ck_assert_uint_eq(sites.items->address, entry + 8);
	request(entry, POINT_ENTRY, 0);
	request(sites.items->address, POINT_SYSCALL, 0);
	plan_and_apply();
	ck_assert_pstr_eq(requests.items[1].refusal, NULL);
	ck_assert_int_eq(((long (*)(void))(base + entry))(), getpid());
	ck_assert_uint_eq(outcome_of(POINT_ENTRY, 0).hits, 1);
	vector_each(piece, &builder.pieces)
		calls += piece->kind == ABI_PIECE_SYSCALL;
	ck_assert_uint_eq(calls, 1);
	vector_free(&sites);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, NULL);
	tcase_add_test(tests, each_entry_alone_counts_calls);
	tcase_add_test(tests, each_function_alone_returns_once_per_call);
	tcase_add_test(tests, all_entries_and_exits_fit_together);
	tcase_add_test(tests, each_instruction_alone_counts_as_single_steps_do);
	tcase_add_test(tests, random_sets_of_points_count_as_single_steps_do);
	tcase_add_test(tests, adjacent_markers_are_all_taken);
	tcase_add_test(tests, exits_are_classified);
	tcase_add_test(tests, refusals_say_why);
	tcase_add_test(tests, a_system_call_shares_its_function_with_an_entry);
	add_machine_tests(tests);
}
