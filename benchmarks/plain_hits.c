/* The program that plain_counter.c controls. It prints a hit's cost, and how many it made. */
#include <inttypes.h>
#include <stdio.h>

#include "benchmarks/measure.h"

#ifdef WITH_LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "benchmarks/plain_tracepoint.h"
#define HIT(key) lttng_ust_tracepoint(bench, hit, key)
#else
#include <tally/event.h>
#define HIT(key) TALLY_EVENT(bench, hit, key)
#endif

static void hit(void *total, uint64_t operations)
{
	for (uint64_t i = 0; i < operations; i++)
		HIT(i % 64);
	*(uint64_t *)total += operations;
}

int main(void)
{
	uint64_t total = 0;
	double ns = measure_ns(hit, &total, 1);

	printf("%f %" PRIu64 "\n", ns, total);
	return 0;
}
