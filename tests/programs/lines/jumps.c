/* Lines that are only a jump, some of which gcc merges with others even without optimising. */
/* clang-format off */
#include <stdlib.h>

static volatile int sink;

static __attribute__((noinline)) int work(int value)
{
	sink = value;
	return value % 4;
}

static void jumps(int count)
{
	int left = count;

	for (int i = 0; i < count; i++) {
		if (work(i) == 1 && i > 2)
			continue; /* plain */
		if (work(i) == 2 || i == 3)
			continue; /* plain */
		work(i);
	}
	while (left-- > 0) {
		if (work(left) == 1 || left == 4)
			continue;
		work(left);
	}
	for (int i = 0; i < count; i++) {
		if (work(i) == 1 || i % 3 == 0)
			continue;
	}
	for (int i = 0; i < count; i++) {
		switch (work(i)) {
		case 0:
			work(0);
			break; /* plain */
		case 1:
			continue;
		}
	}
}

static __attribute__((noinline)) int retries(int value)
{
	int tries = 0;

retry:
	tries++;
	if (work(value + tries) > 0) {
		sink++;
		goto retry;
	}
	return tries;
}

int main(int argc, char **argv)
{
	int rounds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;

	for (int round = 0; round < rounds; round++) {
		jumps(round);
		sink = retries(round);
	}
	return 0;
}
