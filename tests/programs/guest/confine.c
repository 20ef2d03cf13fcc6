/* Runs a command with some system calls failing: `no-rseq` or `no-exec-memory`. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "scenario.h"

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define UNLESS(test, value, skipped) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, skipped)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

static void confine(struct sock_filter *filter, size_t size, char **command)
{
	struct sock_fprog program = { (unsigned short)(size / sizeof(*filter)), filter };

	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
	CHECK(execvp(command[0], command) == 0);
}

static void no_rseq(char **command)
{
	struct sock_filter filter[] = {
		LOAD(nr),
		UNLESS(BPF_JEQ, SYS_rseq, 1),
		RETURN(SECCOMP_RET_ERRNO | ENOSYS),
		RETURN(SECCOMP_RET_ALLOW),
	};

	confine(filter, sizeof(filter), command);
}

/* As systemd's MemoryDenyWriteExecute does. */
static void no_exec_memory(char **command)
{
	struct sock_filter filter[] = {
		LOAD(nr),
		UNLESS(BPF_JEQ, SYS_mprotect, 3),
		LOAD(args[2]),
		UNLESS(BPF_JSET, PROT_EXEC, 1),
		RETURN(SECCOMP_RET_ERRNO | EPERM),
		RETURN(SECCOMP_RET_ALLOW),
	};

	confine(filter, sizeof(filter), command);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = { { "no-rseq", no_rseq },
						     { "no-exec-memory", no_exec_memory },
						     { 0 } };

	CHECK(argc > 2);
	return run_scenario(scenarios, argv);
}
