#include "agent/join/stops.h"

#include <errno.h>
#include <signal.h>
#include <sys/uio.h>
#include <sys/wait.h>

#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)

int stop_request(enum __ptrace_request what, pid_t id, uintptr_t address, uintptr_t data)
{
	return ptrace(what, id, address, data) < 0 ? -errno : 0;
}

long stop_registers(enum __ptrace_request what, pid_t id, unsigned set, void *bytes, size_t size)
{
	struct iovec vector = { bytes, size };

	return stop_request(what, id, set, (uintptr_t)&vector) ?: (long)vector.iov_len;
}

int stop_get_signal_mask(pid_t id, uint64_t *mask)
{
	return stop_request(PTRACE_GETSIGMASK, id, sizeof(*mask), (uintptr_t)mask);
}

int stop_set_signal_mask(pid_t id, uint64_t mask)
{
	return stop_request(PTRACE_SETSIGMASK, id, sizeof(mask), (uintptr_t)&mask);
}

static int await_stop(pid_t id, uint64_t deadline_ns)
{
	sigset_t child;
	int status;
	pid_t got;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	while ((got = waitpid(id, &status, __WALL | WNOHANG)) == 0) {
		if (clock_now_ns() >= deadline_ns)
			return -ETIMEDOUT;
		sigtimedwait(&child, NULL, &(struct timespec){ .tv_nsec = NS_PER_MS });
	}
	return got == id && WIFSTOPPED(status) ? status : -ESRCH;
}

int stop_halt(pid_t id, bool is_stopped)
{
	uint64_t deadline = clock_now_ns() + STOP_PATIENCE_NS;
	int status = 0;

	do {
		int err = stop_request(PTRACE_INTERRUPT, id, 0, 0);

		if (!err && is_stopped)
			err = stop_request(PTRACE_CONT, id, 0, (uintptr_t)stop_signal(status));
		status = err ? err : await_stop(id, deadline);
		is_stopped = true;
	} while (status >= 0 && status >> 16 != PTRACE_EVENT_STOP);
	return status;
}

int stop_step(pid_t id, int signal, uint64_t deadline_ns)
{
	return stop_request(PTRACE_SYSCALL, id, 0, (uintptr_t)signal)
		       ?: await_stop(id, deadline_ns);
}

int stop_signal(int status)
{
	return status >> 16 || WSTOPSIG(status) == SYSTEM_CALL_STOP ? 0 : WSTOPSIG(status);
}

bool stop_is_leaving_system_call(pid_t id, int status)
{
	struct __ptrace_syscall_info info;

	return WSTOPSIG(status) == SYSTEM_CALL_STOP &&
	       stop_request(PTRACE_GET_SYSCALL_INFO, id, sizeof(info), (uintptr_t)&info) == 0 &&
	       info.op == PTRACE_SYSCALL_INFO_EXIT;
}
