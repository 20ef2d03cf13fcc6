/* The processor whose code this build can analyse. */
#pragma once

/* The decoder's test names its processor, so that it can run on any. */
#if defined(__aarch64__) || defined(ANALYSES_AARCH64)
#include "probe/arch/aarch64/machine.h"
#elif defined(__x86_64__)
#include "probe/arch/x86_64/machine.h"
#endif
