/* The peer's tracepoint. liblttng-ust includes this file many times over. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "benchmarks/plain_tracepoint.h"

#if !defined(PLAIN_TRACEPOINT_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define PLAIN_TRACEPOINT_H

#include <lttng/tracepoint.h>

#include "benchmarks/plain_many.h"

#define DEFINE(name)                                                 \
	LTTNG_UST_TRACEPOINT_EVENT_INSTANCE(bench, hit, bench, name, \
					    LTTNG_UST_TP_ARGS(uint64_t, key))

LTTNG_UST_TRACEPOINT_EVENT(bench, hit, LTTNG_UST_TP_ARGS(uint64_t, key),
			   LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(uint64_t, key, key)))
#ifdef WITH_MANY
EACH_EVENT(DEFINE)
#endif

#endif

#include <lttng/tracepoint-event.h>
