/* Choosing a thread, and a moment at which it can call dlopen and pthread_create. */
#pragma once

#include "agent/join/image.h"
#include "agent/join/tracee.h"

/* What stopping a thread would do to the system call that it is in. */
enum disturbance {
	DISTURBS_NOTHING,
	DISTURBS_TIMEOUT,  /* the kernel does not keep what was left of it, so it starts again */
	DISTURBS_TRANSFER, /* the call may return having done a part of its work */
};

enum disturbance moment_disturbance(pid_t thread);

/* NULL, or where the stopped thread is that makes it unsafe, such as "inside the loader". */
const char *moment_hazard(const struct tracee *tracee, const struct image *image);
