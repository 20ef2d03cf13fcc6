/*
 * One thread is stopped in a rule's read of a page. A second unmaps that page, and at each of its
 * steps in turn is overtaken by a third, which gets half way through unmapping the page below.
 */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../guest/scenario.h"
#include "../../probed.h"
#include "../values.h"

#define PAGE 4096ul
#define TRAP_FLAG 0x100
#define STRIDE 3
#define HALF_WAY                                                                        \
	500 /* steps: past the clearing of the cache, and well short of the system call \
	     */

struct actor {
	pthread_t thread;
	sem_t may_go_on;
	char *page;
	long steps;
};

static __thread struct actor *self;
static sem_t has_stopped;

PROBED void look(const char *text)
{
	USE(text);
}

static void stop(int number, siginfo_t *info, void *context)
{
	(void)info;
	if (number == SIGTRAP && --self->steps > 0)
		return;
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
	sem_post(&has_stopped);
	sem_wait(&self->may_go_on);
}

/* Taking the page away where Tally cannot see makes the read stop at its load. */
static void *read_page(void *actor)
{
	static volatile long hidden_number = SYS_munmap;

	self = actor;
	look(self->page);
	own_system_call(hidden_number, self->page, PAGE);
	look(self->page);
	return NULL;
}

static void *unmap_page(void *actor)
{
	self = actor;
	__asm__ volatile("pushf; orq %0, (%%rsp); popf" : : "i"(TRAP_FLAG));
	munmap(self->page, PAGE);
	return NULL;
}

static void begin(struct actor *actor, void *(*act)(void *))
{
	CHECK(pthread_create(&actor->thread, NULL, act, actor) == 0);
	sem_wait(&has_stopped);
}

static void finish(struct actor *actor)
{
	sem_post(&actor->may_go_on);
	pthread_join(actor->thread, NULL);
}

static void play(long steps)
{
	struct sigaction action = { .sa_sigaction = stop, .sa_flags = SA_SIGINFO };
	char *pages = mmap((void *)(1ul << 36), 2 * PAGE, PROT_READ,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	struct actor reader = { .page = pages + PAGE };
	struct actor second = { .page = pages + PAGE, .steps = steps };
	struct actor third = { .page = pages, .steps = HALF_WAY };

	CHECK(pages != MAP_FAILED);
	sigaction(SIGTRAP, &action, NULL);
	action.sa_flags |= SA_RESETHAND;
	sigaction(SIGSEGV, &action, NULL);
	begin(&reader, read_page);
	begin(&second, unmap_page);
	begin(&third, unmap_page);
	finish(&second);
	finish(&reader);
	finish(&third);
}

int main(void)
{
	int rounds = 0;

	/* This binds the function, so that the loader takes none of the steps. */
	munmap(NULL, 0);
	for (long steps = 1; steps < HALF_WAY; steps += STRIDE, rounds++) {
		pid_t child = fork();

		if (child == 0) {
			play(steps);
			_exit(0);
		}
		await_success(child);
	}
	printf("%d\n", rounds);
	return 0;
}
