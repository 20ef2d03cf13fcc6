#include "agent/join/tracee.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/rseq.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/join/process.h"
#include "util/clock.h"

#define STOP_PATIENCE_NS (1 * NS_PER_SECOND)
#define CALL_PATIENCE_NS (5 * NS_PER_SECOND)

/* The code of the caller, then arguments, then a stack. Each is a whole number of any pages. */
#define CODE_SIZE ((size_t)64 * 1024)
#define TEXT_SIZE ((size_t)64 * 1024)
#define SCRATCH_SIZE ((size_t)1024 * 1024)

#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)
#define SIGNAL_BIT(number) ((uint64_t)1 << ((number)-1))

/* The kernel would reset the handler of a fault that is blocked. */
#define FAULTS                                                                                \
	(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | \
	 SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))

/* A thread in setuid() waits for all others to take this signal, under a lock that dlopen needs. */
#define SETXID_SIGNAL 33

static int request(enum __ptrace_request what, pid_t id, uintptr_t address, uintptr_t data)
{
	return ptrace(what, id, address, data) < 0 ? -errno : 0;
}

/* Gives the status. */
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

/* That which it was about to take, or zero. */
static int signal_of(int status)
{
	return status >> 16 || WSTOPSIG(status) == SYSTEM_CALL_STOP ? 0 : WSTOPSIG(status);
}

/* Brings it to where the kernel has yet to decide how an interrupted call goes on. */
static int halt(pid_t id, bool is_stopped)
{
	uint64_t deadline = clock_now_ns() + STOP_PATIENCE_NS;
	int status = 0;

	do {
		int err = request(PTRACE_INTERRUPT, id, 0, 0);

		if (!err && is_stopped)
			err = request(PTRACE_CONT, id, 0, (uintptr_t)signal_of(status));
		status = err ? err : await_stop(id, deadline);
		is_stopped = true;
	} while (status >= 0 && status >> 16 != PTRACE_EVENT_STOP);
	return status;
}

static int take_context(struct tracee *tracee)
{
	char *path;
	int err = context_save(tracee->id, &tracee->context);

	if (err)
		return err;
	context_hide_interruption(tracee->id, &tracee->context);
	err = request(PTRACE_GETSIGMASK, tracee->id, sizeof(uint64_t),
		      (uintptr_t)&tracee->context.signal_mask);
	if (err)
		return err;
	path = xasprintf("/proc/%d/mem", tracee->id);
	tracee->memory = open(path, O_RDWR | O_CLOEXEC);
	err = tracee->memory < 0 ? -errno : 0;
	free(path);
	return err;
}

int tracee_stop(struct tracee *tracee, pid_t id)
{
	int err = request(PTRACE_SEIZE, id, 0, PTRACE_O_TRACESYSGOOD);
	int status = err ? err : halt(id, false);

	if (status < 0)
		return status;
	*tracee = (struct tracee){ .id = id };
	err = WSTOPSIG(status) == SIGTRAP ? take_context(tracee) : -EAGAIN;
	if (err)
		request(PTRACE_DETACH, id, 0, 0);
	return err;
}

static void fail(struct tracee *tracee, int err)
{
	tracee->failure = tracee->failure ?: err;
}

void tracee_read(struct tracee *tracee, uint64_t address, void *bytes, size_t size)
{
	if (!tracee->failure && pread(tracee->memory, bytes, size, (off_t)address) != (ssize_t)size)
		fail(tracee, -EFAULT);
}

void tracee_write(struct tracee *tracee, uint64_t address, const void *bytes, size_t size)
{
	if (!tracee->failure &&
	    pwrite(tracee->memory, bytes, size, (off_t)address) != (ssize_t)size)
		fail(tracee, -EFAULT);
}

uint64_t tracee_text(struct tracee *tracee, const char *text)
{
	uint64_t address = tracee->scratch + CODE_SIZE + tracee->scratch_used;

	tracee->scratch_used += strlen(text) + 1;
	if (tracee->scratch_used > TEXT_SIZE)
		fail(tracee, -ENAMETOOLONG);
	tracee_write(tracee, address, text, strlen(text) + 1);
	return address;
}

bool tracee_is_in_sequence(const struct tracee *tracee)
{
	struct __ptrace_rseq_configuration area = { 0 };
	struct rseq_cs sequence = { 0 };
	uint64_t descriptor = 0;

	request(PTRACE_GET_RSEQ_CONFIGURATION, tracee->id, sizeof(area), (uintptr_t)&area);
	return area.rseq_abi_pointer &&
	       pread(tracee->memory, &descriptor, sizeof(descriptor),
		     (off_t)(area.rseq_abi_pointer + offsetof(struct rseq, rseq_cs))) > 0 &&
	       descriptor &&
	       pread(tracee->memory, &sequence, sizeof(sequence), (off_t)descriptor) > 0 &&
	       context_pc(&tracee->context) - sequence.start_ip < sequence.post_commit_offset;
}

static int set_signal_mask(const struct tracee *tracee, uint64_t mask)
{
	return request(PTRACE_SETSIGMASK, tracee->id, sizeof(mask), (uintptr_t)&mask);
}

