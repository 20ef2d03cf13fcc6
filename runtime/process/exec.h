/* Following the program through exec. */
#pragma once

#include "runtime/arch/arch.h"

/* Makes an execve or execveat call. The new program is either counted or told of as unobserved. */
long exec_perform(const struct arch_syscall *call);
