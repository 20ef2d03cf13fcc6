/* Passes strings that cannot all be read. Its argument names a scene. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probed.h"

#define PAGE ((size_t)4096)
#define RACE_ROUNDS 20000

static sigjmp_buf recovery;
static int stop;

PROBED void look(const char *text)
{
	USE(text);
}

static char *map_at(void *address, size_t pages, int protection)
{
	return mmap(address, pages * PAGE, protection,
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

static long own_munmap(void *address, size_t size)
{
	long result;

	__asm__ volatile("syscall"
			 : "=a"(result)
			 : "a"(SYS_munmap), "D"(address), "S"(size)
			 : "rcx", "r11", "memory");
	return result;
}

/* Nine pages, each good twice and then unreadable once. */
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
	own_munmap(page = seen_page(), PAGE);
	look(page);
	shmdt(page = seen(shmat(segment, NULL, 0)));
	shmctl(segment, IPC_RMID, NULL);
	look(page);
	page = seen((char *)sbrk(4 * PAGE) + 2 * PAGE);
	sbrk(-4 * (long)PAGE);
	look(page);
	if (ftruncate(file, PAGE) == 0)
		page = seen(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
	if (ftruncate(file, 0) == 0)
		look(page);
	/* Last, because from here on no page is read directly. */
	syscall(SYS_munmap, page = seen_page(), PAGE);
	look(page);
}

static void *flicker(void *page)
{
	while (!__atomic_load_n(&stop, __ATOMIC_RELAXED)) {
		mprotect(page, PAGE, PROT_NONE);
		mprotect(page, PAGE, PROT_READ);
	}
	return NULL;
}

static void race(void)
{
	char *page = seen_page();
	pthread_t thread;

	pthread_create(&thread, NULL, flicker, page);
	for (int i = 2; i < RACE_ROUNDS; i++)
		look(page);
	__atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);
}

static void sandboxed(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
	      &(struct sock_fprog){ sizeof(code) / sizeof(*code), code });
	seen_page();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		{ "edges", edges },	    { "blocked", blocked }, { "handled", handled },
		{ "withdrawn", withdrawn }, { "race", race },	    { "sandboxed", sandboxed },
	};

	for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(*scenes); i++)
		if (strcmp(argv[1], scenes[i].name) == 0)
			scenes[i].play();
	return 0;
}
