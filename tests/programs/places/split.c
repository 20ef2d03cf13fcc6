/* At -O2, GCC inlines the test at the start of guarded() and leaves the rest as guarded.part.0. */
#include <stdio.h>

#include "apart.h"

static volatile int level;

void guarded(int n)
{
	if (n % 4)
		return;
	for (int i = 0; i < level; i++) {
		printf("%d %d\n", n, i);
		printf("%d %d\n", i, level);
		printf("%d %d\n", level, n);
		printf("%d %d\n", n * i, n);
		printf("%d %d\n", n + i, i);
	}
}

APART static void first(int n)
{
	guarded(n);
	level = 0;
}

APART static void second(int n)
{
	guarded(n + 1);
	level = 0;
}

int main(void)
{
	for (int i = 0; i < 8; i++) {
		first(i);
		second(i);
	}
	return 0;
}
