/* The running agent under load: many programs, many changes, and a restart. agent [CYCLES] */
#include <dirent.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "benchmarks/command.h"
#include "benchmarks/live_agent.h"
#include "benchmarks/measure.h"

#define DESCRIPTOR_LIMIT 1024
#define CROWD 500
#define CHANGED_PROGRAMS 100
#define SHORT_LIVES 10000
#define AT_A_TIME 4
#define CYCLES 10000
#define SETTLING_US 200000

struct crowd {
	size_t count;
	pid_t pids[CROWD];
	int sockets[CROWD];
};

static void await_answers(const struct crowd *crowd)
{
	char byte;

	for (size_t i = 0; i < crowd->count; i++)
		if (read(crowd->sockets[i], &byte, 1) != 1)
			errx(EXIT_FAILURE, "a program has ended");
}

/* None waits for another, so they all reach the agent together. */
static void crowd_start(struct crowd *crowd, size_t count, const char *mode)
{
	for (crowd->count = 0; crowd->count < count; crowd->count++)
		crowd->pids[crowd->count] =
			live_resident_start(mode, live_runtime(), &crowd->sockets[crowd->count]);
	await_answers(crowd);
}

static void crowd_work(const struct crowd *crowd)
{
	for (size_t i = 0; i < crowd->count; i++)
		if (write(crowd->sockets[i], "", 1) != 1)
			err(EXIT_FAILURE, "write");
	await_answers(crowd);
}

static void crowd_end(const struct crowd *crowd)
{
	for (size_t i = 0; i < crowd->count; i++)
		close(crowd->sockets[i]);
	for (size_t i = 0; i < crowd->count; i++)
		live_reap(crowd->pids[i]);
}

struct footprint {
	double kilobytes, descriptors;
};

static struct footprint footprint_of(pid_t pid)
{
	char *status = xasprintf("/proc/%d/status", pid), *fds = xasprintf("/proc/%d/fd", pid);
	struct footprint footprint = { 0, 0 };
	FILE *file = (usleep(SETTLING_US), fopen(status, "re"));
	DIR *directory = opendir(fds);
	char line[256];

	if (!file || !directory)
		err(EXIT_FAILURE, "%s", status);
	while (fgets(line, sizeof(line), file))
		if (strncmp(line, "RssAnon:", strlen("RssAnon:")) == 0)
			footprint.kilobytes = strtod(line + strlen("RssAnon:"), NULL);
	for (const struct dirent *entry; (entry = readdir(directory));)
		footprint.descriptors += *entry->d_name != '.';
	fclose(file);
	closedir(directory);
	free(status);
	free(fds);
	return footprint;
}

static void print_growth(const char *what, const char *unit, double early, double late)
{
	measure_print((struct measure_row){ what, unit, late, "after a tenth", early,
					    MEASURE_AT_MOST_TIMES, 1.1 });
}

static void print_figure(const char *what, const char *unit, double figure, double target)
{
	measure_print((struct measure_row){ what, unit, figure, NULL, 0,
					    target > 0 ? MEASURE_UNDER : MEASURE_NO_TARGET,
					    target });
}

static void time_enable(const struct crowd *crowd, const char *what, const char *rule)
{
	char *tally = command_beside("../tally");
	struct outcome outcome = command_run((const char *[]){ tally, "enable", rule, NULL });

	crowd_work(crowd);
	measure_expect(what, live_agent_total("new"), (int64_t)crowd->count);
	print_figure(what, "ms", outcome.wall_ns / NS_PER_MS, 100);
	free(tally);
}

