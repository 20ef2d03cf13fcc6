/* A library with two versions of one function, and a private function. */
#include "apart.h"

static volatile int sink;

static APART int library_private(int n)
{
	return sink += n;
}

int old_answer(int n)
{
	return library_private(n) + 1;
}

int new_answer(int n)
{
	return library_private(n) + 2;
}

__asm__(".symver old_answer, answer@V1\n.symver new_answer, answer@@V2");
