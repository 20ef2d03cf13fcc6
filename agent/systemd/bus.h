/* The agent on D-Bus, served by a thread of its own. docs/metrics.md has the interface. */
#pragma once

#include <errno.h>

#include "agent/daemon/daemon.h"
#include "agent/maps/open_maps.h"
#include "config.h"

struct bus;

#ifdef HAVE_SYSTEMD

/* Joins the bus that the daemon's options name; *bus is NULL if none. Stop it after a failure too.
 */
int bus_start(struct daemon *daemon, struct open_maps *open, struct bus **bus, struct error *error);

/* After daemon_run(). */
void bus_stop(struct bus *bus);

#else

static inline int bus_start(struct daemon *daemon, struct open_maps *open, struct bus **bus,
			    struct error *error)
{
	(void)open;
	*bus = NULL;
	if (!daemon->options->bus)
		return 0;
	return error_set(error, -ENOTSUP, "--dbus: this tally was built without libsystemd");
}

static inline void bus_stop(struct bus *bus)
{
	(void)bus;
}

#endif
