/* Memory for stubs, and write access to a module's code. All of it needs the control lock. */
#pragma once

#include "runtime/arch/arch.h"
#include "runtime/process/modules.h"

#define LOWEST_ADDRESS ((uintptr_t)64 * 1024) /* null pointers must go on faulting */

/* Where the program may yet want memory. */
struct reserves {
	uintptr_t heap, stack_bottom, stack_top;
};

struct reserves code_reserves(void);

/* One mapping within jump reach of a module: hot code, cold code, then data. */
struct code_block {
	struct code_block *next;
	uint8_t *start;
	size_t code_size, size;
	struct stub_writer writer;
	struct stub_writer fetchable; /* how far the instruction caches have been told of it */
	void *data;
	bool is_open;
};

/*
 * Gives writable memory that lasts as long as the module. Room that is not used costs nothing.
 * -ENOSPC means that no free address is within reach.
 */
int code_block_new(struct module *module, size_t hot_size, size_t cold_size, size_t data_size,
		   struct code_block **block);

/* Likewise, for one page at exactly that address. */
int code_block_new_at(struct module *module, uintptr_t page, struct code_block **block);

/* Makes the code executable, and no longer writable. */
int code_block_seal(struct code_block *block);

/* Makes the code both executable and writable, until code_protect(). */
int code_block_open(struct code_block *block);

void code_block_free(struct module *module, struct code_block *block);
void code_blocks_free(struct module *module);

/* What mprotect() takes to leave a segment of code as the loader made it. */
int code_protection(const struct module *module, const ElfW(Phdr) * segment);

/* The module's code stays executable throughout. After a failure it is as it was. */
int code_unprotect(const struct module *module);
void code_protect(const struct module *module);

/* Makes every processor drop the instructions that it has fetched ahead. The next two need it. */
int code_synchronize(void);

/*
 * Writes a jump into open or unprotected code that threads may be running: now, or by the end of
 * the next code_flush(). No processor takes it before it sees what was written by ordinary stores.
 */
void code_queue(struct module *module, const struct jump *jump);

/* After this no processor runs what the jumps replaced. They are all for this module. */
void code_flush(struct module *module);

/* Why code could not be changed, in words, from an error of the calls above. */
const char *code_failure(int error);
