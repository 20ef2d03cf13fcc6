#include "runtime/control/resident.h"

#include <errno.h>

#include "runtime/control/announce.h"
#include "runtime/control/listener.h"
#include "runtime/control/objects.h"
#include "runtime/control/thread.h"
#include "runtime/heap.h"
#include "runtime/hit/peek.h"
#include "runtime/libc/system.h"
#include "runtime/lock.h"
#include "runtime/process/environment.h"
#include "runtime/process/loader.h"
#include "runtime/troubles.h"

/* Most children are about to exec, and need no more of the agent's time than that. */
#define CHILD_DELAY_MS 20
#define FORK_PATIENCE_MS 100

static bool is_late; /* code ran before it had the agent's rules */
static bool is_new_child;
static bool has_arrived;
static bool has_left; /* the tally that had joined it */
static uint32_t announcements, announced_request;

static struct listener_manner manner;

static uint32_t registration_flags(void)
{
	return TALLY_ABI_EXTENDED | (sessions ? TALLY_ABI_RESUMED : 0);
}

static int requested(struct controller *agent)
{
	announced_request = listener_latest_request();
	announcements++;
	return announce_modules(agent);
}

static int connected(struct controller *agent)
{
	int err;

	if (is_new_child)
		thread_wait(-1, CHILD_DELAY_MS);
	is_new_child = false;
	announcements = 0;
	control_lock();
	announce_afresh();
	enablers_doubt();
	control_unlock();
	err = announce_program(agent, __atomic_load_n(&is_late, __ATOMIC_RELAXED));
	return err ? err : requested(agent);
}

static void setup_finished(struct controller *agent)
{
	if (agent->setups_finished == 1) {
		control_lock();
		enablers_disable_doubted();
		control_unlock();
	}
	if (!has_arrived && manner.ended)
		trouble_add(ABI_TROUBLE_EXEC, modules->name, "", -1);
	if (!has_arrived)
		loader_tell_gaps();
	has_arrived = true;
	if (agent->setups_finished == announcements)
		listener_serve(announced_request);
}

static void disconnected(struct controller *agent)
{
	if (agent->wants_kept || manner.ended)
		return;
	control_lock();
	objects_release_all(agent);
	control_unlock();
}

static struct listener_manner manner = {
	.version = ABI_NEWEST_VERSION,
	.registration_flags = registration_flags,
	.connected = connected,
	.requested = requested,
	.setup_finished = setup_finished,
	.disconnected = disconnected,
};

static void settle(bool was_served)
{
	if (!was_served)
		__atomic_store_n(&is_late, true, __ATOMIC_RELAXED);
	if (!was_served && manner.ended && !has_left)
		trouble(ABI_TROUBLE_UNOBSERVED, modules->name,
			"it or a library of it began to run before tally had patched it");
	if (control_lock()) {
		/* The new modules run before any hooks that they need. */
		if (!was_served)
			peek_pause_cache();
		announce_settled();
		control_unlock();
	}
}

static void welcome(void)
{
	if (!control_lock())
		return;
	announce_new();
	control_unlock();
	settle(listener_request());
}

/* Whether the forking thread holds the control lock, so that the child's state is whole. */
static THREAD_LOCAL bool is_locked_for_fork;

static void before_fork(void)
{
	is_locked_for_fork = control_lock_within(FORK_PATIENCE_MS);
}

static void in_parent(void)
{
	if (is_locked_for_fork)
		control_unlock();
}

static void in_child(void)
{
	if (!is_locked_for_fork) {
		trouble(ABI_TROUBLE_UNOBSERVED, modules->name,
			"it was forked while its rules were changing, and takes no further changes");
		return;
	}
	control_unlock();
	is_new_child = !has_left;
	if (is_new_child)
		listener_restart();
}

static int move_in(void)
{
	announce_new();
	return loader_watch(welcome);
}

void resident_start(const char *address, int silence_ms)
{
	manner.silence_ms = silence_ms;
	is_late = loader_note_head_start();
	move_in();
	settle(listener_start(address, &manner));
	thread_at_fork(before_fork, in_parent, in_child);
}

/* If that is because tally has gone, nobody reads of the trouble. */
static void leave(struct controller *agent)
{
	trouble(ABI_TROUBLE_UNOBSERVED, modules->name,
		"it lost its connection to tally, so some of its hits are missing");
	control_lock();
	environment_lend(NULL);
	objects_release_all(agent);
	has_left = true;
	control_unlock();
}

void resident_start_for_a_while(const char *address)
{
	manner.ended = leave;
	resident_start(address, LISTENER_PATIENCE_MS);
}

int resident_await_joining(void)
{
	int err = move_in();

	manner.ended = leave;
	manner.silence_ms = LISTENER_PATIENCE_MS;
	has_left = has_arrived = true;
	settle(false);
	thread_at_fork(before_fork, in_parent, in_child);
	return err;
}

int resident_join(const char *address, const char *path)
{
	if (!manner.ended)
		return -EEXIST;
	if (thread_id())
		return -EBUSY;
	if (!control_lock())
		return -EDEADLK;
	runtime_path = heap_copy_string(path) ?: "";
	address = environment_lend(address);
	has_left = false;
	has_arrived = true;
	control_unlock();
	if (address && listener_join(address + 1, &manner))
		return 0;
	leave(NULL);
	return -EAGAIN;
}
