/* Inlined copies and their caller all use one address, and a copy's loop begins with that. */
#include <stdlib.h>

volatile int sink;

static inline __attribute__((always_inline)) void mark(int value)
{
	sink = value;
}

static inline __attribute__((always_inline)) void spin(void)
{
	do {
		sink++;
	} while (sink < 5);
}

int main(int argc, char **argv)
{
	int rounds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;

	for (int round = 0; round < rounds; round++) {
		mark(2);
		spin();
		sink = 0;
	}
	if (rounds)
		mark(1);
	return 0;
}
