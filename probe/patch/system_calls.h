/* Finds where a C library makes certain system calls. */
#pragma once

#include "probe/elf/module.h"

struct system_call_site {
	uint64_t address; /* of the system call instruction, for a POINT_SYSCALL request */
	uint32_t number;
};

typedef VECTOR(struct system_call_site) system_call_sites_t;

/* Appends each site at which the code has just loaded one of the numbers as a constant. */
int find_system_calls(struct module *module, const uint32_t *numbers, size_t count,
		      system_call_sites_t *sites, struct error *error);
