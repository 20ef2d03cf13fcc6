/* The runtime's stubs: that each form of them counts, and how many instructions a hit runs. */
#include <sys/mman.h>

#include "abi/patches.h"
#include "runtime/arch/aarch64/instructions.h"
#include "runtime/arch/arch.h"
#include "tests/unit/unit.h"

#define RET 0xd65f03c0u
#define NEAR ((size_t)64 << 10)
#define FAR ((size_t)4 << 20) /* for all but B and ADRP */
#define CPUS 4096
#define HITS 1000

extern const uint32_t aarch64_trampoline[], aarch64_trampoline_keeping_flags[], aarch64_shortcut[];

static int64_t hook_calls;

static void count_call(struct hook *hook, struct registers *registers)
{
	(void)hook, (void)registers;
	hook_calls++;
}

static struct hook counting_hook = { count_call };

/* Hot code, cold code and data, each `distance` long. */
static struct stub_writer new_block(size_t distance)
{
	uint8_t *block = mmap(NULL, 3 * distance, PROT_READ | PROT_WRITE | PROT_EXEC,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	ck_assert_ptr_ne(block, MAP_FAILED);
	return (struct stub_writer){ block, block + distance };
}

static void run(const struct stub_writer *start, struct stub_writer *end)
{
	ck_assert_int_le(end->hot - start->hot, ARCH_MAX_FRAGMENT);
	ck_assert_int_le(end->cold - start->cold, ARCH_MAX_FRAGMENT);
	*(uint32_t *)end->hot = RET;
	__builtin___clear_cache((char *)start->hot, (char *)end->cold);
	hook_calls = 0;
	for (int i = 0; i < HITS; i++)
		((void (*)(void))start->hot)();
}

START_TEST(every_form_of_a_count_adds_or_calls_its_hook)
{
	static int64_t chunk[1 << 13];
	static uintptr_t row[CPUS];
	static const bool is_active = true;
	size_t distance = _i & 1 ? FAR : NEAR;
	struct stub_writer start = new_block(distance), writer;
	const uintptr_t **row_pointer = (void *)(start.cold + distance + 8);
	struct stub_count count = { .row = row_pointer,
				    .is_active = &is_active,
				    .row_length = CPUS,
				    .cell = _i & 2 ? sizeof(chunk) - 8 : 8,
				    .amount = _i & 2 ? -1 : 1,
				    .permanent = _i & 4 };

	*row_pointer = row;
	start.cold += 12; /* the worst for alignment */
	writer = start;
	stub_count(&writer, &count, &counting_hook,
		   _i & 8 ? ABI_POINT_FLAGS_LIVE : ABI_POINT_SCRATCH_DEAD);
	run(&start, &writer);
	ck_assert_int_eq(hook_calls, HITS);

	for (size_t cpu = 0; cpu < CPUS; cpu++)
		row[cpu] = (uintptr_t)chunk;
	run(&start, &writer);
	ck_assert_int_eq(chunk[count.cell / 8] * count.amount + hook_calls, HITS);
	ck_assert_int_eq(hook_calls < HITS / 2, __rseq_size != 0);
}

static long length_of_count(uint32_t live, bool permanent)
{
	struct stub_writer start = new_block(NEAR), writer = start;
	struct stub_count count = { .row = (void *)(start.cold + NEAR),
				    .row_length = 64,
				    .amount = 1,
				    .permanent = permanent };

	stub_count(&writer, &count, &counting_hook, live);
	return (writer.hot - start.hot) / 4;
}

START_TEST(a_count_is_short)
{
	ck_assert_int_eq(length_of_count(ABI_POINT_SCRATCH_DEAD, true), 12);
	ck_assert_int_eq(length_of_count(0, true), 14);
	ck_assert_int_eq(length_of_count(0, false), 16);
	/* One of these is skipped. */
	ck_assert_int_eq(length_of_count(ABI_POINT_FLAGS_LIVE, true), 15);
}

/* Their usual paths run straight to the first return. What protects branches is left out. */
static long length_of_function(const uint32_t *code)
{
	long length = 1;

	for (; *code != RET; code++)
		length += (*code & ~0xfe0u) != NOP;
	return length;
}

START_TEST(calls_are_short)
{
	struct stub_writer start = new_block(NEAR), writer = start;
	bool is_far = !aimed(BL, (uintptr_t)start.hot, (uintptr_t)aarch64_trampoline);

	stub_call(&writer, &counting_hook, 0);
	ck_assert_int_eq((writer.hot - start.hot) / 4, 6 + is_far);
	ck_assert_int_eq(length_of_function(aarch64_trampoline), 31);
	ck_assert_int_eq(length_of_function(aarch64_trampoline_keeping_flags), 34);
	ck_assert_int_eq(length_of_function(aarch64_shortcut), 30);
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, every_form_of_a_count_adds_or_calls_its_hook, 0, 16);
	tcase_add_test(tests, a_count_is_short);
	tcase_add_test(tests, calls_are_short);
}
