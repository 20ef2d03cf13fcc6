/* Passes strings that cannot all be read. Its argument names a scene. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/values.h"
#include "guest/seccomp.h"
#include "probed.h"

#define PAGE ((size_t)getpagesize())
#define RACE_ROUNDS 5000
#define MOST_STUBS 64

static sigjmp_buf recovery;
static int stop;

PROBED void look(const char *text)
{
	USE(text);
}

/* Far from where the kernel puts mappings, or one of the runtime's could fill a hole that we make.
 */
static char *fresh_address(size_t pages)
{
	static uintptr_t next = (uintptr_t)1 << 36;

	return (char *)__atomic_fetch_add(&next, (pages + 1) * PAGE, __ATOMIC_RELAXED);
}

static char *map_at(void *address, size_t pages, int protection)
{
	return mmap(address ?: fresh_address(pages), pages * PAGE, protection,
		    MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
}

static char *seen(char *page)
{
	memcpy(page, "good", sizeof("good"));
	look(page);
	look(page);
	return page;
}

static char *seen_page(void)
{
	return seen(map_at(NULL, 1, PROT_READ | PROT_WRITE));
}

/* 4 unreadable, and one each of "end", "across", "" and a long one. */
static void edges(void)
{
	char *pages = map_at(NULL, 4, PROT_READ | PROT_WRITE), *end = pages + 3 * PAGE;

	munmap(end, PAGE);
	errno = EDOM;
	look(NULL);
	look((const char *)-1);
	look(end);
	look(pages); /* never touched */
	memset(end - 3, 'x', 3);
	look(end - 3);
	look(memcpy(end - 4, "end", 4));
	look(memcpy(end - PAGE - 3, "across", 7));
	look(memset(pages, 'y', 1000));
	printf("%d\n", errno == EDOM);
}

static void blocked(void)
{
	sigset_t all;

	sigfillset(&all);
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, sizeof(long));
	edges();
}

static void on_fault(int number)
{
	siglongjmp(recovery, number);
}

static void handled(void)
{
	signal(SIGSEGV, on_fault);
	if (sigsetjmp(recovery, 1)) {
		puts("caught");
		return;
	}
	edges();
	*(volatile char *)map_at(NULL, 1, PROT_NONE) = 0;
}

/* Eleven pages, each good twice and then unreadable once. */
static void withdrawn(void)
{
	int segment = shmget(IPC_PRIVATE, PAGE, 0600), file = memfd_create("page", 0);
	char *page;

	munmap(page = seen_page(), PAGE);
	look(page);
	mprotect(page = seen_page(), PAGE, PROT_NONE);
	look(page);
	look(map_at(seen_page(), 1, PROT_NONE));
	page = seen_page();
	mremap(page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, map_at(NULL, 1, PROT_NONE));
	look(page);
	own_system_call(SYS_munmap, page = seen_page(), PAGE);
	look(page);
	/* A small kernel has no System V memory. */
	if (segment < 0)
		munmap(page = seen_page(), PAGE);
	else
		shmdt(page = seen(shmat(segment, fresh_address(1), 0)));
	shmctl(segment, IPC_RMID, NULL);
	look(page);
	page = seen((char *)sbrk(4 * (long)PAGE) + 2 * PAGE);
	sbrk(-4 * (long)PAGE);
	look(page);
	if (ftruncate(file, PAGE) == 0)
		page = seen(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
	if (ftruncate(file, 0) == 0)
		look(page);
	/* The kernel takes the whole page, however large it is. */
	page = seen(map_at(NULL, 1, PROT_READ | PROT_WRITE) + PAGE - 8);
	munmap(page + 8 - PAGE, 1);
	look(page);
	page = seen(tagged(map_at(NULL, 1, PROT_READ | PROT_WRITE)));
	munmap(untagged(page), PAGE);
	look(page);
	/* Last, because from here on no page is read directly. */
	syscall(SYS_munmap, page = seen_page(), PAGE);
	look(page);
}

static char *map_file(const char *name, size_t size, int flags)
{
	int file = open(name, O_RDWR | O_CREAT, 0600);

	if (ftruncate(file, (off_t)size) != 0)
		abort();
	return mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, file, 0);
}

static void look_once_cut(const char *name, char *page)
{
	seen(page);
	if (fork() == 0)
		_exit(open(name, O_WRONLY | O_TRUNC) < 0);
	wait(NULL);
	look(page);
}

static char *early_page;

static void map_early(void)
{
	early_page = map_file("early", PAGE, MAP_SHARED);
}

#ifdef MAPS_BEFORE_THE_RUNTIME
/* The loader calls this before any constructor. */
static void (*resolve(void))(void)
{
	map_early();
	return map_early;
}

void resolved(void) __attribute__((ifunc("resolve")));
void (*resolved_pointer)(void) = resolved;
#endif

