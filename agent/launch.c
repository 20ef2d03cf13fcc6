#include "agent/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi/troubles.h"
#include "agent/obstacles.h"
#include "config.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/path.h"

#define SIGNAL_STATUS_BASE 128

int launch_find_runtime(char **path, struct error *error)
{
	static const char *const places[] = { ".libs", LIBDIR_FROM_BINDIR,
					      LIBDIR_FROM_PKGLIBEXECDIR, NULL };
	int err = path_find_own(RUNTIME_FILE, places, path, error);

	if (err)
		return err;
	if (strpbrk(*path, " :"))
		return error_set(error, -EINVAL,
				 "LD_PRELOAD cannot name %s: its path has a space or a colon",
				 *path);
	return 0;
}

static int set_variable(const char *name, const char *value, struct error *error)
{
	return setenv(name, value, true) == 0 ? 0 : error_from_errno(error, "cannot set %s", name);
}

/* We come last, so that the user's own libraries keep their places. */
int launch_preload(struct error *error)
{
	const char *before = getenv("LD_PRELOAD");
	char *runtime, *preload;
	int err = launch_find_runtime(&runtime, error);

	if (!err) {
		preload =
			before && *before ? xasprintf("%s:%s", before, runtime) : xstrdup(runtime);
		err = set_variable("LD_PRELOAD", preload, error);
		free(preload);
	}
	free(runtime);
	return err;
}

int launch_find(const char *name, char **path, struct error *error)
{
	int err = path_find_program(name, path, error);
	char *obstacle = err ? NULL : program_obstacle(*path);

	if (!obstacle)
		return err;
	error_set(error, 0, "cannot count in %s: %s", *path, obstacle);
	free(obstacle);
	free(*path);
	*path = NULL;
	return -ENOEXEC;
}

int launch_explain(const char *path, int code, struct error *error)
{
	return error_set(
		error, code, "cannot run %s: %s", path,
		code == -ENOENT
			? "its interpreter is missing, or its first line ends in a carriage return"
			: strerror(-code));
}

void launch_init(struct launch *launch)
{
	*launch = (struct launch){ .signals = -1, .descriptors = file_raise_limit() };
}

static int catch_signals(struct launch *launch, struct error *error)
{
	static const int caught[] = { SIGCHLD, SIGINT,	SIGQUIT, SIGTERM,
				      SIGHUP,  SIGUSR1, SIGUSR2, SIGPIPE };
	struct sigaction on_hangup;
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(caught); i++)
		sigaddset(&set, caught[i]);
	/* As under nohup. A blocked signal would be kept for us even though it is ignored. */
	if (sigaction(SIGHUP, NULL, &on_hangup) == 0 && on_hangup.sa_handler == SIG_IGN &&
	    launch->has_ended)
		sigdelset(&set, SIGHUP);
	sigprocmask(SIG_BLOCK, &set, &launch->mask);
	/* If it were ignored, there would be no status to wait for. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &launch->on_child);
	launch->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	return launch->signals < 0 ? error_from_errno(error, "cannot watch for signals") : 0;
}

/* Adds the pids of our children, as text. */
static void list_children(struct dictionary *children)
{
	FILE *file = fopen("/proc/thread-self/children", "re");
	char pid[16];

	if (!file)
		return;
	while (fscanf(file, "%15s", pid) == 1)
		dictionary_add(children, pid, strlen(pid), NULL);
	fclose(file);
}

static bool has_only_strangers(const struct launch *launch)
{
	struct dictionary children = { 0 };
	size_t strangers = 0;
	bool result;

	list_children(&children);
	vector_each(child, &children.entries)
		strangers += dictionary_find(&launch->strangers, child->key, child->length) != NULL;
	result = strangers && strangers == children.entries.count;
	dictionary_free(&children);
	return result;
}

/* Gives a pid, or a negative errno. posix_spawn() cannot restore limits or an ignored signal. */
static pid_t spawn(struct launch *launch, const char *path, char *const *argv)
{
	const char *volatile program = path;
	volatile int failure = 0;
	pid_t pid;

	/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	pid = vfork();
	if (pid == 0) {
		setrlimit(RLIMIT_NOFILE, &launch->descriptors);
		sigaction(SIGCHLD, &launch->on_child, NULL);
		sigprocmask(SIG_SETMASK, &launch->mask, NULL);
		execv(path, argv);
		if (errno == ENOEXEC) {
			program = _PATH_BSHELL;
			execvp(path, argv);
		}
		failure = errno;
		_exit(EXIT_FAILURE);
	}
	/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	if (pid < 0)
		return -errno;
	launch->program = program;
	if (failure)
		waitpid(pid, NULL, 0);
	return failure ? -failure : pid;
}

int launch_start(struct launch *launch, const char *path, char *const *argv,
		 const char *agent_address, struct error *error)
{
	int err = launch_preload(error);

	if (!err)
		err = set_variable(ABI_STAT_VARIABLE, agent_address, error);
	if (!err)
		err = catch_signals(launch, error);
	if (err)
		return err;
	list_children(&launch->strangers);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	launch->pid = spawn(launch, path, argv);
	if (launch->pid < 0)
		return launch_explain(path, launch->pid, error);
	launch->has_descendants = true;
	return 0;
}

int launch_nothing(struct launch *launch, struct error *error)
{
	launch->has_ended = true;
	return catch_signals(launch, error);
}

static void reap(struct launch *launch)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		if (pid != launch->pid)
			continue;
		launch->has_ended = true;
		launch->exit_status = WIFSIGNALED(status) ? SIGNAL_STATUS_BASE + WTERMSIG(status)
							  : WEXITSTATUS(status);
	}
	launch->has_descendants = pid == 0 && !has_only_strangers(launch);
}

void launch_update(struct launch *launch)
{
	struct signalfd_siginfo signal;

	while (read(launch->signals, &signal, sizeof(signal)) == sizeof(signal)) {
		/* What a terminal sends, it sends to the command too. */
		bool is_for_us_alone =
			signal.ssi_code != SI_KERNEL && (pid_t)signal.ssi_pid != launch->pid;

		if (signal.ssi_signo == SIGCHLD)
			reap(launch);
		else if (signal.ssi_signo == SIGPIPE)
			continue;
		else if (launch->has_ended)
			launch->is_interrupted = true;
		else if (is_for_us_alone)
			kill(launch->pid, (int)signal.ssi_signo);
	}
}

void launch_cancel(struct launch *launch)
{
	kill(launch->pid, SIGKILL);
	waitpid(launch->pid, NULL, 0);
}

void launch_close(struct launch *launch)
{
	if (launch->signals >= 0)
		close(launch->signals);
	dictionary_free(&launch->strangers);
}
