/* Memory for stubs, and write access to a module's code. All of it needs the control lock. */
#pragma once

#include "runtime/arch/arch.h"
#include "runtime/modules.h"

/* One mapping within jump reach of a module: hot code, cold code, then data. */
struct code_block {
	struct code_block *next;
	uint8_t *start;
	size_t code_size, size;
	struct stub_writer writer;
	void *data;
};

/*
 * Gives writable memory that lasts as long as the module. Room that is not used costs nothing.
 * -ENOSPC means that no free address is within reach.
 */
int code_block_new(struct module *module, size_t hot_size, size_t cold_size, size_t data_size,
		   struct code_block **block);

/* Makes the code executable, and no longer writable. */
int code_block_seal(const struct code_block *block);

void code_blocks_free(struct module *module);

/* The module's code stays executable throughout. After a failure it is as it was. */
int code_unprotect(const struct module *module);
void code_protect(const struct module *module);

/* Why code could not be changed, in words, from an error of the calls above. */
const char *code_failure(int error);
