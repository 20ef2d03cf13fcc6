/* Calls work() a known number of times, from threads, processes and signal handlers. */
#include <elf.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/ptrace.h>
#include <sys/rseq.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "../arch/values.h"
#include "scenario.h"

static atomic_long calls;
static atomic_bool must_stop;

COUNTED long work(long value)
{
	return value * 3 + 1;
}

static void repeat(long times)
{
	for (long i = 0; i < times; i++)
		work(i);
	calls += times;
}

static void print_calls(void)
{
	printf("%ld\n", (long)calls);
}

/* Moves to the n-th CPU that is allowed, counting round. */
static void move_to(int n)
{
	static cpu_set_t allowed;
	cpu_set_t one;
	int cpu = -1;

	if (!CPU_COUNT(&allowed))
		sched_getaffinity(0, sizeof(allowed), &allowed);
	for (n = n % CPU_COUNT(&allowed) + 1; n; n -= CPU_ISSET(cpu, &allowed) != 0)
		cpu++;
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
}

static void once(char **arguments)
{
	repeat(number(arguments[0]));
}

static void *migrate(void *rounds)
{
	for (int round = 0; round < (long)rounds; round++) {
		move_to(round);
		repeat(100000);
	}
	return NULL;
}

static void threads(char **arguments)
{
	pthread_t ids[8];

	move_to(0);
	for (int i = 0; i < 8; i++)
		CHECK(pthread_create(&ids[i], NULL, migrate, (void *)number(arguments[0])) == 0);
	for (int i = 0; i < 8; i++)
		pthread_join(ids[i], NULL);
	print_calls();
}

static void *spin_on_first_cpu(void *unused)
{
	move_to(0);
	while (!must_stop)
		repeat(1000);
	return unused;
}

/* Runs `child` many times while a thread counts on the CPU that this one was last seen on. */
static void race(void (*child)(void), int times)
{
	pthread_t rival;

	move_to(0);
	CHECK(pthread_create(&rival, NULL, spin_on_first_cpu, NULL) == 0);
	while (times--)
		child();
	must_stop = 1;
	pthread_join(rival, NULL);
	print_calls();
}

/* Without rseq, a hit may cost a system call, which is slow under emulation. */
static long child_calls(void)
{
	return getenv("TALLY_TEST_EMULATED") ? 5000 : 2000000;
}

static int count_elsewhere(void *unused)
{
	(void)unused;
	move_to(1);
	repeat(child_calls());
	return 0;
}

static void fork_child(void)
{
	pid_t child = fork();

	if (child == 0)
		_exit(count_elsewhere(NULL));
	await_success(child);
	calls += child_calls();
}

static void vfork_child(void)
{
	pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

	if (child == 0)
		_exit(count_elsewhere(NULL)); /* NOLINT(clang-analyzer-unix.Vfork) */
	await_success(child);
	CHECK(!__rseq_size ||
	      (int)((struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset))->cpu_id >=
		      0);
}

static void clone_child(void)
{
	static char stack[65536];

	await_success(clone(count_elsewhere, stack + sizeof(stack), CLONE_VM | SIGCHLD, NULL));
}

static void forks(char **arguments)
{
	race(strcmp(arguments[0], "fork") == 0	  ? fork_child
	     : strcmp(arguments[0], "vfork") == 0 ? vfork_child
						  : clone_child,
	     8);
}

/* Ten calls in each of four programs, started in four ways. */
static void spawns(char **arguments)
{
	char *argv[] = { program_invocation_name, "once", "10", NULL }, command[4096];
	const char *volatile bad_pointer = (const char *)8;
	pid_t child;

	(void)arguments;
	snprintf(command, sizeof(command), "%s once 10", argv[0]);
	CHECK(posix_spawn(&child, argv[0], NULL, NULL, argv, environ) == 0);
	await_success(child);
	CHECK(posix_spawn(&child, "/nonexistent", NULL, NULL, argv, environ) == ENOENT);
	CHECK(system(command) == 0);
	CHECK(pclose(popen(command, "r")) == 0);
	CHECK(execv(bad_pointer, argv) == -1 && errno == EFAULT);
	CHECK(execve(argv[0], argv, (char **)bad_pointer) == -1 && errno == EFAULT);
	CHECK(execve(argv[0], argv, (char *[]){ (char *)bad_pointer, NULL }) == -1 &&
	      errno == EFAULT);
	repeat(5);
	fexecve(fileno(fopen(argv[0], "re")), argv, environ);
	CHECK(!"fexecve");
}

/* Becomes the command, with an empty environment. */
static void raw_exec(char **arguments)
{
	CHECK(syscall(SYS_execve, "/", arguments, NULL) == -1 && errno == EACCES);
	syscall(SYS_execve, arguments[0], arguments, (char *[]){ NULL });
	CHECK(!"execve");
}

