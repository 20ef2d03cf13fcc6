#include "agent/systemd/notify.h"

#include <event2/event.h>
#include <inttypes.h>
#include <stdbool.h>
#include <systemd/sd-daemon.h>

#include "util/alloc.h"
#include "util/clock.h"

void notify_ready(void)
{
	sd_notify(false, "READY=1");
}

void notify_reloading(void)
{
	sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_now_ns() / NS_PER_US);
}

void notify_stopping(void)
{
	sd_notify(false, "STOPPING=1");
}

static void show_life(evutil_socket_t fd, short what, void *context)
{
	(void)fd, (void)what, (void)context;
	sd_notify(false, "WATCHDOG=1");
}

struct event *notify_watchdog(struct event_base *base)
{
	struct timeval period;
	struct event *timer;
	uint64_t us;

	if (sd_watchdog_enabled(false, &us) <= 0)
		return NULL;
	period = clock_timeval(us / 2 * NS_PER_US);
	timer = alloc_checked(event_new(base, -1, EV_PERSIST, show_life, NULL));
	evtimer_add(timer, &period);
	return timer;
}
