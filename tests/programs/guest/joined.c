/* A process to be joined. It says "ready", then does as its arguments or its input say. */
#define _SDT_HAS_SEMAPHORES 1 /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/sdt.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "../arch/values.h"
#include "scenario.h"

#define NOBODY 65534

__attribute__((section(".probes"))) volatile unsigned short joined_work_semaphore;

static volatile sig_atomic_t signals_taken;
static volatile int must_end;

COUNTED long work(long value)
{
	if (joined_work_semaphore)
		STAP_PROBE1(joined, work, value);
	return value * 1000003 + signals_taken;
}

static void say(long value)
{
	printf("%ld\n", value);
	fflush(stdout);
}

static void ready(void)
{
	puts("ready");
	fflush(stdout);
}

static void once(char **arguments)
{
	for (long i = number(arguments[0]); i > 0; i--)
		work(i);
}

static void in_child(char **arguments)
{
	pid_t child = fork();

	if (child == 0) {
		once(arguments);
		_exit(0);
	}
	await_success(child);
}

/* Counts in a child that has a user namespace, which a second thread would deny it. */
static void in_namespace(char **arguments)
{
	pid_t child = fork();

	if (child == 0) {
		CHECK(unshare(CLONE_NEWUSER) == 0);
		once(arguments);
		_exit(0);
	}
	await_success(child);
}

static void run_shell(char **arguments)
{
	CHECK(system(arguments[0]) == 0); /* NOLINT(cert-env33-c) */
}

static void load(char **arguments)
{
	void *library = dlopen(arguments[0], RTLD_NOW);

	CHECK(library);
	((long (*)(long))dlsym(library, "plugin_run"))(10);
}

static void jail(char **arguments)
{
	CHECK(chroot(arguments[0]) == 0 && chdir("/") == 0);
	CHECK(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
}

static void hide(char **arguments)
{
	(void)arguments;
	CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
}

static void nothing(char **arguments)
{
	(void)arguments;
}

/* Answers each line with the marker's semaphore. While it waits it has an error of both kinds. */
static void serve(char **arguments)
{
	static const struct scenario commands[] = {
		{ "work", once },    { "fork", in_child }, { "unshare", in_namespace },
		{ "sh", run_shell }, { "load", load },	   { "jail", jail },
		{ "hide", hide },    { "look", nothing },  { 0 },
	};
	char line[4096];

	(void)arguments;
	ready();
	for (;;) {
		char *words[3] = { NULL, NULL, line };
		const char *message;

		CHECK(!dlsym(RTLD_DEFAULT, "no_such_symbol"));
		errno = EDOM;
		if (!fgets(line, sizeof(line), stdin))
			return;
		CHECK(errno == EDOM);
		CHECK((message = dlerror()) && strstr(message, "no_such_symbol") && !dlerror());
		line[strcspn(line, "\n")] = 0;
		words[1] = strsep(&words[2], " ");
		run_scenario(commands, words);
		say(joined_work_semaphore);
	}
}

static void *serve_on_thread(void *unused)
{
	(void)unused;
	serve(NULL);
	exit(0);
}

static void headless(char **arguments)
{
	pthread_t thread;

	(void)arguments;
	CHECK(pthread_create(&thread, NULL, serve_on_thread, NULL) == 0);
	pthread_exit(NULL);
}

static long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Says how many milliseconds a call took that should have timed out, after as many as are given. */
static void wait_in(char **arguments)
{
	int ms = (int)number(arguments[1]);
	struct timespec span = { ms / 1000, ms % 1000 * 1000000L };
	struct timeval interval = { span.tv_sec, span.tv_nsec / 1000 };
	long start = now_ms();
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR2);
	ready();
	if (strcmp(*arguments, "nanosleep") == 0)
		CHECK(nanosleep(&span, NULL) == 0);
	else if (strcmp(*arguments, "poll") == 0)
		CHECK(poll(NULL, 0, ms) == 0);
	else if (strcmp(*arguments, "ppoll") == 0)
		CHECK(ppoll(NULL, 0, &span, &set) == 0);
	else if (strcmp(*arguments, "select") == 0)
		CHECK(select(0, NULL, NULL, NULL, &interval) == 0);
	else if (strcmp(*arguments, "epoll") == 0)
		CHECK(epoll_wait(epoll_create1(0), &(struct epoll_event){ 0 }, 1, ms) == 0);
	else
		CHECK(sigtimedwait(&set, NULL, &span) == -1 && errno == EAGAIN);
	CHECK(sigprocmask(SIG_BLOCK, NULL, &set) == 0 && sigisemptyset(&set));
	say(now_ms() - start);
}

