#include "tests/unit/planner.h"

#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "probe/arch/aarch64/word.h"

#define BRK 0xd4200000

const struct expectation expectations[] = {
	{ "table_to_start", REFUSAL_LOOP, NULL },
	{ "goto_through_pointer", NULL, REFUSAL_UNCLEAR_JUMP },
	{ "joined_from_afar", NULL, REFUSAL_SHARED },
	{ "joins_from_afar", NULL, REFUSAL_SHARED },
	{ "has_outlined_epilogue", NULL, REFUSAL_SHARED },
	{ "runs_on", NULL, REFUSAL_RUNS_ON },
	{ "returns_as_jump", NULL, REFUSAL_ODD_RETURN },
	{ "holds_data", NULL, REFUSAL_UNDECODABLE },
	{ "holds_literal", NULL, REFUSAL_UNDECODABLE },
	{ "loops_past_data", REFUSAL_LOOP, REFUSAL_UNDECODABLE },
	{ "starts_exclusive", REFUSAL_EXCLUSIVE, NULL },
	{ 0 },
};

const struct lone_request lone_requests[] = {
	{ "addresses", 2, POINT_INSTRUCTION, REFUSAL_NOT_AN_INSTRUCTION },
	{ "addresses", 0, POINT_MARKER, REFUSAL_WRONG_INSTRUCTION },
	{ "addresses", 0, POINT_EXIT, REFUSAL_WRONG_INSTRUCTION },
	{ "addresses", 1u << 30, POINT_ENTRY, REFUSAL_NOT_CODE },
	{ "undecodable", 0, POINT_ENTRY, REFUSAL_UNDECODABLE },
	{ "holds_data", 16, POINT_INSTRUCTION, REFUSAL_UNDECODABLE },
	{ "hides_data", 4, POINT_INSTRUCTION, REFUSAL_UNDECODABLE },
	{ "has_sequence", 8, POINT_INSTRUCTION, REFUSAL_RSEQ },
	{ "has_sequence", 16, POINT_INSTRUCTION, REFUSAL_RSEQ },
	{ "has_sequence", 20, POINT_INSTRUCTION, NULL },
	{ "swaps_exclusively", 4, POINT_INSTRUCTION, REFUSAL_EXCLUSIVE },
	{ "swaps_exclusively", 12, POINT_INSTRUCTION, REFUSAL_EXCLUSIVE },
	{ "swaps_exclusively", 16, POINT_INSTRUCTION, NULL },
	{ "swaps_exclusively", 24, POINT_INSTRUCTION, REFUSAL_EXCLUSIVE },
	{ "swaps_exclusively", 28, POINT_INSTRUCTION, NULL },
	{ "has_prefix", 4, POINT_INSTRUCTION, REFUSAL_FIXED },
	{ "calls_link_register", 0, POINT_INSTRUCTION, REFUSAL_FIXED },
	{ "signs_again", 0, POINT_ENTRY, REFUSAL_LOOP },
	{ "expects_fault", 0, POINT_ENTRY, REFUSAL_FIXED },
	{ "gets_pid", 8, POINT_INSTRUCTION, REFUSAL_FIXED },
	{ 0 },
};

extern uint32_t stepped_start[], stepped_end[], guarded_start[], guarded_end[];

static uint32_t *originals, *current;

static void protect(const uint32_t *start, const uint32_t *end, int protection)
{
	uintptr_t page = (uintptr_t)start & -(uintptr_t)getpagesize();

	ck_assert_int_eq(mprotect((void *)page, (uintptr_t)end - page, protection), 0);
}

static void put(uint32_t *at, uint32_t word)
{
	*at = word;
	__builtin___clear_cache((char *)at, (char *)(at + 1));
}

/* A thread cannot step itself, so every instruction but the current one is a breakpoint. */
static void count_step(int signal, siginfo_t *details, void *context)
{
	(void)signal;
	(void)details;
	if (current)
		put(current, BRK);
	current = (uint32_t *)((ucontext_t *)context)->uc_mcontext.pc;
	put(current, originals[current - stepped_start]);
	steps[(uintptr_t)current - base]++;
}