/* Six pages of files that another process cuts short, each good twice and then unreadable. */
static void cut_short(void)
{
	const size_t gigabyte = (size_t)1 << 30;
	char *page;

	if (!early_page)
		map_early();
	look_once_cut("early", early_page);
	look_once_cut("file", map_file("file", 70 * PAGE, MAP_SHARED) + 69 * PAGE);
	look_once_cut("file", map_file("file", 1, MAP_PRIVATE) + PAGE - 8);
	look_once_cut("file", map_file("file", 3 * gigabyte, MAP_SHARED) + gigabyte * 3 / 2);
	page = mremap(map_file("file", PAGE, MAP_SHARED), PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
		      map_at(NULL, 1, PROT_NONE));
	look_once_cut("file", page);
	page = (char *)syscall(SYS_mmap, NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED,
			       open("file", O_RDWR), 0);
	if (truncate("file", (off_t)PAGE) == 0)
		look_once_cut("file", page);
}

static void await_word(void)
{
	puts("ready");
	fflush(stdout);
	getchar();
}

static void cut_short_when_told(void)
{
	map_early();
	await_word();
	cut_short();
}

static void *flicker(void *page)
{
	for (int i = 0; i < RACE_ROUNDS; i++) {
		mprotect(page, PAGE, PROT_NONE);
		mprotect(page, PAGE, PROT_READ);
	}
	__atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
	return NULL;
}

/* Prints how often it has looked. */
static void race(void)
{
	char *page = seen_page();
	pthread_t thread;
	long looks = 2;

	pthread_create(&thread, NULL, flicker, page);
	for (; !__atomic_load_n(&stop, __ATOMIC_RELAXED); looks++)
		look(page);
	pthread_join(thread, NULL);
	printf("%ld\n", looks);
}

/* Looks at Tally's own code, before and after the part that is for a library has gone. */
static void stubs(void)
{
	void *library = dlopen(getenv("LIBRARY"), RTLD_NOW);
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[BUFSIZ], *starts[MOST_STUBS];
	size_t count = 0;

	while (count < MOST_STUBS && fgets(line, sizeof(line), maps))
		if (strstr(line, " r-xp ") && !strpbrk(line, "/["))
			starts[count++] = (char *)strtoul(line, NULL, 16);
	fclose(maps);
	for (size_t i = 0; i < count; i++)
		look(starts[i]);
	dlclose(library);
	for (size_t i = 0; i < count; i++)
		look(starts[i]);
}

static char *overtaken_page;

static void overtake(int number)
{
	(void)number;
	munmap(overtaken_page, PAGE);
	if (write(STDOUT_FILENO, "overtaken\n", strlen("overtaken\n")) < 0)
		abort();
}

/*
 * Stops a direct read at its load, by taking the page away where Tally cannot see. The handler then
 * unmaps it in the open, as another thread might have at that moment, and lets the read go on.
 */
static void set_trap(void)
{
	static volatile long hidden_number = SYS_munmap;

	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = overtake, .sa_flags = SA_RESETHAND },
		  NULL);
	own_system_call(hidden_number, overtaken_page = seen_page(), PAGE);
}

/* One page that is good twice and then unreadable, and another that is good twice. */
static void overtaken(void)
{
	set_trap();
	look(overtaken_page);
	seen_page();
}

static void overtaken_with_no_room(void)
{
	set_trap();
	mlockall(MCL_CURRENT | MCL_ONFAULT);
	setrlimit(RLIMIT_AS, &(struct rlimit){ 0, 0 });
	look(overtaken_page);
}

static void overtaken_after_vfork(void)
{
	set_trap();
	/* NOLINTBEGIN(clang-analyzer-*fork): the hit must be in such a child */
	if (vfork() == 0) {
		look(overtaken_page);
		_exit(0);
	}
	/* NOLINTEND(clang-analyzer-*fork) */
	seen_page();
}

static void forbid_reading(void)
{
	struct sock_filter filter[] = { LOAD(nr),
					ON_CALL(process_vm_readv, SECCOMP_RET_ERRNO | EPERM),
					RETURN(SECCOMP_RET_ALLOW) };

	install_filter(filter, sizeof(filter), 0);
}

static void sandboxed(void)
{
	forbid_reading();
	seen_page();
}

/* Once the kernel will not read, only what is read directly can be. */
static void direct(void)
{
	char *was_file = map_file("file", PAGE, MAP_SHARED);
	const char *texts[] = { "good", seen_page(),
				seen(map_at(was_file, 1, PROT_READ | PROT_WRITE)) };

	look(texts[0]);
	forbid_reading();
	for (size_t i = 0; i < sizeof(texts) / sizeof(*texts); i++)
		look(texts[i]);
}

static void direct_when_told(void)
{
	await_word();
	direct();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		{ "edges", edges },
		{ "blocked", blocked },
		{ "handled", handled },
		{ "withdrawn", withdrawn },
		{ "race", race },
		{ "sandboxed", sandboxed },
		{ "cut", cut_short },
		{ "cut-later", cut_short_when_told },
		{ "direct", direct },
		{ "direct-later", direct_when_told },
		{ "stubs", stubs },
		{ "overtaken", overtaken },
		{ "no-room", overtaken_with_no_room },
		{ "vfork", overtaken_after_vfork },
	};

	for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(*scenes); i++)
		if (strcmp(argv[1], scenes[i].name) == 0)
			scenes[i].play();
	return 0;
}