static pid_t change_in_many(pid_t agent)
{
	struct crowd crowd;
	double start;

	crowd_start(&crowd, CHANGED_PROGRAMS, "wait");
	time_enable(&crowd, "enable in 100 programs, in their own code", "new=work");
	live_agent_change(REQUEST_DISABLE, "new");
	time_enable(&crowd, "enable in 100 programs, in libc", "new=write");

	kill(agent, SIGKILL);
	waitpid(agent, NULL, 0);
	start = measure_clock_ns(CLOCK_MONOTONIC);
	agent = live_agent_start(DESCRIPTOR_LIMIT);
	live_agent_change(REQUEST_DISABLE, "new");
	print_figure("control of them again after kill -9", "ms",
		     (measure_clock_ns(CLOCK_MONOTONIC) - start) / NS_PER_MS, 1000);
	crowd_work(&crowd);
	measure_expect("after disable", live_agent_total("new"), 0);
	measure_expect("across the restart", live_agent_total("work"),
		       INT64_C(4) * CHANGED_PROGRAMS);
	crowd_end(&crowd);
	return agent;
}

static void serve_a_crowd(pid_t agent)
{
	struct footprint footprint;
	struct crowd crowd;

	crowd_start(&crowd, CROWD, "wait");
	footprint = footprint_of(agent);
	crowd_end(&crowd);
	measure_expect("500 programs at once", live_agent_total("work"), CROWD);
	print_figure("500 programs at once: agent's memory", "kB", footprint.kilobytes, 0);
	print_figure("  its descriptors", "", footprint.descriptors, DESCRIPTOR_LIMIT);
}

static void run_briefly(int count)
{
	pid_t pids[AT_A_TIME] = { 0 };

	for (int i = 0; i < count + AT_A_TIME; i++) {
		if (i >= AT_A_TIME)
			live_reap(pids[i % AT_A_TIME]);
		if (i < count)
			pids[i % AT_A_TIME] = live_spawn((const char *[]){ live_resident(), NULL },
							 live_runtime(), -1);
	}
}

static void serve_short_lives(pid_t agent)
{
	struct footprint early, late;

	run_briefly(SHORT_LIVES / 10);
	early = footprint_of(agent);
	run_briefly(SHORT_LIVES - SHORT_LIVES / 10);
	late = footprint_of(agent);
	measure_expect("short lives", live_agent_total("work"), SHORT_LIVES);
	print_growth("10,000 short lives: agent's memory", "kB", early.kilobytes, late.kilobytes);
	print_growth("  its descriptors", "", early.descriptors, late.descriptors);
}

static void cycle(long count)
{
	while (count--) {
		live_agent_change(REQUEST_ENABLE, "spin");
		live_agent_change(REQUEST_DISABLE, "spin");
	}
}

static void cycle_under_threads(pid_t agent, long cycles)
{
	char *what = xasprintf("%ld cycles under 16 busy, niced threads", cycles);
	struct footprint early[2], late[2];
	struct crowd one;
	double ns;

	crowd_start(&one, 1, "busy");
	cycle(cycles / 10);
	early[0] = footprint_of(agent);
	early[1] = footprint_of(one.pids[0]);
	ns = -measure_clock_ns(CLOCK_MONOTONIC);
	cycle(cycles - cycles / 10);
	ns += measure_clock_ns(CLOCK_MONOTONIC);
	late[0] = footprint_of(agent);
	late[1] = footprint_of(one.pids[0]);
	crowd_end(&one);
	measure_expect("a rule that stayed meanwhile", live_agent_total("work"), 1);
	measure_expect("whether the changing rule counted", live_agent_total("spin") > 0, 1);
	cycles -= cycles / 10;
	print_figure(what, "ms", ns / NS_PER_MS / (double)cycles, 0);
	print_growth("  the agent's memory", "kB", early[0].kilobytes, late[0].kilobytes);
	print_growth("  the program's memory", "kB", early[1].kilobytes, late[1].kilobytes);
	free(what);
}

int main(int argc, char **argv)
{
	pid_t agent = live_agent_start(DESCRIPTOR_LIMIT);

	measure_heading("The agent, with 10 rules and 1,024 descriptors");
	serve_short_lives(agent);
	agent = change_in_many(agent);
	serve_a_crowd(agent);
	cycle_under_threads(agent, argc > 1 ? strtol(argv[1], NULL, 10) : CYCLES);
	live_agent_stop(agent);
	return 0;
}
