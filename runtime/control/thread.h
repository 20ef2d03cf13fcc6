/*
 * The runtime's one thread, where it has one.
 *
 * It is one of libc's, so that it follows the program through setuid(). It blocks every signal and
 * has a descriptor table of its own, so the program can neither see nor close its sockets.
 */
#pragma once

#include <stdbool.h>

/* Runs `body` on the thread. Nothing that libc does for it is counted. */
bool thread_start(void (*body)(void));

/* Returns once the kernel has no trace of it, or false if this process has no such thread. */
bool thread_stop(void);

/* For the thread itself: whether thread_stop() is waiting for it. */
bool thread_is_being_stopped(void);

/* Wakes it from thread_wait(). */
bool thread_ring(void);

/* Zero if there is none. */
int thread_id(void);

enum thread_event {
	THREAD_RUNG = 1,
	THREAD_READABLE = 2,
	THREAD_SECOND_READABLE = 4,
	THREAD_MUST_STOP = 8,
};

/* For the thread itself. A socket may be -1, and so may the timeout. */
unsigned int thread_wait_for_two(int socket, int second_socket, int timeout_ms);

static inline unsigned int thread_wait(int socket, int timeout_ms)
{
	return thread_wait_for_two(socket, -1, timeout_ms);
}

/* The child's handler runs after those of the program's allocator, which a new thread needs. */
void thread_at_fork(void (*prepare)(void), void (*parent)(void), void (*child)(void));

/*
 * On any thread, runs work that calls code of the program. It is not counted, cannot be cancelled,
 * and leaves errno as it was. It may change vector registers, so none may be live.
 */
void thread_call_hidden(void (*work)(void *context), void *context);