static void on_signal(int signal)
{
	if (signal == SIGTERM)
		must_end = 1;
	else
		signals_taken++;
}

/* Keeps values in its registers until SIGTERM. */
static void spin(char **arguments)
{
	static char handler_stack[1 << 16];
	stack_t stack = { handler_stack, 0, sizeof(handler_stack) };

	(void)arguments;
	CHECK(sigaltstack(&stack, NULL) == 0);
	signal(SIGTERM, on_signal);
	signal(SIGRTMIN, on_signal);
	ready();
	CHECK(registers_survive(&must_end));
	CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_size == sizeof(handler_stack));
	say(signals_taken);
}

/* Waits until a signal interrupts it. */
static void await_signal(char **arguments)
{
	char byte;

	sigaction(SIGRTMIN, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	ready();
	if (strcmp(*arguments, "read") == 0)
		CHECK(read(STDIN_FILENO, &byte, 1) == -1);
	else if (strcmp(*arguments, "nanosleep") == 0)
		CHECK(nanosleep(&(struct timespec){ .tv_sec = 1000 }, NULL) == -1);
	else
		CHECK(epoll_wait(epoll_create1(0), &(struct epoll_event){ 0 }, 1, -1) == -1);
	CHECK(errno == EINTR);
	say(signals_taken);
}

/* Fills the pipe of its output, and then writes as many bytes again as are given, in one call. */
static void write_much(char **arguments)
{
	static const char zeroes[1 << 20];
	long size = number(*arguments), room = fcntl(STDOUT_FILENO, F_SETPIPE_SZ, 1 << 16);

	ready();
	CHECK(getchar() == '\n' && write(STDOUT_FILENO, zeroes, (size_t)room) == room);
	CHECK(write(STDOUT_FILENO, zeroes, (size_t)size) == size);
}

static void read_a_byte(void)
{
	char byte;

	CHECK(read(STDIN_FILENO, &byte, 1) == 1);
}

/* Waits on a stack that has no room for a signal frame, and checks what lies below it. */
static void on_small_stack(char **arguments)
{
	static struct {
		char neighbour[1 << 15], stack[512];
	} memory __attribute__((aligned(16)));
	ucontext_t outer, inner;

	(void)arguments;
	memset(memory.neighbour, 'x', sizeof(memory.neighbour) - 1);
	CHECK(getcontext(&inner) == 0);
	inner.uc_stack = (stack_t){ memory.stack, 0, sizeof(memory.stack) };
	inner.uc_link = &outer;
	makecontext(&inner, read_a_byte, 0);
	ready();
	CHECK(swapcontext(&outer, &inner) == 0);
	CHECK(strspn(memory.neighbour, "x") == sizeof(memory.neighbour) - 1);
}

static void *churn(void *library)
{
	for (size_t i = 0; !must_end; i++) {
		char *volatile block = malloc(2000 + i % 300000);

		if (library && i % 64 == 0)
			CHECK(dlclose(dlopen(library, RTLD_NOW)) == 0);
		for (long value = 0; value < 100; value++)
			work(value);
		free(block);
	}
	return NULL;
}

/* Every thread keeps going into malloc or the loader, until SIGTERM. */
static void allocate(char **arguments)
{
	pthread_t threads[2];

	signal(SIGTERM, on_signal);
	for (size_t i = 0; i < 2; i++)
		CHECK(pthread_create(&threads[i], NULL, churn, i ? arguments[0] : NULL) == 0);
	ready();
	churn(NULL);
	for (size_t i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
}

static void serve_as_handler(int signal)
{
	(void)signal;
	serve(NULL);
}

static void in_handler(char **arguments)
{
	(void)arguments;
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = serve_as_handler }, NULL);
	raise(SIGUSR1);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "serve", serve },
		{ "headless", headless },
		{ "once", once },
		{ "wait", wait_in },
		{ "spin", spin },
		{ "allocate", allocate },
		{ "handler", in_handler },
		{ "await", await_signal },
		{ "write", write_much },
		{ "small-stack", on_small_stack },
		{ 0 },
	};

	/* Yama would let only an ancestor trace us. */
	prctl(PR_SET_PTRACER, getppid());
	CHECK(argc > 1);
	return run_scenario(scenarios, argv);
}
