/* Runs a command with some system calls failing: `no-rseq`, `no-exec-memory` or `no-maps`. */
#include <sys/mman.h>
#include <unistd.h>

#include "scenario.h"
#include "seccomp.h"

static void confine(struct sock_filter *filter, size_t size, char **command)
{
	install_filter(filter, size, 0);
	CHECK(execvp(command[0], command) == 0);
}

static void no_rseq(char **command)
{
	struct sock_filter filter[] = {
		LOAD(nr),
		ON_CALL(rseq, SECCOMP_RET_ERRNO | ENOSYS),
		RETURN(SECCOMP_RET_ALLOW),
	};

	confine(filter, sizeof(filter), command);
}

/* Fails the call whenever one of its arguments has the flag. */
static void refuse(unsigned int call, size_t argument, unsigned int flag, unsigned int error,
		   char **command)
{
	struct sock_filter filter[] = {
		LOAD(nr),
		UNLESS(BPF_JEQ, call, 3),
		LOAD(args[argument]),
		UNLESS(BPF_JSET, flag, 1),
		RETURN(SECCOMP_RET_ERRNO | error),
		RETURN(SECCOMP_RET_ALLOW),
	};

	confine(filter, sizeof(filter), command);
}

/* As systemd's MemoryDenyWriteExecute does. */
static void no_exec_memory(char **command)
{
	refuse(SYS_mprotect, 2, PROT_EXEC, EPERM, command);
}

static void no_maps(char **command)
{
	refuse(SYS_mmap, 3, MAP_SHARED, ENOMEM, command);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = { { "no-rseq", no_rseq },
						     { "no-exec-memory", no_exec_memory },
						     { "no-maps", no_maps },
						     { 0 } };

	CHECK(argc > 2);
	return run_scenario(scenarios, argv);
}
