/* Telling the service manager how the agent is. All of it does nothing without $NOTIFY_SOCKET. */
#pragma once

#include <stddef.h>

#include "config.h"

struct event;
struct event_base;

#ifdef HAVE_SYSTEMD

void notify_ready(void);
void notify_reloading(void); /* until the next notify_ready() */
void notify_stopping(void);

/* Has the loop show that it is alive, if that is asked for. Gives an event to free, or NULL. */
struct event *notify_watchdog(struct event_base *base);

#else

static inline void notify_ready(void)
{
}

static inline void notify_reloading(void)
{
}

static inline void notify_stopping(void)
{
}

static inline struct event *notify_watchdog(struct event_base *base)
{
	(void)base;
	return NULL;
}

#endif
