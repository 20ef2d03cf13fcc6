/* Keeps values in every kind of register across markers and calls, and prints a digest. */
#include <tally/event.h>

#include "../arch/values.h"
#include "scenario.h"

typedef double vector __attribute__((vector_size(16)));

/* The compiler knows which registers this leaves alone, and uses them across the call. */
static __attribute__((noinline)) vector scale(vector a, vector b, double c, long d)
{
	return a * b + c + (double)d;
}

/* A leaf, so its locals are in the red zone. */
static __attribute__((noinline)) long leaf(long seed, double factor)
{
	volatile long local[12];
	long total = 0;

	for (int i = 0; i < 12; i++)
		local[i] = seed * i;
	TALLY_EVENT(test, leaf, seed, "a name");
	for (int i = 0; i < 12; i++)
		total += local[i];
	return total + (long)(factor * 3);
}

static __attribute__((noinline)) long edges(long seed)
{
	KEEP_AT_EDGES(seed);
	TALLY_EVENT(test, edges);
	SUM_OF_EDGES(seed);
	return seed;
}

int main(void)
{
	vector value = { 1.5, 2.5 };
	long double wide = 1;
	long total = 0;

	for (long i = 0; i < 5000; i++) {
		errno = (int)i;
		value = scale(value, (vector){ 0.25, 0.5 }, 0.125, i);
		wide = wide * 0.75L + value[1];
		TALLY_EVENT(test, loop, i);
		total += leaf(i, value[0]) + edges(i) + errno;
	}
	printf("%a %a %La %ld\n", value[0], value[1], wide, total);
	return 0;
}
