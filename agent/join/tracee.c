#include "agent/join/tracee.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/rseq.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/join/stops.h"
#include "agent/process.h"

#define CALL_PATIENCE_NS (5 * NS_PER_SECOND)

/* The code of the caller, then arguments, then a stack. Each is a whole number of any pages. */
#define CODE_SIZE ((size_t)64 * 1024)
#define TEXT_SIZE ((size_t)64 * 1024)
#define SCRATCH_SIZE ((size_t)1024 * 1024)

/* The kernel would reset the handler of a fault that is blocked. */
#define FAULTS                                                                                \
	(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | \
	 SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))

/* A thread in setuid() waits for all others to take this signal, under a lock that dlopen needs. */
#define SETXID_SIGNAL 33

static int take_context(struct tracee *tracee)
{
	int err = context_take(tracee->id, &tracee->context)
			  ?: stop_get_signal_mask(tracee->id, &tracee->context.signal_mask);
	char *path;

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
	int err = stop_request(PTRACE_SEIZE, id, 0, PTRACE_O_TRACESYSGOOD);
	int status = err ? err : stop_halt(id, false);

	if (status < 0)
		return status;
	*tracee = (struct tracee){ .id = id };
	err = WSTOPSIG(status) == SIGTRAP ? take_context(tracee) : -EAGAIN;
	if (err)
		stop_request(PTRACE_DETACH, id, 0, 0);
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

	stop_request(PTRACE_GET_RSEQ_CONFIGURATION, tracee->id, sizeof(area), (uintptr_t)&area);
	return area.rseq_abi_pointer &&
	       pread(tracee->memory, &descriptor, sizeof(descriptor),
		     (off_t)(area.rseq_abi_pointer + offsetof(struct rseq, rseq_cs))) > 0 &&
	       descriptor &&
	       pread(tracee->memory, &sequence, sizeof(sequence), (off_t)descriptor) > 0 &&
	       context_pc(&tracee->context) - sequence.start_ip < sequence.post_commit_offset;
}

/* As opposed to a signal that someone has sent. */
static bool is_fault(pid_t id, int signal)
{
	siginfo_t info;

	return signal && (SIGNAL_BIT(signal) & FAULTS) &&
	       stop_request(PTRACE_GETSIGINFO, id, 0, (uintptr_t)&info) == 0 && info.si_code > 0;
}

/* Signals stay pending meanwhile. They are blocked only once the way back would unblock them. */
static uint64_t run_until(struct tracee *tracee, uint64_t end)
{
	uint64_t deadline = clock_now_ns() + CALL_PATIENCE_NS, result;
	int status = 0;

	fail(tracee, end ? stop_set_signal_mask(tracee->id, ~(FAULTS | SIGNAL_BIT(SETXID_SIGNAL)))
			 : -ESRCH);
	tracee->is_diverted = true;
	while (!tracee->failure) {
		status = stop_step(tracee->id, stop_signal(status), deadline);
		if (status < 0)
			fail(tracee, status);
		else if (is_fault(tracee->id, stop_signal(status)))
			fail(tracee, -EFAULT);
		else if (stop_is_leaving_system_call(tracee->id, status) &&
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

/* Looks through the mapping that holds an address, for what is not yet found. */
static void find_code(struct tracee *tracee, uint64_t address)
{
	const struct {
		const struct machine_code *code;
		uint64_t *address;
	} wanted[] = { { &system_call_code, &tracee->detour.system_call },
		       { &sigreturn_code, &tracee->detour.sigreturn } };
	struct process_mapping mapping;
	size_t size;
	char *copy;

	if (!process_mapping_at(tracee->id, address, &mapping))
		return;
	size = mapping.end - mapping.start;
	copy = xcalloc(size, 1);
	tracee_read(tracee, mapping.start, copy, size);
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		const char *found = memmem(copy, size, wanted[i].code->bytes, wanted[i].code->size);

		if (found && !*wanted[i].address)
			*wanted[i].address = mapping.start + (uint64_t)(found - copy);
	}
	free(copy);
}

static void find_way_back(struct tracee *tracee, uint64_t libc_code, uint64_t vdso)
{
	uint8_t frame[CONTEXT_FRAME_ROOM];

	find_code(tracee, libc_code);
	if (!tracee->detour.sigreturn)
		find_code(tracee, vdso);
	tracee->frame_size = context_make_frame(&tracee->context, &tracee->detour, frame);
	if (!tracee->detour.system_call || !tracee->detour.sigreturn || !tracee->frame_size)
		fail(tracee, -ENOEXEC);
	tracee_read(tracee, tracee->detour.frame, tracee->covered, tracee->frame_size);
	tracee_write(tracee, tracee->detour.frame, frame, tracee->frame_size);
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
void tracee_divert(struct tracee *tracee, uint64_t libc_code, uint64_t vdso)
{
	find_way_back(tracee, libc_code, vdso);
	tracee->scratch = map(tracee, 0, SCRATCH_SIZE, PROT_READ | PROT_WRITE, 0);
	tracee->detour.stack = tracee->scratch + SCRATCH_SIZE;
	tracee->detour.caller =
		map(tracee, tracee->scratch, CODE_SIZE, PROT_READ | PROT_EXEC, MAP_FIXED);
	tracee_write(tracee, tracee->detour.caller, caller_code.bytes, caller_code.size);
}

static bool put_back(struct tracee *tracee)
{
	tracee->failure = 0;
	if (tracee->scratch)
		tracee_system_call(tracee, SYS_munmap,
				   TRACEE_ARGUMENTS(tracee->scratch, SCRATCH_SIZE));
	if (tracee->failure || stop_halt(tracee->id, true) < 0 ||
	    stop_set_signal_mask(tracee->id, tracee->context.signal_mask) != 0 ||
	    context_restore(tracee->id, &tracee->context) != 0)
		return false;
	tracee_write(tracee, tracee->detour.frame, tracee->covered, tracee->frame_size);
	return true;
}

/* A call that is waiting for something is left to finish by itself. */
void tracee_release(struct tracee *tracee)
{
	if (!tracee->is_diverted || (tracee->failure != -ETIMEDOUT && put_back(tracee)))
		context_resume(tracee->id, &tracee->context);
	stop_request(PTRACE_DETACH, tracee->id, 0, 0);
	close(tracee->memory);
}