/* As opposed to a signal that someone has sent. */
static bool is_fault(pid_t id, int signal)
{
	siginfo_t info;

	return signal && (SIGNAL_BIT(signal) & FAULTS) &&
	       request(PTRACE_GETSIGINFO, id, 0, (uintptr_t)&info) == 0 && info.si_code > 0;
}

static bool is_leaving_system_call(pid_t id, int status)
{
	struct __ptrace_syscall_info info;

	return WSTOPSIG(status) == SYSTEM_CALL_STOP &&
	       request(PTRACE_GET_SYSCALL_INFO, id, sizeof(info), (uintptr_t)&info) == 0 &&
	       info.op == PTRACE_SYSCALL_INFO_EXIT;
}

/* Signals stay pending meanwhile. They are blocked only once the way back would unblock them. */
static uint64_t run_until(struct tracee *tracee, uint64_t end)
{
	uint64_t deadline = clock_now_ns() + CALL_PATIENCE_NS, result;
	int status = 0;

	fail(tracee, end ? set_signal_mask(tracee, ~(FAULTS | SIGNAL_BIT(SETXID_SIGNAL))) : -ESRCH);
	tracee->is_diverted = true;
	while (!tracee->failure) {
		status = request(PTRACE_SYSCALL, tracee->id, 0, (uintptr_t)signal_of(status))
				 ?: await_stop(tracee->id, deadline);
		if (status < 0)
			fail(tracee, status);
		else if (is_fault(tracee->id, signal_of(status)))
			fail(tracee, -EFAULT);
		else if (is_leaving_system_call(tracee->id, status) &&
			 detour_has_ended(tracee->id, &tracee->detour, end, &result))
			return result;
	}
	return 0;
}

uint64_t tracee_call(struct tracee *tracee, uint64_t function, const uint64_t *arguments)
{
	if (tracee->failure)
		return 0;
	return run_until(tracee, detour_to_function(tracee->id, &tracee->context, &tracee->detour,
						    function, arguments));
}

long tracee_system_call(struct tracee *tracee, long number, const uint64_t *arguments)
{
	if (tracee->failure)
		return 0;
	return (long)run_until(tracee, detour_to_system_call(tracee->id, &tracee->context,
							     &tracee->detour, number, arguments));
}

static uint64_t find_code(struct tracee *tracee, const struct process_mapping *mapping,
			  const char *copy, const struct machine_code *code)
{
	const char *found = memmem(copy, mapping->end - mapping->start, code->bytes, code->size);

	if (found)
		return mapping->start + (uint64_t)(found - copy);
	fail(tracee, -ENOEXEC);
	return 0;
}

static void find_way_back(struct tracee *tracee, uint64_t libc_code)
{
	struct process_mapping mapping;
	char *copy;

	if (!process_mapping_at(tracee->id, libc_code, &mapping)) {
		fail(tracee, -ENOEXEC);
		return;
	}
	copy = xcalloc(mapping.end - mapping.start, 1);
	tracee_read(tracee, mapping.start, copy, mapping.end - mapping.start);
	tracee->detour.system_call = find_code(tracee, &mapping, copy, &system_call_code);
	tracee->detour.sigreturn = find_code(tracee, &mapping, copy, &sigreturn_code);
	free(copy);
	if (!tracee->failure)
		fail(tracee,
		     context_write_frame(&tracee->context, tracee->memory, &tracee->detour));
}

static uint64_t map(struct tracee *tracee, uint64_t address, size_t size, int protection, int flags)
{
	long result = tracee_system_call(
		tracee, SYS_mmap,
		TRACEE_ARGUMENTS(address, size, (uint64_t)protection,
				 (uint64_t)(MAP_PRIVATE | MAP_ANONYMOUS | flags), UINT64_MAX));

	if (result >= 0)
		return (uint64_t)result;
	fail(tracee, (int)result);
	return 0;
}

/* Functions get a stack of their own, since the thread's may be a coroutine's small one. */
void tracee_divert(struct tracee *tracee, uint64_t libc_code)
{
	find_way_back(tracee, libc_code);
	tracee->scratch = map(tracee, 0, SCRATCH_SIZE, PROT_READ | PROT_WRITE, 0);
	tracee->detour.stack = tracee->scratch + SCRATCH_SIZE;
	tracee->detour.caller =
		map(tracee, tracee->scratch, CODE_SIZE, PROT_READ | PROT_EXEC, MAP_FIXED);
	tracee_write(tracee, tracee->detour.caller, caller_code.bytes, caller_code.size);
}

static void put_back(struct tracee *tracee)
{
	tracee->failure = 0;
	if (tracee->scratch)
		tracee_system_call(tracee, SYS_munmap,
				   TRACEE_ARGUMENTS(tracee->scratch, SCRATCH_SIZE));
	if (!tracee->failure && halt(tracee->id, true) >= 0 &&
	    set_signal_mask(tracee, tracee->context.signal_mask) == 0)
		context_restore(tracee->id, &tracee->context);
}

/* A call that is waiting for something is left to finish by itself. */
void tracee_release(struct tracee *tracee)
{
	if (tracee->is_diverted && tracee->failure != -ETIMEDOUT)
		put_back(tracee);
	request(PTRACE_DETACH, tracee->id, 0, 0);
	close(tracee->memory);
}
