/* A library like versions.c, whose old version passes some calls on to the new one. */
#ifndef CALLEE
#define CALLEE new_answer
#endif

static volatile int sink;

__attribute__((noinline)) int new_answer(int n)
{
	return sink += n;
}

int answer(int n);

int old_answer(int n)
{
	return n == 1 ? -1 : CALLEE(n);
}

__asm__(".symver old_answer, answer@V1\n.symver new_answer, answer@@V2");
