/* Every command and format, on small and large inputs. */
#include <err.h>
#include <stdio.h>
#include <tally/tally.h>
#include <unistd.h>
#include <wordexp.h>

#include "benchmarks/command.h"
#include "benchmarks/live_agent.h"
#include "benchmarks/measure.h"

#define MOST_RUNS 15
#define PATIENCE_NS 1.5e9
#define LLVM "/usr/lib/*/libLLVM-14.so.1"

/* The commands are words for a shell, which run in the scratch directory. */
struct row {
	const char *what, *ours;
	const char *peer_name, *peer;
	const char *before; /* each run */
};

#define PEER(name, command) .peer_name = (name), .peer = (command)
#define ALONE PEER(NULL, NULL)
#define NOTHING PEER("an empty program", "true")
#define COPY(file) PEER("cp of its output", "cp " file " copy")

static const struct row small_rows[] = {
	{ "add, to a new map", "$T add fresh a=b", NOTHING, .before = "sh -c 'rm -f fresh.*'" },
	{ "add", "$T add few route=/ 5", NOTHING },
	{ "show, 10 keys", "$T show few", NOTHING },
	{ "clear, 10 keys", "$T clear few", NOTHING },
	{ "rm", "$T rm fresh", NOTHING, .before = "$T add fresh a=b" },
	{ "diff, 10 keys", "$T diff few.json few.json", NOTHING,
	  .before = "$T show few -o few.json" },
	{ "load --dry-run, 10 rules", "$T load -n 10.rules", NOTHING },
};

static const struct row large_rows[] = {
	{ "show, 1M keys, table", "$T show many -o out.txt", COPY("out.txt") },
	{ "show, 1M keys, json", "$T show many -o out.json", COPY("out.json") },
	{ "show, 1M keys, csv", "$T show many -o out.csv", COPY("out.csv") },
	{ "show, 1M keys, sql", "$T show many -o out.sql", COPY("out.sql") },
	{ "show, 1M keys, prometheus", "$T show many -o out.prom", COPY("out.prom") },
	{ "show, 1M keys, openmetrics", "$T show many --format openmetrics -o out", COPY("out") },
	{ "show, 1M keys, --sort key", "$T show many --sort key -o out.csv", COPY("out.csv") },
	{ "show, 1M keys, --limit 10", "$T show many --limit 10", ALONE },
	{ "show, 1M keys, --per-cpu", "$T show many --per-cpu -o out.csv", COPY("out.csv") },
	{ "show, 1M keys, --per-node", "$T show many --per-node -o out.csv", COPY("out.csv") },
	{ "show, 1M keys, --info", "$T show many --info", ALONE },
	{ "show, 20k histograms, table", "$T show times -o out.txt", COPY("out.txt") },
	{ "show, 20k histograms, json", "$T show times -o out.json", COPY("out.json") },
	{ "show, 20k histograms, prometheus", "$T show times -o out.prom", COPY("out.prom") },
	{ "show, 2,000 maps", "$T show 'one_*'", ALONE },
	{ "diff, 1M keys", "$T diff a.json a.json", .before = "$T show many -o a.json" },
	{ "diff, 20k histograms", "$T diff a.json a.json", .before = "$T show times -o a.json" },
	{ "show --reset, 1M keys", "$T show many --reset -o out.csv", COPY("out.csv") },
	{ "clear, 1M keys", "$T clear many", ALONE },
	{ "load --dry-run, 10,000 rules", "$T load -n 10000.rules", ALONE },
};

static const struct row program_rows[] = {
	{ "list, tar and its libraries", "$T list tar", ALONE },
	{ "list, libLLVM", "$T list " LLVM, PEER("nm -C", "nm -DC " LLVM) },
	{ "list, a glob in libLLVM", "$T list " LLVM " 'llvm::APInt::*'",
	  PEER("nm -C", "nm -DC " LLVM) },
	{ "stat, tar's imports", "$T stat -o out -- tar --version",
	  PEER("tar alone", "tar --version") },
	{ "stat, malloc time in gdb", "$T stat -o out -e 'malloc time' gdb --version",
	  PEER("gdb alone", "gdb --version") },
	{ "stat, a function of clang", "$T stat -o out -e llvm::errs clang --version",
	  PEER("clang alone", "clang --version") },
	{ "stat, by caller in clang", "$T stat -o out -e 'malloc by caller' clang --version",
	  PEER("clang alone", "clang --version") },
	{ "stat, all llvm:: in clang", "$T stat -o out -e 'llvm::*' clang --version",
	  PEER("clang alone", "clang --version") },
	{ "stat, 1,000 rules in clang", "$T stat -o out --config llvm.rules clang --version",
	  PEER("clang alone", "clang --version") },
	{ "stat, a script of 200 programs", "$T stat -o out -e malloc sh script",
	  PEER("sh alone", "sh script") },
	{ "stat -p, to join and leave", "$T stat -o out -e work -d 1ms -p $PID", ALONE },
};

