#include "runtime/control/plain_daemon.h"

#include "runtime/control/listener.h"
#include "runtime/heap.h"
#include "runtime/lock.h"
#include "runtime/markers/markers.h"
#include "runtime/markers/targets.h"
#include "runtime/process/loader.h"

static uint32_t no_flags(void)
{
	return 0;
}

static int connected(struct controller *daemon)
{
	daemon->gives_keys = true;
	return 0;
}

/* Only the listener can ask for keys. */
static int requested(struct controller *daemon)
{
	uint32_t request = listener_latest_request();

	(void)daemon;
	control_lock();
	targets_match_new();
	markers_patch();
	control_unlock();
	if (listener_is_set_up())
		listener_serve(request);
	return 0;
}

static void setup_finished(struct controller *daemon)
{
	requested(daemon);
}

static void disconnected(struct controller *daemon)
{
	control_lock();
	objects_release_all(daemon);
	control_unlock();
	/* The program may have been waiting for this one alone. */
	requested(daemon);
}

/* A forked child has no listener. It goes on counting into its parent's counters. */
static void welcome(void)
{
	bool has_markers;

	if (!control_lock())
		return;
	has_markers = markers_discover();
	markers_patch();
	control_unlock();
	if (has_markers)
		listener_request();
}

struct listener_manner *plain_daemon_prepare(uint32_t version)
{
	static struct listener_manner manner = {
		.registration_flags = no_flags,
		.silence_ms = LISTENER_PATIENCE_MS,
		.connected = connected,
		.requested = requested,
		.setup_finished = setup_finished,
		.disconnected = disconnected,
	};

	manner.version = version;
	markers_discover();
	loader_watch(welcome);
	return &manner;
}

void plain_daemon_start(const char *address, uint32_t version)
{
	address = heap_copy_string(address);
	if (address)
		listener_start(address, plain_daemon_prepare(version));
}
