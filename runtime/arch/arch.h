/* All that the runtime knows of the processor. */
#pragma once

#include "runtime/arch/common.h"

#if defined(__x86_64__)
#include "runtime/arch/x86_64/machine.h"
#elif defined(__aarch64__)
#include "runtime/arch/aarch64/machine.h"
#endif

struct module;

/* Comes before all else. It calls the program's libc. */
void arch_start(void);

/* The program's general registers at a point, by their DWARF numbers. */
struct registers {
	uint64_t value[ARCH_REGISTER_COUNT];
};

/* What a stub calls. The function may change no registers but the general ones. */
struct hook {
	void (*hit)(struct hook *hook, struct registers *registers);
};

/* Where the next code goes. What seldom runs is kept apart, so that the rest stays dense. */
struct stub_writer {
	uint8_t *hot;
	uint8_t *cold;
};

/* Adds `amount` to the cell at `cell + (*row)[cpu]`, or calls the hook if it cannot. */
struct stub_count {
	const uintptr_t *const *row; /* within reach of the stub */
	const bool *is_active;	     /* spares it the hook while its row is closed */
	uint32_t row_length;
	uint32_t cell;
	int8_t amount;
	bool permanent; /* the stub is never unmapped */
};

/*
 * Each of these writes at most ARCH_MAX_FRAGMENT bytes to either area. `live` is made of
 * the ABI_POINT_ flags.
 */
void stub_begin(struct stub_writer *writer);
void stub_count(struct stub_writer *writer, const struct stub_count *count, struct hook *hook,
		uint32_t live);
void stub_call(struct stub_writer *writer, struct hook *hook, uint32_t live);

/* These write ARCH_JUMP_SIZE bytes. The first returns false if the distance is too great. */
bool stub_jump(struct stub_writer *writer, uintptr_t target);
/* Gives the address of a nop, which code_queue() can turn into a jump. It may pad as much again. */
uintptr_t stub_slot(struct stub_writer *writer);

/* `before` ends with arch_syscall_finish(), or arch_syscall_proceed() which leads to `after`. */
void stub_system_call(struct stub_writer *writer, struct hook *before, struct hook *after);

/* Writes a function that calls the hook and then becomes `function`. Gives its address. */
uintptr_t stub_prefix(struct stub_writer *writer, struct hook *hook, uintptr_t function);

/*
 * As the file has it, gives false. With the whole one copied over it, it loads the word and gives
 * true. The two differ only in the instruction that loads, so a thread can go on in either. They
 * have a page to themselves.
 */
bool arch_fuse(uintptr_t address, uint64_t *word);

#define ARCH_FUSE_SIZE 32
extern const uint8_t arch_whole_fuse[ARCH_FUSE_SIZE];

/* Fills in a field that is relative to `origin`. Returns false if the distance is too great. */
bool arch_fix(uint8_t *field, uintptr_t origin, uintptr_t target);

/* A jump, or those of its bytes that must be written. */
struct jump {
	uintptr_t address;
	uint8_t size;
	uint8_t bytes[ARCH_LONGEST_JUMP];
};

/* These have a size of zero if the target is out of their reach. */
struct jump arch_jump(uintptr_t address, uintptr_t target);
struct jump arch_call(uintptr_t address, uintptr_t target);

/*
 * Writes jumps into a module's unprotected code or its open blocks, so that a processor runs either
 * all of an old instruction or all of the new. After a failure, some have not been written.
 */
int arch_write_jumps(struct module *module, const struct jump *jumps, size_t count);

/* The flags for mprotect() that the module's code has beyond those of its segments. */
int arch_code_protection(const struct module *module);

/* Points every direct call of `from` in some writable code at `to`, and gives their number. */
size_t arch_retarget_calls(uint8_t *code, size_t size, uintptr_t from, uintptr_t to);

/*
 * Spares a module the search for its thread-local variables, where that is slow. Nobody may be
 * running its code, and the variables must be of modules loaded at start-up. It may call the
 * loader.
 */
void arch_relax_thread_locals(const struct module *module);

/* Whether clone() has been given the thread pointer, and the place for the id, of a libc thread. */
bool arch_is_libc_thread(uintptr_t thread_pointer, uintptr_t tid_address);

bool arch_has_shadow_stack(void);

uintptr_t arch_call_resolver(uintptr_t resolver);

/* Whether the ARCH_MARKER_SIZE bytes of a TALLY_EVENT are as they were compiled. */
bool arch_marker_is_intact(const uint8_t *marker);

/*
 * An atomic add of 1 to the cell at `shards[cpu] + offset`, while that is from 0 to below `limit`.
 * It is one restartable sequence, from the load of the pointer to this struct onwards: once that
 * pointer has changed and an rseq membarrier has followed, nobody uses the struct or the shards.
 */
struct shortcut {
	const uintptr_t *shards;
	uint64_t offset;
	int64_t limit;
	uint32_t cpu_count;
	uint32_t cell_size; /* 4 or 8; or 0, to do nothing at all */
};

/* The hook is called only when there is no shortcut, or it could not be taken. */
struct marker_hook {
	struct hook hook;
	const struct shortcut *const *shortcut;
	ptrdiff_t rseq_offset;
};

/* Writes a marker's stub, and gives its address. */
uintptr_t stub_marker(struct stub_writer *writer, struct marker_hook *hook, const uint8_t *marker);

/*
 * Sends a marker through its stub while threads may be running it, in two steps. Every processor
 * must have seen the first before the second.
 */
void arch_marker_prepare(uint8_t *marker, uintptr_t stub);
void arch_marker_commit(uint8_t *marker, uintptr_t stub);
