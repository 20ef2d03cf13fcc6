/* Loops that an optimiser vectorises or unrolls, so that their code runs less often than they do.
 */
/* clang-format off */
#include <stdlib.h>

enum { COUNT = 1024 };

int numbers[COUNT];
static volatile int sink;

static __attribute__((noinline)) void work(int value)
{
	sink = value;
}

static __attribute__((noinline)) int add_up(void)
{
	int total = 0;

	for (int i = 0; i < COUNT; i++)
		total += numbers[i];
	return total;
}

int main(int argc, char **argv)
{
	int rounds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;

	for (int round = 0; round < rounds; round++) {
		for (int i = 0; i < 4; i++)
			work(i);
		work(round); work(round + 1);
		sink = add_up();
	}
	return 0;
}
