/* What the runtime and its agent add to a program's life, beside liblttng-ust and its daemon. */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "benchmarks/command.h"
#include "benchmarks/live_agent.h"
#include "benchmarks/measure.h"

#define RUNS 401
#define STOPPED_RUNS 5
#define DAEMON_PATIENCE_SECONDS 10
#define WHAT "added with 10 rules"
#define IDLE "added with an agent and no rule"

static bool write_id_map(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	bool is_written = fd >= 0 && write(fd, text, strlen(text)) > 0;

	if (fd >= 0)
		close(fd);
	return is_written;
}

/* LTTng has fixed places in /run and /dev/shm, where the machine's own daemon may be. */
static bool isolate(void)
{
	char *users = xasprintf("%u %u 1", geteuid(), geteuid());
	char *groups = xasprintf("%u %u 1", getegid(), getegid());
	bool is_apart =
		unshare(CLONE_NEWNS) == 0 || (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
					      write_id_map("/proc/self/uid_map", users) &&
					      write_id_map("/proc/self/setgroups", "deny") &&
					      write_id_map("/proc/self/gid_map", groups));

	free(users);
	free(groups);
	return is_apart && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
	       mount("tmpfs", "/run", "tmpfs", 0, NULL) == 0 &&
	       mount("tmpfs", "/dev/shm", "tmpfs", 0, NULL) == 0;
}

/* Zero if there is none. */
static pid_t start_lttng_daemon(void)
{
	char *unpacked = command_beside("../tools/lttng-sessiond");
	const char *argv[] = { access(unpacked, X_OK) ? "lttng-sessiond" : unpacked,
			       "--no-kernel",
			       "--quiet",
			       "--sig-parent",
			       "--load",
			       measure_scratch_dir(),
			       NULL };
	struct timespec patience = { DAEMON_PATIENCE_SECONDS, 0 };
	sigset_t news;
	pid_t pid;

	setenv("LTTNG_HOME", measure_scratch_dir(), 1);
	sigemptyset(&news);
	sigaddset(&news, SIGUSR1);
	sigaddset(&news, SIGCHLD);
	sigprocmask(SIG_BLOCK, &news, NULL);
	pid = live_spawn(argv, NULL, -1);
	free(unpacked);
	return sigtimedwait(&news, NULL, &patience) == SIGUSR1 ? pid : 0;
}

static double run_ms(const char *preload)
{
	double ns;

	if (preload)
		setenv("LD_PRELOAD", preload, 1);
	ns = command_run((const char *[]){ live_resident(), NULL }).wall_ns;
	unsetenv("LD_PRELOAD");
	return ns / NS_PER_MS;
}

static int compare_doubles(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

/* Of the quick runs, which met no other load. */
static double first_decile(double *times, size_t count)
{
	qsort(times, count, sizeof(*times), compare_doubles);
	return times[count / 10];
}

static double added_ms(const char *preload, size_t runs)
{
	double with[RUNS], without[RUNS];

	for (size_t i = 0; i < runs; i++) {
		with[i] = run_ms(preload);
		without[i] = run_ms(NULL);
	}
	return first_decile(with, runs) - first_decile(without, runs);
}

/* LTTng's daemon has no session, so it is `idle` that does the same job. */
static void compare_with_lttng(double ours, double idle, bool is_apart)
{
	pid_t daemon = is_apart ? start_lttng_daemon() : 0;
	double peer;

	if (!daemon) {
		measure_skipped(WHAT,
				is_apart ? "lttng-sessiond is not installed, or did not start"
					 : "LTTng needs a mount namespace, which is not allowed");
		return;
	}
	peer = added_ms("liblttng-ust.so.1", RUNS);
	measure_print((struct measure_row){ WHAT, "ms", ours, "liblttng-ust", peer,
					    MEASURE_AT_MOST_TIMES, 0.5 });
	measure_print((struct measure_row){ IDLE, "ms", idle, "liblttng-ust", .peer = peer });
	live_agent_stop(daemon);
}

int main(void)
{
	bool is_apart = isolate();
	double ours, idle;
	pid_t agent;

	measure_scratch_dir();
	measure_heading("From a program's exec to its end");
	measure_print((struct measure_row){ "added with no agent", "ms",
					    .ours = added_ms(live_runtime(), RUNS) });
	agent = live_agent_start(1024);
	run_ms(live_runtime());
	ours = added_ms(live_runtime(), RUNS);
	measure_expect(WHAT, live_agent_total("work"), RUNS + 1);
	measure_print((struct measure_row){ WHAT, "ms", ours, .goal = MEASURE_UNDER, .target = 2 });
	live_agent_change(REQUEST_LOAD, NULL);
	idle = added_ms(live_runtime(), RUNS);
	measure_expect(IDLE, live_agent_total("work"), 0);
	measure_print((struct measure_row){ IDLE, "ms", .ours = idle });
	compare_with_lttng(ours, idle, is_apart);
	kill(agent, SIGSTOP);
	waitpid(agent, NULL, WUNTRACED);
	measure_print((struct measure_row){ "added with a stopped agent", "ms",
					    added_ms(live_runtime(), STOPPED_RUNS),
					    .goal = MEASURE_UNDER, .target = 100 });
	kill(agent, SIGCONT);
	live_agent_stop(agent);
	return 0;
}
