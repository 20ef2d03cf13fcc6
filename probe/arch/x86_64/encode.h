/* The machine code that patches are made of. `bytes` are always the instruction's own. */
#pragma once

#include "probe/arch/instruction.h"

/* As struct abi_code: `field` is zero if nothing is left to fill in. */
struct encoding {
	uint8_t bytes[48];
	uint8_t size;
	uint8_t field;
	uint8_t origin;
};

struct encoding encode_jump(void);
struct encoding encode_short_jump(uint64_t address, uint64_t target);

/* Code that stops the program, for bytes that nothing should reach. */
struct encoding encode_traps(size_t size);

/* The instruction as it is; a short branch is given the new target. */
struct encoding encode_redirected(const struct instruction *branch, const uint8_t *bytes,
				  uint64_t target);

/* The instruction for use anywhere. A call becomes a jump. The field is for its old target. */
struct encoding encode_moved(const struct instruction *instruction, const uint8_t *bytes);

/* A branch that is taken when the given one would not be. */
struct encoding encode_opposite_branch(const struct instruction *branch, const uint8_t *bytes);

/* Fills `size` bytes with a call that returns to their end. */
struct encoding encode_padded_call(size_t size);

/* These keep every register but the stack pointer. The field is for the address. */
struct encoding encode_drop_word(void);
struct encoding encode_push_return_address(void);

/* Whether all that it does is to push a register, which encode_drop_word() undoes. */
bool instruction_saves_register(const struct instruction *instruction, const uint8_t *bytes);
