/*
 * Life under a control daemon, in upstream's way: one thread stays connected and obeys commands
 * for as long as the program runs.
 */
#pragma once

#include <stdint.h>

/* Returns once the daemon has set the program up, or has proved absent or slow. */
void listener_start(const char *address, uint32_t version);