void count_steps_of_all(void)
{
	size_t count = (size_t)(stepped_end - stepped_start);

	originals = memcpy(xcalloc(count, WORD_SIZE), stepped_start, count * WORD_SIZE);
	protect(stepped_start, stepped_end, PROT_READ | PROT_WRITE | PROT_EXEC);
	sigaction(SIGTRAP,
		  &(struct sigaction){ .sa_sigaction = count_step, .sa_flags = SA_SIGINFO }, NULL);
	for (size_t i = 0; i < count; i++)
		put(&stepped_start[i], BRK);
	run_all();
	for (size_t i = 0; i < count; i++)
		put(&stepped_start[i], originals[i]);
	free(originals);
}

START_TEST(an_entry_saves_only_what_is_live)
{
	ck_assert_uint_eq(liveness_of("imported_tail_call"), ABI_POINT_SCRATCH_DEAD);
	ck_assert_uint_eq(liveness_of("markers"), ABI_POINT_SCRATCH_DEAD);
	ck_assert_uint_eq(liveness_of("takes_flags"), ABI_POINT_FLAGS_LIVE);
	ck_assert_uint_eq(liveness_of("takes_scratch"), 0);
	ck_assert_uint_eq(liveness_of("lone_return"), ABI_POINT_FLAGS_LIVE);
}
END_TEST

START_TEST(a_call_at_an_entry_leaves_the_return_address_for_its_point)
{
	liveness_of("starts_with_call");
	ck_assert_uint_eq(table.patches->flags, ABI_PATCH_UNPAIRED_CALL);
}
END_TEST

START_TEST(other_calls_stay_paired)
{
	struct point_request request = { .address = address_of("calls_at_once") + WORD_SIZE,
					 .kind = POINT_INSTRUCTION };
	struct table_builder builder = { .flags = ABI_TABLE_LIVE | ABI_TABLE_EXTENSIBLE };
	struct error error;

	ck_assert_int_eq(plan_patches(module, &request, 1, &builder, &error), 0);
	ck_assert_uint_eq(builder.patches.count, 1);
	ck_assert_uint_eq(builder.patches.items->flags, ABI_PATCH_DOOR_CALLS);
	table_builder_free(&builder);
}
END_TEST

static void guard(void)
{
	if (!(getauxval(AT_HWCAP2) & HWCAP2_BTI))
		skip_test("the processor has no BTI");
	protect(guarded_start, guarded_end, PROT_READ | PROT_EXEC | PROT_BTI);
}

START_TEST(guarded_code_runs_with_every_instruction_moved)
{
	struct table_builder builder = { 0 };
	VECTOR(struct point_request) requests = { 0 };
	struct trial trial;
	struct error error;

	for (const uint32_t *at = guarded_start; at < guarded_end; at++)
		vector_push(&requests, (struct point_request){ .address = (uintptr_t)at - base,
							       .kind = POINT_INSTRUCTION });
	ck_assert_int_eq(plan_patches(module, requests.items, requests.count, &builder, &error), 0);
	vector_each(request, &requests)
		ck_assert_pstr_eq(request->refusal, NULL);
	table = table_builder_view(&builder);
	trial_apply(&trial, &table, base);
	guard();
	run_all();
}
END_TEST

/* Or else the last test would prove nothing. */
START_TEST(a_guard_stops_a_call_past_a_mark)
{
	guard();
	((void (*)(void))(base + address_of("marked") + WORD_SIZE))();
}
END_TEST

void add_machine_tests(TCase *tests)
{
	tcase_add_test(tests, an_entry_saves_only_what_is_live);
	tcase_add_test(tests, a_call_at_an_entry_leaves_the_return_address_for_its_point);
	tcase_add_test(tests, other_calls_stay_paired);
	tcase_add_test(tests, guarded_code_runs_with_every_instruction_moved);
	if (getauxval(AT_HWCAP2) & HWCAP2_BTI)
		tcase_add_test_raise_signal(tests, a_guard_stops_a_call_past_a_mark, SIGILL);
}
