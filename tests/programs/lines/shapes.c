/* Control flow of every ordinary shape, laid out in every ordinary way, for counting lines. */
/* clang-format off */
#include <stdio.h>
#include <stdlib.h>

static volatile int sink;

static __attribute__((noinline)) int work(int value)
{
	sink = value;
	return sink % 4;
}

static __attribute__((noinline)) void loops(int count)
{
	int left = count;

	for (int i = 0; i < count; i++) {
		work(i);
	}
	for (int i = work(1); work(i) < 9 && i < count; i += 1 + work(0))
		work(i);
	while (left > 0) {
		left -= 1 + work(left);
	}
	do {
		work(left);
	} while (++left < count);
	for (;;) {
		if (work(left++) == 3)
			break;
	}
	for (int i = 0; i < count; i++) {
		if (work(i) == 1)
			continue;
		for (int j = 0; j < i; j++)
			work(j);
		if (work(i) == 2 && i > 7)
			break;
	}
	for (int i = count > 5 ? work(1) : 0; i < count;) {
		if (work(i++))
			work(i);
	}
	for (int i = 0;
	     i < count;
	     i++)
		work(i);
}

static __attribute__((noinline)) void one_liners(int count)
{
	int left = count;

	for (int i = 0; i < count; i++) work(i);
	while (work(left++)) {}
	left = work(2); while (work(left++)) {}
	do work(left); while (++left < count);
	while (left-- > 0) if (work(left)) work(0);
	for (int i = 0; i < count; i++) for (int j = 0; j < i; j++) work(j);
	work(1); work(2); work(3);
	if (work(count)) work(1); else work(2);
	sink = work(count) ? work(1) : work(2);
}

static __attribute__((noinline)) int statements(int value)
{
	int total = work(value) + work(work(value + 1));

	total += work(value +
		      work(value + 2));
	if (work(value) &&
	    work(value + 1))
		total += work(1);
	else if (work(value + 2) > 1 || work(value + 3))
		total -= work(2);
	else
		total = work(0);
	if (work(total) == 2)
		return work(6);
	return total;
}

static __attribute__((noinline)) int choose(int value)
{
	switch (value % 9) {
	case 0:
		work(10);
		break;
	case 1:
		work(11);
		/* fall through */
	case 2:
		sink += work(12);
		break;
	case 3: sink -= work(13); break;
	case 4:
		for (int i = 0; i < value; i++) {
			switch (i % 7) {
			case 0: sink = 5; continue;
			case 1: sink |= work(1); break;
			case 2: sink &= work(2); break;
			case 3: sink ^= work(3); break;
			case 4: sink *= work(4); break;
			default: break;
			}
			work(i);
		}
		break;
	case 5:
		return work(15) + 1;
	default:
		sink <<= work(16);
	}
	return 0;
}

static __attribute__((noinline)) int retries(int value)
{
	int tries = 0;

retry:
	tries += work(5);
	if (work(value++))
		goto retry;
	return tries;
}

static __attribute__((noinline)) int recurse(int depth)
{
	if (depth <= 0)
		return 0;
	return work(recurse(depth - 1));
}

int main(int argc, char **argv)
{
	int rounds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;

	for (int round = 0; round < rounds; round++) {
		loops(round);
		one_liners(round);
		statements(round);
		choose(round);
		retries(round);
		recurse(round);
	}
	printf("%d\n", sink);
	return 0;
}
