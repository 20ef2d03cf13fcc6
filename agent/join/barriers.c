#include "agent/join/barriers.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/join/arch/context.h"
#include "agent/obstacles.h"
#include "agent/process.h"

#define YAMA_SCOPE "/proc/sys/kernel/yama/ptrace_scope"
#define GAIN_CAPABILITY \
	"run tally as root, or with CAP_SYS_PTRACE (in a container: --cap-add SYS_PTRACE)"

enum yama_scope {
	YAMA_OFF = '0',
	YAMA_DESCENDANTS,
	YAMA_CAPABILITY,
	YAMA_NEVER,
};

static int yama_scope(void)
{
	FILE *file = fopen(YAMA_SCOPE, "re");
	int scope = file ? fgetc(file) : YAMA_OFF;

	if (file)
		fclose(file);
	return scope;
}

static bool has_capability(void)
{
	char text[PROCESS_TEXT_SIZE];

	process_status(getpid(), "CapEff", text);
	return strtoull(text, NULL, 16) >> CAP_SYS_PTRACE & 1;
}

static bool has_our(pid_t thread, const char *field)
{
	char ours[PROCESS_TEXT_SIZE], theirs[PROCESS_TEXT_SIZE];

	process_status(getpid(), field, ours);
	process_status(thread, field, theirs);
	return strcmp(ours, theirs) == 0;
}

/* The files of one that is not dumpable belong to root. */
static bool is_dumpable(pid_t thread)
{
	char *path = xasprintf("/proc/%d/mem", thread);
	struct stat file;
	bool is_ours = stat(path, &file) == 0 && file.st_uid == geteuid();

	free(path);
	return is_ours;
}

static const char *why_denied(pid_t thread)
{
	int scope = yama_scope();

	if (scope == YAMA_NEVER)
		return "kernel.yama.ptrace_scope is 3, which forbids ptrace until the next boot; start the program under 'tally stat' or 'tally run'";
	if (has_capability())
		return "ptrace is denied in spite of CAP_SYS_PTRACE; a seccomp filter, SELinux or AppArmor must allow it, and tally must not be in an inner user namespace";
	if (!has_our(thread, "Uid") || !has_our(thread, "Gid"))
		return "it runs as another user or group; " GAIN_CAPABILITY;
	if (!is_dumpable(thread))
		return "it is not dumpable, as after a change of user or prctl(PR_SET_DUMPABLE); " GAIN_CAPABILITY;
	if (scope == YAMA_DESCENDANTS || scope == YAMA_CAPABILITY)
		return "Yama restricts ptrace; " GAIN_CAPABILITY
		       ", or after 'sysctl kernel.yama.ptrace_scope=0'";
	return "ptrace is denied, since it has capabilities that tally lacks or by a security policy; " GAIN_CAPABILITY;
}

int barriers_explain_denial(pid_t thread, struct error *error)
{
	pid_t tracer = (pid_t)process_number(thread, "TracerPid");
	char name[PROCESS_TEXT_SIZE];

	if (!tracer)
		return error_set(error, -EPERM, "%s", why_denied(thread));
	process_text(tracer, "comm", name);
	return error_set(error, -EPERM, "it is being traced by %d (%s), which must detach first",
			 tracer, name);
}

static int check_program(pid_t thread, struct error *error)
{
	char *path = process_link(thread, "exe");
	const char *obstacle;

	if (!path && errno != ENOENT)
		return barriers_explain_denial(thread, error);
	if (!path)
		return process_living_thread(thread)
			       ? error_set(error, -ENOEXEC, "it is a thread of the kernel")
			       : error_set(error, -ESRCH, "it has ended");
	free(path);
	path = xasprintf("/proc/%d/exe", thread);
	obstacle = program_file_obstacle(path);
	free(path);
	return obstacle ? error_set(error, -ENOEXEC, "it %s", obstacle) : 0;
}

/* Filters are inherited, so one that has as many as we have, in our container, has ours. */
static bool has_own_filter(pid_t thread)
{
	return process_number(thread, "Seccomp") &&
	       (!has_our(thread, "Seccomp_filters") || process_differs(thread, "ns/mnt"));
}

int barriers_check(pid_t thread, struct error *error)
{
	int err = check_program(thread, error);

	if (err)
		return err;
	if (has_own_filter(thread))
		return error_set(
			error, -EPERM,
			"it has a seccomp filter, which might kill it for the runtime's system calls; run tally in the same container, or start the program under tally");
	if (process_differs(thread, "ns/net"))
		return error_set(
			error, -ENETUNREACH,
			"it is in another network namespace, where it cannot reach tally; put 'nsenter --net --target %d' before the command",
			thread);
	if (thread_has_shadow_stack(thread))
		return error_set(error, -EOPNOTSUPP,
				 "it has a shadow stack, so it cannot be made to call the runtime");
	return 0;
}
