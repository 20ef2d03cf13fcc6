/* What every unit test shares. unit.c has main() and reports in TAP. */
#pragma once

#include <check.h>
#include <stdint.h>

/* Each test program defines this, and adds its tests to the case. */
void add_tests(TCase *tests);

#define UNIT_SKIP_PREFIX "SKIP "
#define skip_test(reason) ck_abort_msg(UNIT_SKIP_PREFIX "%s", reason)

#ifdef __SANITIZE_ADDRESS__
#define skip_if_sanitized(reason) skip_test("with sanitizers, " reason)
#else
#define skip_if_sanitized(reason) (void)0
#endif

/* The path of a file among the public samples beside the checkout. Skips the test without it. */
const char *shared_file(const char *name);

/* The path of a file in the checkout, valid until the next call. */
const char *source_file(const char *name);

/* An empty directory of the running test's own, which is also its $TALLY_DIR. */
const char *scratch_dir(void);

/* Seeded pseudo-random numbers for property tests. */
uint64_t next_random(uint64_t *state);
