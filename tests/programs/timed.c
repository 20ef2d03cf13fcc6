/* Functions that end in every way that a function can. Its argument names a scene. */
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tally/event.h>
#include <ucontext.h>
#include <unistd.h>

#include "probed.h"

#define NAP_US 20000

static jmp_buf escape;
static ucontext_t coroutine, resumer;

PROBED int nap(int naps)
{
	usleep((useconds_t)naps * NAP_US);
	return naps * 10;
}

static void naps(void)
{
	for (int i = 0; i < 3; i++)
		USE(nap(i));
}

PROBED long descend(long depth)
{
	long below = depth ? descend(depth - 1) : -1;

	USE(below);
	return below + 1;
}

static void recursion(void)
{
	USE(descend(10000));
}

PROBED int maybe_jump(int jumps)
{
	if (jumps)
		longjmp(escape, 1);
	return 5;
}

static void jumps(void)
{
	for (volatile int i = 0; i < 6; i++) {
		if (setjmp(escape))
			usleep(5 * NAP_US);
		else
			USE(maybe_jump(i % 3 == 0));
	}
}

PROBED int middle(int n)
{
	return nap(n + 1);
}

PROBED int outer(int n)
{
	return n < 0 ? n : middle(n);
}

PROBED int through_pointer(int (*function)(int))
{
	return function(0);
}

PROBED size_t through_library(const char *text)
{
	return strlen(text);
}

static void tails(void)
{
	USE(outer(0));
	USE(outer(-1));
	USE(nap(0));
	USE(middle(-1));
	USE(through_pointer(nap));
	USE(through_library("text"));
}

int is_odd(int n);

PROBED int is_even(int n)
{
	return n ? is_odd(n - 1) : 1;
}

PROBED int is_odd(int n)
{
	return n ? is_even(n - 1) : 0;
}

static void mutual(void)
{
	for (volatile int i = 0; i < 2; i++)
		USE(is_even(10000 + i));
}

static void endless(void)
{
	USE(is_even(400000));
}

PROBED int suspended(int n)
{
	swapcontext(&coroutine, &resumer);
	return n + 1;
}

static void coroutine_body(void)
{
	USE(suspended(41));
}

static void *resume(void *unused)
{
	swapcontext(&resumer, &coroutine);
	return unused;
}

static void migration(void)
{
	static char stack[1 << 18];
	pthread_t thread;

	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	coroutine.uc_link = &resumer;
	makecontext(&coroutine, coroutine_body, 0);
	resume(NULL);
	usleep(NAP_US);
	pthread_create(&thread, NULL, resume, NULL);
	pthread_join(thread, NULL);
}

PROBED int frames(void)
{
	void *addresses[32];
	int count = backtrace(addresses, 32);

	USE(count);
	return count;
}

static void trace(void)
{
	printf("%d\n", frames());
}

static void *wait_for_lock(void *naps)
{
	TALLY_EVENT(timed, wait__start, naps);
	USE(nap((int)(long)naps));
	if (naps)
		TALLY_EVENT(timed, wait__done);
	return NULL;
}

static void waits(void)
{
	pthread_t threads[3];

	TALLY_EVENT(timed, wait__done);
	for (long i = 0; i < 3; i++)
		pthread_create(&threads[i], NULL, wait_for_lock, (void *)i);
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
}

PROBED int split(void)
{
	int is_parent = fork() != 0;

	USE(is_parent);
	return is_parent;
}

static void forks(void)
{
	if (split())
		wait(NULL);
}

static inline __attribute__((always_inline)) void only_inlined(int n)
{
	USE(n);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		{ "naps", naps },	{ "recursion", recursion }, { "jumps", jumps },
		{ "tails", tails },	{ "migration", migration }, { "trace", trace },
		{ "waits", waits },	{ "forks", forks },	    { "mutual", mutual },
		{ "endless", endless },
	};

	only_inlined(argc);
	for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(*scenes); i++)
		if (strcmp(argv[1], scenes[i].name) == 0)
			scenes[i].play();
	exit(0);
}