static const struct row agent_rows[] = {
	{ "run", "$T run true", NOTHING },
	{ "status", "$T status", NOTHING },
	{ "enable", "$T enable spin", NOTHING, .before = "$T load 10.rules" },
	{ "disable", "$T disable spin", NOTHING, .before = "$T enable spin" },
	{ "save, 10 rules", "$T save out", NOTHING, .before = "$T load 10.rules" },
	{ "load, 1,000 rules", "$T load libc.rules", .before = "$T load 10.rules" },
	{ "status, 1,000 rules", "$T status", ALONE },
	{ "enable, beside 1,000 rules", "$T enable spin", .before = "$T load libc.rules" },
	{ "save, 1,000 rules", "$T save out", ALONE },
	{ "save, 1,000 rules, as a session", "$T save out.lttng", ALONE },
};

static double wall_ns(const char *command)
{
	wordexp_t words;
	double ns;

	if (wordexp(command, &words, WRDE_NOCMD | WRDE_UNDEF) != 0)
		errx(EXIT_FAILURE, "cannot read the command %s", command);
	ns = command_run_quietly((const char *const *)words.we_wordv).wall_ns;
	wordfree(&words);
	return ns;
}

static double best_ms(const char *command, const char *before)
{
	double best = 0, end = measure_clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;

	for (int run = 0; run < MOST_RUNS && measure_clock_ns(CLOCK_MONOTONIC) < end; run++) {
		if (before)
			wall_ns(before);
		best = measure_least(best, wall_ns(command));
	}
	return best / NS_PER_MS;
}

static void time_rows(const char *title, const struct row *rows, size_t count)
{
	measure_heading(title);
	for (const struct row *row = rows; row < rows + count; row++) {
		struct measure_row result = { row->what, "ms", .peer_name = row->peer_name };

		if (!measure_wants(row->what))
			continue;
		result.ours = best_ms(row->ours, row->before);
		result.peer = row->peer ? best_ms(row->peer, NULL) : 0;
		measure_print(result);
	}
}

static struct tally_map *open_map(const char *name, enum tally_kind kind, const char *labels)
{
	struct tally_options options = { sizeof(options), kind, .labels = labels };
	struct tally_map *map;

	measure_expect(name, tally_map_open(name, &options, &map), 0);
	return map;
}

static void fill(const char *name, enum tally_kind kind, const char *labels, int keys)
{
	struct tally_map *map = open_map(name, kind, labels);
	size_t parts = strchr(labels, ',') ? 2 : 1;

	for (int i = 0; i < keys; i++) {
		char *route = xasprintf("/shop/%lx/item", random());
		const char *key[] = { route, i % 8 ? "200" : "404" };

		for (int n = 0; kind == TALLY_HISTOGRAM && n < 20; n++)
			tally_observe(tally_histogram(map, key, parts),
				      5000 + (uint64_t)random() % 20000);
		if (kind == TALLY_COUNTER)
			tally_add(tally_counter_labels(map, key, parts), random() % 100000);
		free(route);
	}
	tally_map_close(map);
}

static void make_inputs(void)
{
	static const char script[] =
		"exports() { nm -D --defined-only \"$@\" | sed -n 's/^[0-9a-f]* T \\([^@]*\\).*/\\1/p' |"
		"  awk '!seen[$0]++ && NR % step == 0' step=$step | head -n 1000; };"
		"step=25 exports " LLVM " >llvm.rules;"
		"step=1 exports /lib/*/libc.so.6 >libc.rules; head libc.rules >10.rules;"
		"seq -f 'handler_%g if arg0 > 0 by arg1' 10000 >10000.rules;"
		"yes /bin/true | head -n 200 >script";

	command_run((const char *[]){ "bash", "-c", script, NULL });
	fill("few", TALLY_COUNTER, "route", 10);
	fill("many", TALLY_COUNTER, "route,status", 1000000);
	fill("times", TALLY_HISTOGRAM, "route", 20000);
	for (int i = 0; i < 2000; i++) {
		char *name = xasprintf("one_%d", i);

		fill(name, TALLY_COUNTER, "route", 1);
		free(name);
	}
}

static pid_t start_resident(const char *preload, int *socket)
{
	pid_t pid = live_resident_start("idle", preload, socket);
	char *text = xasprintf("%d", pid), byte;

	if (read(*socket, &byte, 1) != 1)
		errx(EXIT_FAILURE, "a program has ended");
	setenv("PID", text, 1);
	free(text);
	return pid;
}

int main(void)
{
	char *tally = command_beside("../tally");
	pid_t agent, program;
	int socket;

	setenv("T", tally, 1);
	if (chdir(measure_scratch_dir()) != 0)
		err(EXIT_FAILURE, "chdir");
	make_inputs();
	time_rows("Commands on small inputs, wall time", small_rows, ARRAY_SIZE(small_rows));
	time_rows("On large inputs", large_rows, ARRAY_SIZE(large_rows));

	program = start_resident(NULL, &socket);
	time_rows("On programs", program_rows, ARRAY_SIZE(program_rows));
	close(socket);
	live_reap(program);

	agent = live_agent_start(4096);
	program = start_resident(live_runtime(), &socket);
	time_rows("With an agent and one program", agent_rows, ARRAY_SIZE(agent_rows));
	close(socket);
	live_reap(program);
	live_agent_stop(agent);
	free(tally);
	return EXIT_SUCCESS;
}
