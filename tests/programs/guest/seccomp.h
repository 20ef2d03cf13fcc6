/* Filters on the calling thread's system calls. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "scenario.h"

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define UNLESS(test, value, skipped) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, skipped)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ON_CALL(name, action) UNLESS(BPF_JEQ, SYS_##name, 1), RETURN(action)

static inline long install_filter(struct sock_filter *filter, size_t size, unsigned long flags)
{
	struct sock_fprog program = { (unsigned short)(size / sizeof(*filter)), filter };
	long result;

	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
	CHECK(result >= 0);
	return result;
}
