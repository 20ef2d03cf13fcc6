/* The program that plain_counter.c gives many keys. It hits each of a thousand events once. */
#ifdef WITH_LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#define WITH_MANY
#include "benchmarks/plain_tracepoint.h"
#define HIT(name) lttng_ust_tracepoint(bench, name, 0);
#else
#include <tally/event.h>
#define HIT(name) TALLY_EVENT(bench, name);
#endif

#include "benchmarks/plain_many.h"

int main(void)
{
	EACH_EVENT(HIT)
	return 0;
}
