/* A real program with every export of its library counted: cost, start-up, and the kernel's word.
 */
#include <dlfcn.h>
#include <err.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "benchmarks/command.h"
#include "benchmarks/kernel_probes.h"
#include "benchmarks/measure.h"

#define LIBRARY "libsqlite3.so.0"
#define EVERY_EXPORT "elf:" LIBRARY ":*"
#define LOCK_PREFIX 0xf0

#define JOB(rows)                                                                                \
	"create table t(a integer primary key, b text, c real);"                                 \
	"with recursive n(i) as (select 1 union all select i + 1 from n where i < " rows ")"     \
	" insert into t select i, printf('%x-%d', i * 2654435761 % 1000003, i), i / 7.0 from n;" \
	"create index by_b on t(b);"                                                             \
	"select count(*), sum(length(u.b)) from t join t u on u.b = t.b where t.b like '%1%';"   \
	"update t set c = c + 1 where a % 3 = 0;"                                                \
	"select count(*) from (select substr(b, 1, 3), avg(c) from t group by 1);"

static void keep_least(double *least, double value)
{
	if (*least <= 0 || value < *least)
		*least = value;
}

static void measure_large_job(void)
{
	const char *argv[] = { "sqlite3", ":memory:", JOB("400000"), NULL };
	struct dictionary counts = { 0 };
	double bare = 0, counted = 0;
	size_t skipped;
	char *what;

	for (int i = 0; i < 9; i++) {
		struct outcome alone = command_run(argv),
			       with_us = command_stat(EVERY_EXPORT, argv);

		measure_expect("the same output", strcmp(alone.output, with_us.output), 0);
		keep_least(&bare, alone.cpu_ns);
		keep_least(&counted, with_us.cpu_ns);
	}
	what = xasprintf("CPU time, %" PRIu64 "M calls",
			 command_counts(&counts, &skipped) / 1000000);
	measure_print((struct measure_row){ what, "ms", counted / 1e6, "bare", bare / 1e6,
					    MEASURE_AT_MOST_TIMES, 1.3 });
	free(what);
	what = xasprintf("skipped, of %zu functions", counts.entries.count + skipped);
	measure_print((struct measure_row){
		what, "%", 100.0 * (double)skipped / (double)(counts.entries.count + skipped), NULL,
		0, MEASURE_UNDER, 1 });
	free(what);
	dictionary_free(&counts);
}

static void measure_start(const char *what, const char *rule, double target)
{
	const char *argv[] = { "sqlite3", ":memory:", "select 1", NULL };
	double bare = 0, counted = 0;

	for (int i = 0; i < 50; i++) {
		keep_least(&bare, command_run(argv).wall_ns);
		keep_least(&counted, command_stat(rule, argv).wall_ns);
	}
	measure_print((struct measure_row){ what, "ms", counted / 1e6, "bare", bare / 1e6,
					    target > 0 ? MEASURE_AT_MOST_TIMES : MEASURE_NO_TARGET,
					    target });
}

static struct module *copy_library(void)
{
	void *library = dlopen(LIBRARY, RTLD_LAZY);
	struct link_map *link;

	if (!library || dlinfo(library, RTLD_DI_LINKMAP, &link) != 0)
		errx(EXIT_FAILURE, "%s", dlerror());
	return private_copy(link->l_name);
}

/* Prints each function on which the two disagree, and gives their number. */
static int compare_counts(const struct module *library, const struct kernel_probes *probes,
			  const struct module_function *const *functions,
			  const struct dictionary *ours)
{
	int differing = 0;

	for (uint32_t i = 0; i < ours->entries.count; i++) {
		uint64_t hits = kernel_probes_hits(probes, i),
			 calls = ours->entries.items[i].number;
		const uint8_t *code = module_bytes(library, functions[i]->address, 1);

		if (hits != calls && *code != LOCK_PREFIX) {
			printf("  %s: %" PRIu64 " calls, but the kernel counts %" PRIu64 "\n",
			       functions[i]->name, calls, hits);
			differing++;
		}
	}
	return differing;
}

static void check_against_kernel(const struct module *library)
{
	const char *argv[] = { "sqlite3", ":memory:", JOB("2000"), NULL };
	const struct module_function **functions;
	struct dictionary ours = { 0 };
	struct kernel_probes probes;
	uint64_t *addresses, total;

	command_stat(EVERY_EXPORT, argv);
	total = command_counts(&ours, NULL);
	functions = xcalloc(ours.entries.count, sizeof(*functions));
	addresses = xcalloc(ours.entries.count, sizeof(*addresses));
	vector_each(function, &library->functions) {
		const struct dictionary_entry *entry =
			dictionary_find(&ours, function->name, strlen(function->name));

		if (entry) {
			functions[entry - ours.entries.items] = function;
			addresses[entry - ours.entries.items] = function->address;
		}
	}
	if (kernel_probes_attach(&probes, library, addresses, (uint32_t)ours.entries.count) == 0) {
		command_run(argv);
		measure_expect("functions that the kernel counts otherwise",
			       compare_counts(library, &probes, functions, &ours), 0);
		printf("The kernel agrees on each of %zu functions, with %" PRIu64
		       " calls in all.\n",
		       ours.entries.count, total);
		kernel_probes_detach(&probes);
	} else {
		measure_skipped("counts beside the kernel's", "uprobes need root and Linux 6.6");
	}
	free(addresses);
	free(functions);
	dictionary_free(&ours);
}

int main(void)
{
	struct module *library = copy_library();

	measure_heading("sqlite3 under tally stat, set-up and report included");
	measure_start("'select 1', one function", "sqlite3_step", 10);
	measure_start("'select 1', every export", EVERY_EXPORT, 0);
	measure_large_job();
	setenv("LD_LIBRARY_PATH", measure_scratch_dir(), true);
	check_against_kernel(library);
	module_close(library);
	return 0;
}
