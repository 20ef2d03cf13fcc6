/* Finding lttng-sessiond, in the places and by the variables that liblttng-ust uses. */
#pragma once

#include <stdbool.h>

/* Starts the listener, unless the program has liblttng-ust to speak for it. */
bool lttng_start(char *const *environment);
