/* Making system calls without the caller noticing: errno stays, and the thread is not cancelled. */
#pragma once

#include <errno.h>
#include <pthread.h>

struct tally_caller {
	int error;
	int cancel_state;
};

static inline struct tally_caller tally_caller_save(void)
{
	struct tally_caller caller = { .error = errno };

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller.cancel_state);
	return caller;
}

static inline void tally_caller_restore(struct tally_caller caller)
{
	pthread_setcancelstate(caller.cancel_state, NULL);
	errno = caller.error;
}
