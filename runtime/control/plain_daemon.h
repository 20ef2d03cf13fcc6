/* Life under a control daemon that knows none of our extensions, in upstream's way. */
#pragma once

#include <stdint.h>

/* Returns once the daemon has set the program up, or has proved absent or slow. */
void plain_daemon_start(const char *address, uint32_t version);

/* All of that but starting the listener, for which it gives the manner. */
struct listener_manner *plain_daemon_prepare(uint32_t version);
