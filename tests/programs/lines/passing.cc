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

struct floats {
	float values[2];
	float third;
};

struct doubles {
	double values[4];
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

CALLED void after_aggregates(floats three, int number, doubles four, doubles more, double late,
			     long last)
{
	sink = (long)(three.third + four.values[3] + more.values[3] + late) + number + last;
}

CALLED void crowded(long a, long b, long c, long d, long e, long f, long g, two_words pair,
		    signed char small, large big, short last)
{
	sink = a + b + c + d + e + f + g + pair.next + small + big.values[1] + last;
}

CALLED void after_wide(int number, __int128 wide, long last)
{
	sink = number + (long)wide + last;
}

CALLED two_words returns_pair(int number)
{
	sink = number;
	return { number, -2, 3 };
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
	after_aggregates({ { 1, 2 }, 3 }, 4, { { 5 } }, { { 6 } }, 7, 8);
	crowded(1, 2, 3, 4, 5, 6, 7, { 8, 9, 10 }, -11, { { 12, 13, 14 } }, -15);
	after_wide(1, 2, 3);
	sink = returns_pair(1).next;
	sink = returns_large(13).values[0];
	by_hidden_reference({ 14 }, 15);
	takes_address(16);
	takes_address(17);
	return 0;
}
