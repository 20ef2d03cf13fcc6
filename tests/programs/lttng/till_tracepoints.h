/* The tracepoints of till.c. liblttng-ust includes this file many times over. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER till
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "tests/programs/lttng/till_tracepoints.h"

#if !defined(TILL_TRACEPOINTS_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define TILL_TRACEPOINTS_H

#include <lttng/tracepoint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(till, sale, LTTNG_UST_TP_ARGS(int, amount, const char *, goods),
	LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(int, arg0, amount)
			    lttng_ust_field_string(arg1, goods)))
LTTNG_UST_TRACEPOINT_LOGLEVEL(till, sale, LTTNG_UST_TRACEPOINT_LOGLEVEL_INFO)

LTTNG_UST_TRACEPOINT_ENUM(till, part, LTTNG_UST_TP_ENUM_VALUES(lttng_ust_field_enum_value("lid", 0)))
LTTNG_UST_TRACEPOINT_EVENT(till, jam, LTTNG_UST_TP_ARGS(int, where),
	LTTNG_UST_TP_FIELDS(lttng_ust_field_enum(till, part, int, arg0, where)))
LTTNG_UST_TRACEPOINT_LOGLEVEL(till, jam, LTTNG_UST_TRACEPOINT_LOGLEVEL_WARNING)

LTTNG_UST_TRACEPOINT_EVENT(till, open, LTTNG_UST_TP_ARGS(), LTTNG_UST_TP_FIELDS())
LTTNG_UST_TRACEPOINT_EVENT(till, opening, LTTNG_UST_TP_ARGS(), LTTNG_UST_TP_FIELDS())
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
