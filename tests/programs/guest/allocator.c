/* A replacement allocator that reports at exit how often it was called. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

void *__libc_malloc(size_t size);
void __libc_free(void *memory);

static atomic_long allocations, frees;

void *malloc(size_t size)
{
	allocations++;
	return __libc_malloc(size);
}

void free(void *memory)
{
	frees++;
	__libc_free(memory);
}

__attribute__((destructor)) static void report(void)
{
	fprintf(stderr, "%ld %ld\n", (long)allocations, (long)frees);
}
