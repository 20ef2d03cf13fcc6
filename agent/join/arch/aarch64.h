#pragma once

#include <stdbool.h>
#include <sys/ptrace.h>
#include <sys/user.h>

/* After libc's header, some of whose names it defines as macros. */
#include <asm/ptrace.h>

struct machine_state {
	struct user_regs_struct general;
	/* What x8 is to be, for the call that it was waiting in to go on where it was. */
	unsigned long long resuming_call;
	bool call_fails_if_stopped; /* with EINTR, as epoll_wait does */
	struct user_fpsimd_struct vectors;
	union {
		struct user_sve_header header;
		char bytes[SVE_PT_SIZE(16,
				       SVE_PT_REGS_SVE)]; /* for the longest that there can be */
	} scalable;
};
