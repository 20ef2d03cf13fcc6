/* What a program would write without a library. */
#include "benchmarks/crew.h"
#include "benchmarks/subjects.h"

#include <numa.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/rseq.h>
#include <tally/tally.h>

#define PAGE_WORDS 512

/* Each CPU's cells have pages of their own. Only per_cpu_atomics uses more than the first. */
struct cells {
	size_t count;
	size_t stride;
	size_t words;
	_Alignas(PAGE_WORDS * sizeof(int64_t)) int64_t values[];
};

static void *open_cells(const struct workload *workload)
{
	size_t stride = (workload->count + PAGE_WORDS - 1) / PAGE_WORDS * PAGE_WORDS;
	size_t words = stride * (size_t)numa_num_possible_cpus();
	struct cells *cells = crew_memory(sizeof(*cells) + words * sizeof(int64_t));

	*cells = (struct cells){ workload->count, stride, words };
	return cells;
}

static int64_t close_cells(void *context)
{
	struct cells *cells = context;
	int64_t total = 0;

	for (size_t i = 0; i < cells->words; i++)
		total += cells->values[i];
	munmap(cells, sizeof(*cells) + cells->words * sizeof(int64_t));
	return total;
}

/* Volatile, or the compiler would merge the adds and use vectors. */
static void add_plainly(void *context, uint64_t operations)
{
	struct cells *cells = context;
	volatile int64_t *values = cells->values;
	const size_t count = cells->count;

	for (; operations; operations -= count)
		for (size_t i = 0; i < count; i++)
			values[i]++;
}

static void add_shared(void *context, uint64_t operations)
{
	struct cells *cells = context;
	const size_t count = cells->count;

	for (; operations; operations -= count)
		for (size_t i = 0; i < count; i++)
			__atomic_fetch_add(&cells->values[i], 1, __ATOMIC_RELAXED);
}

static void add_per_cpu(void *context, uint64_t operations)
{
	struct cells *cells = context;
	const size_t count = cells->count, stride = cells->stride;

	for (; operations; operations -= count)
		for (size_t i = 0; i < count; i++)
			__atomic_fetch_add(&cells->values[(size_t)sched_getcpu() * stride + i], 1,
					   __ATOMIC_RELAXED);
}

/*
 * The loads and stores of any restartable sequence, with none of the checks that make it safe. It
 * names no descriptor, and so counts right in one thread only.
 */
static void add_unchecked(void *context, uint64_t operations)
{
	volatile struct rseq *area = (void *)((char *)__builtin_thread_pointer() + __rseq_offset);
	struct cells *cells = context;
	const size_t count = cells->count, cpus = cells->words / cells->stride;
	struct tally_counter handles[count];
	uintptr_t row[cpus];

	for (size_t cpu = 0; cpu < cpus; cpu++)
		row[cpu] = (uintptr_t)&cells->values[cpu * cells->stride];
	for (size_t i = 0; i < count; i++)
		handles[i] = (struct tally_counter){ i * sizeof(int64_t), row };
	for (; operations; operations -= count) {
		for (const struct tally_counter *at = handles; at < handles + count; at++) {
			area->rseq_cs = 0;
			++*(int64_t *)(at->row[area->cpu_id] + at->cell);
		}
	}
}

const struct subject plain_adds = { "plain add", open_cells, add_plainly, close_cells };
const struct subject shared_atomics = { "shared atomic", open_cells, add_shared, close_cells };
const struct subject per_cpu_atomics = { "per-CPU atomic", open_cells, add_per_cpu, close_cells };
const struct subject bare_sequences = { "floor: an rseq add with no checks", open_cells,
					add_unchecked, close_cells };
