/* The peer: counting with the kernel's own uprobes, as cheaply as the kernel can. Needs root. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "probe/elf/module.h"

struct kernel_probes {
	int counts, program, link;
};

/* Probes these addresses in every process that maps the file, so pass a private copy. */
int kernel_probes_attach(struct kernel_probes *probes, const struct module *file,
			 const uint64_t *addresses, uint32_t count);
uint64_t kernel_probes_hits(const struct kernel_probes *probes, uint32_t index);
void kernel_probes_detach(const struct kernel_probes *probes);

/* Copies a file into the scratch directory, and opens the copy with its symbols. */
struct module *private_copy(const char *path);
