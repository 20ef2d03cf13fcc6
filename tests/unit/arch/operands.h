/* Each processor's `cases`, which are argument strings and what they mean, and its `values`. */
#pragma once

#include <stdint.h>

struct value_case {
	const char *argument;
	uint64_t bits;
	int64_t value;
};

#if defined(__x86_64__)
#include "tests/unit/arch/x86_64/operands.h"
#elif defined(__aarch64__)
#include "tests/unit/arch/aarch64/operands.h"
#endif
