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

static void no_maps(char **command)
{
	struct sock_filter filter[] = {
		LOAD(nr),
		UNLESS(BPF_JEQ, SYS_mmap, 3),
		LOAD(args[3]),
		UNLESS(BPF_JEQ, MAP_SHARED, 1),
		RETURN(SECCOMP_RET_ERRNO | ENOMEM),
		RETURN(SECCOMP_RET_ALLOW),
	};

	confine(filter, sizeof(filter), command);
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
