/*
 * How long it takes to set up 10,000 functions; and to find a source line, or a function's inlined
 * copies, in a program with over 100 MB of DWARF: `tally list` beside `perf probe -D`. The programs
 * are generated and linked here.
 */
#include <err.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "benchmarks/command.h"
#include "benchmarks/measure.h"
#include "util/alloc.h"

#define FUNCTIONS 500
#define MANY_FUNCTIONS 10000
#define DWARF_BYTES 100000000
#define RUNS 3

/* Takes the command over, and gives its time in milliseconds. */
static double shell(char *command)
{
	double ms = command_run((const char *[]){ "sh", "-c", command, NULL }).wall_ns / 1e6;

	free(command);
	return ms;
}

/* A unit whose symbols are all local, so that it can be linked many times over. */
static void write_filler(FILE *file)
{
	fputs("#include <stdio.h>\n#include <stdlib.h>\n"
	      "static inline long mix(long a, long b) { return a * 31 + (b >> 3); }\n",
	      file);
	for (int i = 0; i < FUNCTIONS; i++)
		fprintf(file,
			"struct item%d { long id; const char *name; struct item%d *next; };\n"
			"static __attribute__((used)) long walk%d(struct item%d *item, long seed)\n{\n"
			"\tfor (; item; item = item->next) {\n"
			"\t\tlong value = mix(seed, item->id + %d);\n"
			"\t\tif (value & 1)\n\t\t\tputs(item->name);\n"
			"\t\tseed = mix(value, atol(item->name));\n\t}\n\treturn seed;\n}\n",
			i, i, i, i, i);
}

static void write_main(FILE *file)
{
	fputs("volatile int sink;\n"
	      "static inline void wanted(int value)\n{\n\tsink = value;\n}\n"
	      "int main(int argc, char **argv)\n{\n\twanted(argc);\n"
	      "\tsink = argv[0][0];\n\treturn !sink;\n}\n",
	      file);
}

static void compile(const char *name, void (*write_source)(FILE *))
{
	char *path = xasprintf("%s.c", name);
	FILE *file = fopen(path, "w");

	if (file)
		write_source(file);
	if (!file || fclose(file))
		err(EXIT_FAILURE, "cannot write %s", path);
	shell(xasprintf("cc -O2 -g -c %s", path));
	free(path);
}

static size_t size_of(const char *path)
{
	struct stat status;

	return stat(path, &status) ? 0 : (size_t)status.st_size;
}

/* Gives the number of bytes that stripping the program of its DWARF would save. */
static size_t link_program(size_t copies)
{
	char *half = xasprintf("$(yes filler.o | head -n %zu)", copies / 2);

	shell(xasprintf("cc %s target.o %s -o program && objcopy -g program bare", half, half));
	free(half);
	return size_of("program") - size_of("bare");
}

static double best_ms(char *command)
{
	double best = 0;

	for (int i = 0; i < RUNS; i++) {
		double taken = shell(xstrdup(command));

		best = !i || taken < best ? taken : best;
	}
	free(command);
	return best;
}

/* Each command must print an address, so that a quick failure cannot pass for speed. */
static void compare(const char *tally, const char *what, const char *place, double target)
{
	measure_print((struct measure_row){
		.what = what,
		.unit = "ms",
		.ours = best_ms(
			xasprintf("'%s' list program '%s' >out && grep -q 0x out", tally, place)),
		.peer_name = "perf probe -D",
		.peer = best_ms(xasprintf(
			"HOME=$PWD perf probe -x program -D '%s' >out && grep -q 0x out", place)),
		.goal = target ? MEASURE_TIMES_BETTER : MEASURE_NO_TARGET,
		.target = target,
	});
}

/* The time is that of the whole command, with the report. The copies of the filler share their
 * events. */
static void measure_set_up(const char *what, const char *rule, const char *program)
{
	struct dictionary events = { 0 };
	double best = 0;
	size_t skipped;

	for (int i = 0; i < RUNS; i++) {
		double ms = command_stat(rule, (const char *[]){ program, NULL }).wall_ns / 1e6;

		best = !i || ms < best ? ms : best;
	}
	command_counts(&events, &skipped);
	measure_expect("skipped", (int64_t)skipped, 0);
	measure_expect(what, (int64_t)events.entries.count, FUNCTIONS);
	measure_print(
		(struct measure_row){ what, "ms", best, .goal = MEASURE_UNDER, .target = 1000 });
	dictionary_free(&events);
}

int main(void)
{
	const char *const find_perf[] = { "sh", "-c", "command -v perf || true", NULL };
	const size_t trial = 8;
	char *tally, *title;
	size_t copies;

	tally = command_beside("../tally");
	if (chdir(measure_scratch_dir()))
		err(EXIT_FAILURE, "cannot enter a scratch directory");
	compile("filler", write_filler);
	compile("target", write_main);
	link_program(MANY_FUNCTIONS / FUNCTIONS);
	measure_heading("Setting up 10,000 functions");
	measure_set_up("entries", "walk*", "./bare");
	measure_set_up("entries, with debug information", "walk*", "./program");
	measure_set_up("time", "walk* time", "./program");
	if (!command_run(find_perf).output[0]) {
		measure_skipped("finding a source line", "perf is not installed");
		free(tally);
		return EXIT_SUCCESS;
	}
	copies = DWARF_BYTES / (link_program(trial) / trial ?: 1) * 21 / 20;
	title = xasprintf("Places in a program with %zu MB of DWARF",
			  link_program(copies) / 1000000);
	measure_heading(title);
	compare(tally, "a line of a file", "target.c:10", 2);
	compare(tally, "a line of a function", "main:4", 2);
	compare(tally, "a function's inlined copies", "wanted", 0);
	free(title);
	free(tally);
	return EXIT_SUCCESS;
}
