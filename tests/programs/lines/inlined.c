/* Calls of inlined, partly inlined and cloned functions, from several files. */
#include <stdio.h>
#include <stdlib.h>

#include "inlined.h"

volatile int sink;

static inline __attribute__((always_inline)) void drain(int left)
{
	do {
		sink = left;
	} while (--left > 0);
}

/* gcc inlines the test and calls the rest. */
int report(const int *level)
{
	if (__builtin_expect(*level < 7, 1))
		return 0;
	for (int i = 0; i < *level; i++) {
		fprintf(stdout, "%d %d\n", i, sink);
		fprintf(stdout, "%d %d %d\n", i, sink, *level);
		fprintf(stdout, "%d %d %d %d\n", i, sink, *level, sink);
	}
	return 1;
}

static __attribute__((noinline)) int scale(int value, int factor)
{
	sink = value * factor;
	return sink;
}

int main(int argc, char **argv)
{
	int rounds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;
	struct account account = { .number = 42 };

	for (int round = 0; round < rounds; round++) {
		account.balance += left_side(round);
		record(round);
		drain(round);
		account.balance += report(&round) + scale(round, 3);
	}
	record(1);
	return right_side(&account) + report(&rounds) < 0;
}
