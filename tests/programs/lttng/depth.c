/* Prints the least stack, in bytes, that one of several hits of a marker has used. */
#include <stdio.h>
#include <string.h>
#include <tally/event.h>
#include <ucontext.h>

#define HITS 100
#define PAINT 0xa5

static unsigned char stack[64 * 1024];

static void hit(void)
{
	TALLY_EVENT(depth, hit);
}

static size_t depth_of_hit(void)
{
	ucontext_t here, there;
	size_t untouched = 0;

	memset(stack, PAINT, sizeof(stack));
	getcontext(&there);
	there.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	there.uc_link = &here;
	makecontext(&there, hit, 0);
	swapcontext(&here, &there);
	while (stack[untouched] == PAINT)
		untouched++;
	return sizeof(stack) - untouched;
}

int main(void)
{
	size_t least = sizeof(stack);

	for (int i = 0; i < HITS; i++) {
		size_t depth = depth_of_hit();

		least = depth < least ? depth : least;
	}
	printf("%zu\n", least);
	return 0;
}
