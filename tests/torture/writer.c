/*
 * Usage: writer BOOKS SEAT
 *
 * Counts in bursts, from threads and their signal handlers, and obeys the orders in its seat. It
 * ends with its standard input.
 */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "updates.h"

#define BURST 4000
#define HANDLER_BURST 40
#define LONGEST_NAP_MS 4

static struct thread {
	struct writer own, handler;
	unsigned int number;
	uint32_t round;
	timer_t timer;
} threads[THREADS];

static __thread struct thread *self;
static volatile struct books *books;
static volatile struct seat *seat;
static char **command;

static void open_books(const char *path)
{
	int fd = open(path, O_RDWR);
	struct stat file;

	if (fd < 0 || fstat(fd, &file) != 0 || file.st_size != sizeof(*books))
		errx(1, "%s is not a file of books", path);
	books = mmap(NULL, sizeof(*books), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (books == MAP_FAILED)
		err(1, "%s", path);
	close(fd);
}

static timer_t make_timer(int signal)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = signal };
	timer_t timer;

	event._sigev_un._tid = gettid();
	if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0)
		err(1, "timer_create");
	return timer;
}

static void set_timer(timer_t timer, long ns)
{
	timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = ns }, NULL);
}

static void allow_alarms(bool are_allowed)
{
	sigset_t alarm;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	pthread_sigmask(are_allowed ? SIG_UNBLOCK : SIG_BLOCK, &alarm, NULL);
}

static void on_alarm(int signal)
{
	(void)signal;
	for (int i = 0; i < HANDLER_BURST; i++)
		update_anything(&self->handler);
	if (!pick(&self->handler, 16))
		add_a_new_key(&self->handler);
}

static void burst(void)
{
	allow_alarms(true);
	set_timer(self->timer, 1000 + pick(&self->own, 40000));
	add_a_new_key(&self->own);
	for (int i = 0; i < BURST; i++)
		update_anything(&self->own);
	allow_alarms(false);
}

/* Keys are never deleted, so each round has a map of its own for new ones. */
static void begin_round(uint32_t round)
{
	struct tally_map *old = self->own.fresh;
	char name[32];

	snprintf(name, sizeof(name), "fresh_%u", round);
	open_map(name, (struct tally_options){ 0 }, &self->own.fresh);
	self->handler.fresh = self->own.fresh;
	tally_map_close(old);
	self->round = round;
}

/* A kill from outside would hardly ever fall into the adding of a key. */
static _Noreturn void die_adding_keys(void)
{
	set_timer(make_timer(SIGKILL), 1000 + pick(&self->own, 30000));
	for (;;)
		add_a_new_key(&self->own);
}

static _Noreturn void take_seat(uint32_t number);

static void fork_child(uint32_t number)
{
	pid_t child = fork();

	if (child < 0)
		err(1, "fork");
	if (child == 0)
		take_seat(number);
	books->seats[number].pid = (uint32_t)child;
}

/* Without a child, this process becomes the new program. */
static void start_program(volatile struct seat *place, bool in_child)
{
	char number[16], *arguments[] = { command[0], command[1], number, NULL };
	pid_t child;

	snprintf(number, sizeof(number), "%td", place - books->seats);
	if (in_child ? posix_spawn(&child, command[0], NULL, NULL, arguments, environ)
		     : execv(command[0], arguments))
		errx(1, "cannot start %s", command[0]);
	else if (in_child)
		place->pid = (uint32_t)child;
}

/* Its parent's rseq area goes on naming the CPU that it left. */
static void leave_this_cpu(void)
{
	cpu_set_t others;

	sched_getaffinity(0, sizeof(others), &others);
	CPU_CLR(sched_getcpu(), &others);
	sched_setaffinity(0, sizeof(others), &others);
}

/* The child borrows the account of the thread, which waits. The C API is not for such a child. */
static void count_in_vfork_child(void)
{
	/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	if (vfork() == 0) {
		leave_this_cpu();
		for (int i = 0; i < 10 * BURST; i++)
			call_a_place(&self->own);
		_exit(0);
	}
	/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
}

/* The other thread is counting meanwhile. */
static void obey(enum order order)
{
	if (order == ORDER_FORK)
		fork_child(seat->child);
	else if (order == ORDER_SPAWN)
		start_program(&books->seats[seat->child], true);
	else if (order == ORDER_VFORK)
		count_in_vfork_child();
	else if (order == ORDER_EXEC)
		start_program(seat, false);
	else if (order == ORDER_EXIT)
		exit(0);
	else
		die_adding_keys();
	seat->order = ORDER_NONE;
}

static void enter(struct thread *thread)
{
	self = thread;
	self->timer = make_timer(SIGALRM);
}

static _Noreturn void work(void)
{
	struct pollfd input = { STDIN_FILENO, POLLIN, 0 };

	while (poll(&input, 1, (int)pick(&self->own, LONGEST_NAP_MS + 1)) <= 0) {
		/* Pairs with the driver, which clears the accounts before it begins a round. */
		uint32_t round = __atomic_load_n(&books->round, __ATOMIC_ACQUIRE);

		if (round % 2 == 0) {
			/* Pairs with the driver, which reads accounts and maps once it sees this.
			 */
			__atomic_store_n(&seat->parked[self->number], round, __ATOMIC_RELEASE);
			continue;
		}
		if (round != self->round)
			begin_round(round);
		burst();
		if (self->number == 0 && seat->order)
			obey(seat->order);
	}
	_exit(0);
}

static void *run_thread(void *thread)
{
	enter(thread);
	work();
}

static void open_account(struct writer *writer, uint32_t seat_number, unsigned int number)
{
	writer->books = books;
	writer->seat = seat;
	writer->account = &books->accounts[seat_number][number];
	writer->number = number;
	writer->random = seat->seed + number;
	seat->shares[number] = 0;
}

static _Noreturn void take_seat(uint32_t number)
{
	pthread_t id;

	seat = &books->seats[number];
	for (unsigned int i = 0; i < THREADS; i++) {
		threads[i].number = i;
		threads[i].round = 0;
		open_account(&threads[i].own, number, 2 * i);
		open_account(&threads[i].handler, number, 2 * i + 1);
		if (i && pthread_create(&id, NULL, run_thread, &threads[i]) != 0)
			errx(1, "cannot start a thread");
	}
	enter(&threads[0]);
	seat->order = ORDER_NONE;
	/* After all of the above, for the driver, which gives orders once it sees this. */
	__atomic_store_n(&seat->is_ready, true, __ATOMIC_RELEASE);
	work();
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: writer BOOKS SEAT");
	command = argv;
	allow_alarms(false);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
	signal(SIGCHLD, SIG_IGN);
	open_books(argv[1]);
	open_lasting_maps();
	take_seat((uint32_t)strtoul(argv[2], NULL, 10));
}
