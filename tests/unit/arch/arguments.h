/* The DWARF numbers of a call's first two arguments, and the name of the second as an int. */
#pragma once

#if defined(__x86_64__)
#define FIRST 5
#define SECOND 4
#define SECOND_NAME "%esi"
#elif defined(__aarch64__)
#define FIRST 0
#define SECOND 1
#define SECOND_NAME "w1"
#endif
