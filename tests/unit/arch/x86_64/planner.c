#include "tests/unit/planner.h"

#include <signal.h>
#include <ucontext.h>

#define TRAP_FLAG 0x100

const struct expectation expectations[] = {
	{ "walled_in", REFUSAL_TOO_SHORT, REFUSAL_TOO_SHORT },
	{ "walled_in_byte", REFUSAL_TOO_SHORT, REFUSAL_TOO_SHORT },
	{ "table_to_start", REFUSAL_LOOP, NULL },
	{ "table_past_push", REFUSAL_TABLE, NULL },
	{ "goto_through_pointer", NULL, REFUSAL_UNCLEAR_JUMP },
	{ "indexes_blocks", REFUSAL_UNKNOWN_LANDING, NULL },
	{ "joined_from_nearby", NULL, REFUSAL_SHARED },
	{ "joined_from_afar", NULL, REFUSAL_SHARED },
	{ "joins_from_afar", NULL, REFUSAL_SHARED },
	{ "runs_on", NULL, REFUSAL_RUNS_ON },
	{ "returns_as_jump", NULL, REFUSAL_ODD_RETURN },
	{ "holds_data", NULL, REFUSAL_UNDECODABLE },
	{ 0 },
};

const struct lone_request lone_requests[] = {
	{ "rip_relative", 1, POINT_INSTRUCTION, REFUSAL_NOT_AN_INSTRUCTION },
	{ "rip_relative", 0, POINT_MARKER, REFUSAL_WRONG_INSTRUCTION },
	{ "rip_relative", 0, POINT_EXIT, REFUSAL_WRONG_INSTRUCTION },
	{ "rip_relative", 1u << 30, POINT_ENTRY, REFUSAL_NOT_CODE },
	{ "undecodable", 0, POINT_ENTRY, REFUSAL_UNDECODABLE },
	{ "holds_data", 13, POINT_INSTRUCTION, REFUSAL_UNDECODABLE },
	{ "has_sequence", 12, POINT_INSTRUCTION, REFUSAL_RSEQ },
	{ "has_sequence", 19, POINT_INSTRUCTION, REFUSAL_RSEQ },
	{ "has_sequence", 26, POINT_INSTRUCTION, NULL },
	{ "has_landing_pad", 0, POINT_ENTRY, REFUSAL_LANDING_PAD },
	{ "expects_fault", 0, POINT_ENTRY, REFUSAL_FIXED },
	{ "gets_pid", 8, POINT_INSTRUCTION, REFUSAL_FIXED },
	{ 0 },
};

static void count_step(int signal, siginfo_t *details, void *context)
{
	uint64_t address = (uint64_t)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] - base;

	(void)signal;
	(void)details;
	if (address < steps_size)
		steps[address]++;
}

static void toggle_stepping(int signal, siginfo_t *details, void *context)
{
	(void)signal;
	(void)details;
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] ^= TRAP_FLAG;
}

void count_steps_of_all(void)
{
	sigaction(SIGTRAP,
		  &(struct sigaction){ .sa_sigaction = count_step, .sa_flags = SA_SIGINFO }, NULL);
	sigaction(SIGUSR1,
		  &(struct sigaction){ .sa_sigaction = toggle_stepping, .sa_flags = SA_SIGINFO },
		  NULL);
	raise(SIGUSR1);
	run_all();
	raise(SIGUSR1);
}

START_TEST(an_entry_saves_only_what_is_live)
{
	ck_assert_uint_eq(liveness_of("rip_relative"), 0);
	ck_assert_uint_eq(liveness_of("markers"), 0);
	ck_assert_uint_eq(liveness_of("takes_flags"), ABI_POINT_FLAGS_LIVE);
	ck_assert_uint_eq(liveness_of("takes_red_zone"), ABI_POINT_RED_ZONE_LIVE);
}
END_TEST

START_TEST(calls_stay_paired_if_they_can)
{
	liveness_of("calls_at_once");
	ck_assert_uint_eq(table.patches->flags, 0);
	liveness_of("loops_over_call");
	ck_assert_uint_eq(table.patches->flags, ABI_PATCH_UNPAIRED_CALL);
}
END_TEST

START_TEST(a_landing_mark_stays_in_place)
{
	liveness_of("marked");
	ck_assert_mem_eq((void *)(base + address_of("marked")), "\xf3\x0f\x1e\xfa", 4);
}
END_TEST

void add_machine_tests(TCase *tests)
{
	tcase_add_test(tests, an_entry_saves_only_what_is_live);
	tcase_add_test(tests, calls_stay_paired_if_they_can);
	tcase_add_test(tests, a_landing_mark_stays_in_place);
}
