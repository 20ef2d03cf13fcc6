#include "benchmarks/live_agent.h"

#include <err.h>
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "benchmarks/command.h"
#include "benchmarks/measure.h"
#include "libcounter/maps.h"

#define RETRY_US 10000

const char *live_resident(void)
{
	static char *path;

	return path = path ?: command_beside("resident");
}

const char *live_runtime(void)
{
	static char *path;

	return path = path ?: command_beside("../.libs/libtally-preload.so");
}

pid_t live_spawn(const char *const *argv, const char *preload, int socket)
{
	pid_t pid = fork();

	if (pid < 0)
		err(EXIT_FAILURE, "fork");
	if (pid)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (preload)
		setenv("LD_PRELOAD", preload, 1);
	if (socket >= 0) {
		dup2(socket, STDIN_FILENO);
		dup2(socket, STDOUT_FILENO);
	}
	execvp(argv[0], (char *const *)argv);
	_exit(EXIT_FAILURE);
}

pid_t live_resident_start(const char *mode, const char *preload, int *socket)
{
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		err(EXIT_FAILURE, "socketpair");
	pid = live_spawn((const char *[]){ live_resident(), mode, NULL }, preload, ends[1]);
	close(ends[1]);
	*socket = ends[0];
	return pid;
}

void live_reap(pid_t pid)
{
	int status = 0;

	if (waitpid(pid, &status, 0) != pid || status)
		errx(EXIT_FAILURE, "process %d ended with the status %#x", pid, status);
}

static int try_change(enum request_kind kind, const char *rule)
{
	struct rule_list rules = { 0 };
	struct reply reply;
	struct error error;
	int result;

	if (rule)
		rule_list_add_typed(&rules, rule, NULL, NULL);
	result = request_send(kind, &rules, &reply, &error);
	if (result && result != -ECONNREFUSED)
		errx(EXIT_FAILURE, "%s", error.text);
	reply_free(&reply);
	rule_list_free(&rules);
	return result;
}

void live_agent_change(enum request_kind kind, const char *rule)
{
	if (try_change(kind, rule))
		errx(EXIT_FAILURE, "the agent has gone");
}

pid_t live_agent_start(rlim_t descriptors)
{
	char *tally = command_beside("../tally");
	char *script = xasprintf("ulimit -n %ju && exec \"$0\" agent --listen=none 2>\"$1/log\"",
				 (uintmax_t)descriptors);
	pid_t agent = live_spawn(
		(const char *[]){ "sh", "-c", script, tally, measure_scratch_dir(), NULL }, NULL,
		-1);

	while (try_change(REQUEST_ENABLE, "work,malloc,free,calloc,open,close,fopen,qsort")) {
		if (waitpid(agent, NULL, WNOHANG))
			errx(EXIT_FAILURE, "the agent did not start");
		usleep(RETRY_US);
	}
	live_agent_change(REQUEST_ENABLE, "realloc hist arg1");
	live_agent_change(REQUEST_ENABLE, "getenv by str(arg0)");
	free(script);
	free(tally);
	return agent;
}

void live_agent_stop(pid_t agent)
{
	kill(agent, SIGTERM);
	live_reap(agent);
}

int64_t live_agent_total(const char *name)
{
	const struct tally_series *series;
	struct tally_cursor *cursor;
	struct tally_map *map;
	int64_t total = 0;

	if (tally_map_find(NULL, name, &map) || tally_cursor_open(map, TALLY_READ_RESET, &cursor))
		errx(EXIT_FAILURE, "cannot read the map %s", name);
	while (tally_cursor_next(cursor, &series) > 0)
		total += series->value;
	tally_cursor_close(cursor);
	tally_map_release(map);
	return total;
}
