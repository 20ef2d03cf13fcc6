/*
 * The few libc functions that a second thread would change, for which the runtime's thread steps
 * aside. The one that takes its place is in the caller's namespaces and has its credentials.
 */
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/control/listener.h"
#include "runtime/control/thread.h"
#include "runtime/libc/system.h"
#include "runtime/process/exports.h"

#define EXPORTED __attribute__((visibility("default")))
#define NEXT(name) ((__typeof__(&(name)))exports_find_after_runtime(#name))

/* The kernel lets go of a thread's signal handlers a moment after its id. */
#define REAPING_NS 100000

static bool is_aside;

static bool step_aside(void)
{
	/* Pairs with the release in step_back(). */
	if (!thread_id() || __atomic_exchange_n(&is_aside, true, __ATOMIC_ACQUIRE))
		return false;
	thread_stop();
	system_call(SYS_nanosleep, &(struct timespec){ .tv_nsec = REAPING_NS });
	return true;
}

static int step_back(bool has_stepped_aside, int result)
{
	if (has_stepped_aside) {
		listener_restart();
		/* Pairs with the acquire in step_aside(). */
		__atomic_store_n(&is_aside, false, __ATOMIC_RELEASE);
	}
	return result;
}

/* A process with threads may not enter a user namespace, nor join a mount namespace. */
EXPORTED int unshare(int flags)
{
	bool has_stepped_aside = step_aside();

	return step_back(has_stepped_aside, NEXT(unshare)(flags));
}

EXPORTED int setns(int fd, int type)
{
	bool has_stepped_aside = step_aside();

	return step_back(has_stepped_aside, NEXT(setns)(fd, type));
}

struct capabilities {
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
};

static struct capabilities capabilities_of(int thread)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, thread };
	struct capabilities capabilities = { 0 };

	system_call(SYS_capget, &header, capabilities.sets);
	return capabilities;
}

/* libc repeats these calls on every thread, and aborts if they succeed on some and not on others.
 */
static void match_capabilities(void)
{
	int thread = thread_id();
	struct capabilities ours, callers;

	if (!thread)
		return;
	ours = capabilities_of(thread);
	callers = capabilities_of(0);
	if (memcmp(&ours, &callers, sizeof(ours)) != 0)
		step_back(step_aside(), 0);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own */
#define CHANGES_CREDENTIALS(name, parameters, arguments) \
	EXPORTED int name parameters                     \
	{                                                \
		match_capabilities();                    \
		return NEXT(name) arguments;             \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

CHANGES_CREDENTIALS(setuid, (uid_t user), (user))
CHANGES_CREDENTIALS(setgid, (gid_t group), (group))
CHANGES_CREDENTIALS(seteuid, (uid_t user), (user))
CHANGES_CREDENTIALS(setegid, (gid_t group), (group))
CHANGES_CREDENTIALS(setreuid, (uid_t real, uid_t effective), (real, effective))
CHANGES_CREDENTIALS(setregid, (gid_t real, gid_t effective), (real, effective))
CHANGES_CREDENTIALS(setresuid, (uid_t real, uid_t effective, uid_t saved), (real, effective, saved))
CHANGES_CREDENTIALS(setresgid, (gid_t real, gid_t effective, gid_t saved), (real, effective, saved))
CHANGES_CREDENTIALS(setgroups, (size_t count, const gid_t *groups), (count, groups))
CHANGES_CREDENTIALS(initgroups, (const char *user, gid_t group), (user, group))
