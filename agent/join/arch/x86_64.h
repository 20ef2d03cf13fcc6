#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/user.h>

struct machine_state {
	struct user_regs_struct general;
	size_t extended_size;
	uint8_t extended[16 * 1024]; /* floating point, vectors and the like */
};
