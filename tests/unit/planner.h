/* What the planner's tests have in common with their part for each processor. */
#pragma once

#include "probe/code/map.h"
#include "probe/patch/planner.h"
#include "probe/patch/refusals.h"
#include "tests/unit/trial.h"
#include "tests/unit/unit.h"

extern struct module *module; /* this program */
extern uintptr_t base;
extern struct abi_table table; /* the one that is applied */

/* How often each address ran, as single steps show. */
extern uint64_t *steps;
extern uint64_t steps_size;

uint64_t address_of(const char *name);

/* Calls each hard site with each input, and checks the results. */
void run_all(void);

/* Patches the entry of one function and runs all. Gives the flags of its point. */
uint32_t liveness_of(const char *name);

/* The rest is each processor's own. Its arrays end with a row of zeroes. */

/* Every other function takes an entry point and all its exit points. */
extern const struct expectation {
	const char *name;
	const char *entry_refusal;
	const char *exit_refusal;
} expectations[];

extern const struct lone_request {
	const char *function;
	uint64_t offset;
	enum point_kind kind;
	const char *refusal;
} lone_requests[];

/* Fills in `steps` for one run_all(). */
void count_steps_of_all(void);

void add_machine_tests(TCase *tests);
