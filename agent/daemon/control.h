/* The agent's end of the control socket; agent/daemon/request.h is the other. */
#pragma once

#include "agent/daemon/daemon.h"

struct control;

int control_start(struct daemon *daemon, struct control **control, struct error *error);

/* After daemon_run(). `control` may be NULL. */
void control_stop(struct control *control);