/* Finds the auxiliary vector past the environment, as some language runtimes do. */
static void auxiliary(char **arguments)
{
	char **end = environ;

	(void)arguments;
	while (*end++)
		continue;
	for (const Elf64_auxv_t *entry = (const void *)end; entry->a_type != AT_NULL; entry++)
		if (entry->a_type == AT_PAGESZ)
			printf("pages of %lu\n", entry->a_un.a_val);
}

static void preload(char **arguments)
{
	(void)arguments;
	puts(getenv("LD_PRELOAD") ?: "");
}

static void killed(char **arguments)
{
	once(arguments);
	raise(SIGKILL);
}

static void daemonise(char **arguments)
{
	once(arguments);
	CHECK(daemon(0, 0) == 0);
	usleep(100000);
	once(arguments);
}

static void on_timer(int signal)
{
	(void)signal;
	repeat(3);
}

/* An emulated processor would never get out of the handlers. */
static int timer_microseconds(void)
{
	return getenv("TALLY_TEST_EMULATED") ? 2000 : 50;
}

static void signals(char **arguments)
{
	struct itimerval fast = { { 0, timer_microseconds() }, { 0, timer_microseconds() } };

	signal(SIGALRM, on_timer);
	setitimer(ITIMER_REAL, &fast, NULL);
	once(arguments);
	signal(SIGALRM, SIG_IGN);
	print_calls();
}

static atomic_bool saw_abort;

static void look_for_abort(int signal, siginfo_t *info, void *context)
{
	const char *resumption = next_instruction(context);
	const uint32_t signature = RSEQ_SIG;

	(void)signal, (void)info;
	/* The page before may not be mapped. */
	if ((uintptr_t)resumption % 4096 >= sizeof(signature) &&
	    memcmp(resumption - sizeof(signature), &signature, sizeof(signature)) == 0)
		saw_abort = 1;
}

/* Fails unless the kernel knows a count for a restartable sequence, and breaks one off. */
static void aborts(char **arguments)
{
	struct sigaction action = { .sa_sigaction = look_for_abort, .sa_flags = SA_SIGINFO };

	(void)arguments;
	sigaction(SIGALRM, &action, NULL);
	ualarm(timer_microseconds(), timer_microseconds());
	while (!saw_abort && calls < 200000000)
		repeat(1000);
	ualarm(0, 0);
	CHECK(saw_abort || !__rseq_size);
	print_calls();
}

/* A new thread of glibc's calls this before it registers its rseq area. */
void __ctype_init(void); /* NOLINT(bugprone-reserved-identifier) */

static void *initialise_on_first_cpu(void *unused)
{
	move_to(0);
	for (; !must_stop; calls++)
		__ctype_init();
	return unused;
}

static void *do_nothing(void *unused)
{
	return unused;
}

/* libc clears the area in a stack that it is given, so that it seems to say CPU 0. */
static void new_threads(char **arguments)
{
	static char stack[1 << 17] __attribute__((aligned(4096)));
	pthread_attr_t attributes;
	pthread_t rival, thread;

	move_to(1);
	CHECK(pthread_create(&rival, NULL, initialise_on_first_cpu, NULL) == 0);
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stack, sizeof(stack));
	for (long left = number(arguments[0]); left; left--, calls++) {
		CHECK(pthread_create(&thread, &attributes, do_nothing, NULL) == 0);
		pthread_join(thread, NULL);
	}
	must_stop = 1;
	pthread_join(rival, NULL);
	calls++;
	print_calls();
}

/* Every step aborts a restartable sequence. */
static void single_step(char **arguments)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		repeat(1);
		if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0)
			_exit(77);
		raise(SIGSTOP);
		once(arguments);
		_exit(0);
	}
	while (waitpid(child, &status, 0) == child && WIFSTOPPED(status))
		ptrace(PTRACE_SINGLESTEP, child, NULL, NULL);
	exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

/* As an allocator does that brings its own rseq area, when libc has been told to register none. */
static void own_rseq(char **arguments)
{
	static struct rseq area;

	CHECK(syscall(SYS_rseq, &area, sizeof(area), 0, RSEQ_SIG) == 0);
	once(arguments);
	await_success(vfork() ?: (_exit(0), 0)); /* NOLINT */
	CHECK(syscall(SYS_rseq, &area, sizeof(area), 0, RSEQ_SIG) == -1 && errno == EBUSY);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "once", once },	{ "threads", threads },		{ "forks", forks },
		{ "spawns", spawns },	{ "raw_exec", raw_exec },	{ "auxiliary", auxiliary },
		{ "preload", preload }, { "killed", killed },		{ "daemonise", daemonise },
		{ "signals", signals }, { "single-step", single_step }, { "own-rseq", own_rseq },
		{ "aborts", aborts },	{ "new-threads", new_threads }, { 0 },
	};

	CHECK(argc > 1);
	return run_scenario(scenarios, argv);
}
