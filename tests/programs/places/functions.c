/* Functions with aliases, ifuncs, clones and several exits. Each is called a known number of times.
 */
#include <stdio.h>
#include <stdlib.h>

#include "apart.h"

int table_of_data[4];
static volatile int sink;

APART int work_one(int n)
{
	return sink += n;
}

APART int work_two(int n)
{
	return sink -= n;
}

APART int work_never(int n)
{
	return sink ^= n;
}

APART int public_name(int n)
{
	return sink |= n;
}

int other_public_name(int n) __attribute__((alias("public_name")));
int __reserved_name(int n) __attribute__((alias("public_name")));

static APART int implementation_in_use(int n)
{
	return sink += 2 * n;
}

static APART int implementation_unused(int n)
{
	return sink += 3 * n;
}

static __attribute__((used)) int (*choose(void))(int)
{
	return table_of_data[0] ? implementation_unused : implementation_in_use;
}

int chosen(int n) __attribute__((ifunc("choose")));
int chosen_too(int n) __attribute__((ifunc("choose")));

/* GCC makes a clone of this for the constant, and moves the failure to a cold part. */
static __attribute__((noinline)) int cloned(int n, int factor)
{
	if (n < 0)
		abort();
	return sink += n * factor;
}

APART int leaves_three_ways(int n)
{
	if (n % 3 == 0)
		return work_two(n);
	if (n % 3 == 1)
		return sink + 1;
	return work_one(n) + 2;
}

static inline __attribute__((always_inline)) void only_inlined(int n)
{
	sink += n; /* inlined line */
}

int call_left_twin(int n);
int call_right_twin(int n);

int main(void)
{
	for (int i = 0; i < 30; i++)
		leaves_three_ways(i);
	for (int i = 0; i < 5; i++) {
		public_name(i);
		other_public_name(i);
		chosen(i);
		cloned(table_of_data[1], 7);
		only_inlined(i);
		call_left_twin(i);
	}
	only_inlined(1);
	chosen_too(1);
	call_right_twin(1);
	work_one(1);
	puts("done");
	return 0;
}
