/* Every way in which the calling convention passes a parameter or a result. */
#include <getopt.h>

#define CALLED extern "C" __attribute__((noinline))

static volatile long sink;

struct two_words {
	int low;
	int high;
	long next;
};

struct mixed {
	double ratio;
	long count;
};

struct large {
	long values[3];
};

struct owner {
	long id;

	~owner()
	{
		sink = id;
	}
};

CALLED void after_floats(double first, int number, float second, long double third, long last)
{
	sink = (long)(first + second + third) + number + last;
}

CALLED void in_registers(two_words pair, mixed both, int last)
{
	sink = pair.low + pair.high + pair.next + both.count + (long)both.ratio + last;
}

CALLED void spilled(long a, long b, long c, long d, long e, two_words pair, int last, large big)
{
	sink = a + b + c + d + e + pair.low + pair.next + last + big.values[2];
}

CALLED large returns_large(int number)
{
	sink = number;
	return { { number, 2, 3 } };
}

CALLED void by_hidden_reference(owner held, int last) /* NOLINT: the copy is the point */
{
	sink = held.id + last;
}

CALLED void takes_address(int number)
{
	static int calls;

	calls++;
	asm volatile("" : : "r"(&number), "r"(&calls) : "memory");
}

int main()
{
	optind = 9;
	after_floats(0.5, -1, 1.5F, 2.5L, 7);
	in_registers({ 1, -2, 3 }, { 0.5, 4 }, 5);
	spilled(1, 2, 3, 4, 5, { 6, 7, 8 }, 9, { { 10, 11, 12 } });
	sink = returns_large(13).values[0];
	by_hidden_reference({ 14 }, 15);
	takes_address(16);
	takes_address(17);
	return 0;
}
