#include "runtime/grace.h"

#include <stdlib.h>

#include "runtime/heap.h"
#include "runtime/libc/system.h"
#include "tests/unit/unit.h"

static int slept_ms;
static int leaves_after_ms = -1;
static unsigned int reader;

/* In place of the rest of the runtime. There is one thread, and time passes only in poll(). */

struct pollfd;
int poll(struct pollfd *fds, unsigned long count, int timeout_ms);
int poll(struct pollfd *fds, unsigned long count, int timeout_ms)
{
	(void)fds, (void)count;
	slept_ms += timeout_ms;
	if (slept_ms == leaves_after_ms)
		grace_leave(reader);
	return 0;
}

int system_membarrier(int command)
{
	(void)command;
	return 0;
}

void *system_pages_wiped_on_fork(size_t size)
{
	return calloc(size, 1);
}

void *heap_alloc(size_t size)
{
	return calloc(size, 1);
}

void heap_free(void *memory)
{
	free(memory);
}

static void waits_for_a_slow_reader(void)
{
	reader = grace_enter();
	slept_ms = 0;
	leaves_after_ms = 500;
	ck_assert(grace_wait());
	ck_assert_int_eq(slept_ms, 500);
}

START_TEST(a_reader_of_either_phase_is_waited_for)
{
	ck_assert_int_eq(grace_start(), 0);
	waits_for_a_slow_reader();
	waits_for_a_slow_reader();
}
END_TEST

START_TEST(a_reader_that_does_not_end_is_waited_for_only_once)
{
	ck_assert_int_eq(grace_start(), 0);
	reader = grace_enter();
	for (int i = 0; i < 100; i++)
		ck_assert(!grace_wait());
	ck_assert_int_lt(slept_ms, 2000);

	grace_leave(reader);
	ck_assert(grace_wait());
	waits_for_a_slow_reader();
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_reader_of_either_phase_is_waited_for);
	tcase_add_test(tests, a_reader_that_does_not_end_is_waited_for_only_once);
}
