/* Why a process cannot be joined, and what would allow it. The words are a phrase. */
#pragma once

#include <sys/types.h>

#include "util/error.h"

/* Judges by what can be seen without touching the process. */
int barriers_check(pid_t thread, struct error *error);

/* For a refusal by the kernel. Gives -EPERM. */
int barriers_explain_denial(pid_t thread, struct error *error);
