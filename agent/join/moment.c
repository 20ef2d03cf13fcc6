#include "agent/join/moment.h"

#include <limits.h>
#include <linux/kcmp.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/process.h"
#include "probe/arch/convention.h"

/* A pipe takes so much whole or not at all. */
static bool is_atomic_write(pid_t thread, int fd, uint64_t size)
{
	char *path = xasprintf("/proc/%d/fd/%d", thread, fd);
	struct stat file;
	bool is_pipe = size <= PIPE_BUF && stat(path, &file) == 0 && S_ISFIFO(file.st_mode);

	free(path);
	return is_pipe || size <= 1;
}

enum disturbance moment_disturbance(pid_t thread)
{
	struct process_system_call call = process_system_call(thread);
	const uint64_t *arguments = call.arguments;

	switch (call.number) {
#ifdef SYS_epoll_wait
	case SYS_epoll_wait:
#endif
	case SYS_epoll_pwait:
		return (int)arguments[3] > 0 ? DISTURBS_TIMEOUT : DISTURBS_NOTHING;
	case SYS_epoll_pwait2:
	case SYS_rt_sigtimedwait:
	case SYS_semtimedop:
	case SYS_io_getevents:
	case SYS_io_uring_enter:
		return DISTURBS_TIMEOUT;
	case SYS_recvfrom:
		return arguments[3] & MSG_WAITALL ? DISTURBS_TRANSFER : DISTURBS_NOTHING;
	case SYS_recvmsg:
		return arguments[2] & MSG_WAITALL ? DISTURBS_TRANSFER : DISTURBS_NOTHING;
	case SYS_write:
		return is_atomic_write(thread, (int)arguments[0], arguments[2]) ? DISTURBS_NOTHING
										: DISTURBS_TRANSFER;
	case SYS_pwritev2:
	case SYS_sendmmsg:
	case SYS_writev:
	case SYS_sendto:
	case SYS_sendmsg:
	case SYS_sendfile:
		return DISTURBS_TRANSFER;
	default:
		return DISTURBS_NOTHING;
	}
}

/* These hold locks that we need, while they call other code or wait. */
static bool is_locking_function(const char *name)
{
	static const char *const parts[] = {
		"alloc",	   "free",	     "memalign",	  "mallinfo", "fork",
		"dl_iterate_phdr", "pthread_create", "lock_wait_private", "setxid",
	};

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (strstr(name, parts[i]))
			return true;
	return false;
}

/* Most of libc's functions have no names to go by. These are the calls that it makes under locks.
 */
static bool may_be_under_lock(long system_call)
{
	static const long calls[] = { -1,	  SYS_brk,	SYS_mmap,	    SYS_munmap,
				      SYS_mremap, SYS_mprotect, SYS_madvise,	    SYS_futex,
				      SYS_clone,  SYS_clone3,	SYS_rt_sigprocmask, SYS_tgkill };

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if (system_call == calls[i])
			return true;
	return false;
}

/* Such as memcpy: the program has called it, and it has not so much as saved a register. */
static bool is_in_leaf(const struct tracee *tracee, const image_frames_t *frames)
{
	return tracee->context.system_call < 0 && frames->count > 1 &&
	       frames->items[1].role == MODULE_ORDINARY &&
	       frames->items[1].stack_pointer ==
		       frames->items[0].stack_pointer + CONVENTION_CALL_FRAME_SIZE;
}

static const char *innermost_hazard(const struct tracee *tracee, const image_frames_t *frames)
{
	enum module_role role = frames->items->role;

	if (tracee->context.was_waiting || !may_be_under_lock(tracee->context.system_call))
		return NULL;
	if (role == MODULE_UNKNOWN)
		return "in code that belongs to no file";
	if ((role == MODULE_LIBC && !is_in_leaf(tracee, frames)) || role == MODULE_VDSO)
		return "inside the C library, which may have held a lock";
	return tracee_is_in_sequence(tracee) ? "in a restartable sequence" : NULL;
}

/* An allocator waits for nothing but its locks. The rest of its module may be the whole program. */
static bool is_plainly_idle(const struct tracee *tracee, const image_frames_t *frames)
{
	if (!tracee->context.was_waiting)
		return false;
	vector_each(frame, frames)
		if (strstr(frame->function, "pthread_cond_"))
			return true;
	return tracee->context.system_call != SYS_futex;
}

static const char *frames_hazard(const struct tracee *tracee, const image_frames_t *frames)
{
	if (!frames->count)
		return "where its stack could not be read";
	vector_each(frame, frames) {
		if (frame->role == MODULE_LOADER)
			return "inside the dynamic loader, or in a constructor";
		if (frame->role == MODULE_RUNTIME)
			return "inside tally's runtime";
		if (frame->was_interrupted)
			return "in a signal handler";
		if (is_locking_function(frame->function))
			return "inside malloc, fork or the like";
		if (frame->role == MODULE_ALLOCATOR && !is_plainly_idle(tracee, frames))
			return "busy in a file that has its own malloc";
	}
	return innermost_hazard(tracee, frames);
}

static bool shares_parents_memory(pid_t thread)
{
	return syscall(SYS_kcmp, thread, process_number(thread, "PPid"), KCMP_VM, 0, 0) == 0;
}

const char *moment_hazard(const struct tracee *tracee, const struct image *image)
{
	image_frames_t frames = { 0 };
	const char *hazard;

	image_frames(image, &frames);
	hazard = tracee->context.hazard ?: frames_hazard(tracee, &frames);
	vector_free(&frames);
	if (!hazard && shares_parents_memory(tracee->id))
		return "on its parent's memory, after vfork";
	return hazard;
}
