/* What the runtime's own libc offers beyond the standard headers. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "runtime/arch/arch.h"

/* The only kind of thread-local storage that needs no allocation on a thread's first use. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* A system call that returns a negative errno. Arguments that are left out are zero. */
#define system_call(...) system_call_(__VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define system_call_(number, a, b, c, d, e, f, ...) \
	arch_system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

#define NS_PER_MS 1000000L

extern uintptr_t page_size;

/* Comes before any other use of the runtime's libc. */
void system_start(void);

/* Zero-filled private memory that costs nothing until it is touched, or NULL. */
void *system_pages(size_t size);
void *system_pages_wiped_on_fork(size_t size);

uint64_t system_monotonic_ns(void);

/* Issues a private expedited membarrier command, registering for it first if need be. */
int system_membarrier(int command);

/* Registers for all those commands, which takes milliseconds once there is a second thread. */
void system_prepare_membarriers(void);

static inline uintptr_t round_up(uintptr_t value, uintptr_t power_of_two)
{
	return (value + power_of_two - 1) & -power_of_two;
}

static inline struct timespec timespec_from_ms(int ms)
{
	return (struct timespec){ ms / 1000, ms % 1000 * NS_PER_MS };
}
