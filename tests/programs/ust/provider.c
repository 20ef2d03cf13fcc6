#ifdef MAJOR
#include <lttng/ust-events.h>
#undef LTTNG_UST_PROVIDER_MAJOR
#define LTTNG_UST_PROVIDER_MAJOR MAJOR
#endif

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#include "tests/programs/ust/provider.h"
