/*
 * The bytecode of filters, keys and amounts: a superset of the LTTng-UST filter bytecode.
 *
 * It runs on a stack of 64-bit words. An opcode is one byte and its operand follows, unaligned.
 * Jumps go forward only, so every program ends; a target counts from the program's start. A string
 * is the address of its text. Arithmetic wraps; a shift takes its count modulo 64. A program
 * *fails* if it divides by zero or reads what cannot be read.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define ABI_BYTECODE_MAX_DEPTH 16
#define ABI_BYTECODE_BUFFERS 2

enum abi_opcode {
	/* Upstream's numbers. Where it matters, these take their operands as signed. */
	ABI_OP_RETURN = 1,
	ABI_OP_MULTIPLY = 2,
	ABI_OP_DIVIDE = 3,
	ABI_OP_REMAINDER = 4,
	ABI_OP_ADD = 5,
	ABI_OP_SUBTRACT = 6,
	ABI_OP_SHIFT_RIGHT = 7, /* brings in zeroes */
	ABI_OP_SHIFT_LEFT = 8,
	ABI_OP_BIT_AND = 9,
	ABI_OP_BIT_OR = 10,
	ABI_OP_BIT_XOR = 11,
	ABI_OP_EQUAL = 12,
	ABI_OP_NOT_EQUAL = 13,
	ABI_OP_GREATER = 14,
	ABI_OP_LESS = 15,
	ABI_OP_GREATER_EQUAL = 16,
	ABI_OP_LESS_EQUAL = 17,
	ABI_OP_EQUAL_STRING = 18,
	ABI_OP_NEGATE = 49,
	ABI_OP_NOT = 50,
	ABI_OP_AND = 57, /* u16 target: jumps if the top is zero, else pops it */
	ABI_OP_OR = 58,	 /* u16 target: makes the top 1 and jumps if it is not zero, else pops it */
	ABI_OP_LOAD_STRING = 64, /* the text and its NUL */
	ABI_OP_LOAD_NUMBER = 65, /* i64 */

	/* Tally's own. */
	ABI_OP_DIVIDE_UNSIGNED = 128,
	ABI_OP_REMAINDER_UNSIGNED,
	ABI_OP_SHIFT_RIGHT_SIGNED,
	ABI_OP_LESS_UNSIGNED,
	ABI_OP_GREATER_UNSIGNED,
	ABI_OP_EXTEND_SIGNED,	/* u8, 1 to 64: how many low bits to keep */
	ABI_OP_EXTEND_UNSIGNED, /* likewise */
	ABI_OP_JUMP,		/* u16 target */
	ABI_OP_JUMP_IF_ZERO,	/* u16 target; pops */
	ABI_OP_MATCH_STRING,  /* a pattern and its NUL, as for tracepoints: tests the string on top
			       */
	ABI_OP_DEREFERENCE,   /* u8: 1, 2, 4 or 8 bytes, which are extended with zeroes */
	ABI_OP_LOAD_REGISTER, /* u8: the DWARF number of a general register or the stack pointer */
	ABI_OP_LOAD_ENTRY_REGISTER, /* likewise, as it was when the span began */
	ABI_OP_LOAD_ADDRESS,	    /* u64: a link-time address in the point's module */
	ABI_OP_LOAD_THREAD_POINTER,
	ABI_OP_LOAD_PID,
	ABI_OP_LOAD_TID,
	ABI_OP_LOAD_CPU,
	ABI_OP_LOAD_COMM,    /* a string */
	ABI_OP_LOAD_ELAPSED, /* nanoseconds since the span began */
	ABI_OP_SYMBOL_NAME,  /* turns an address into its function's name, or an empty string */
	/*
	 * Pops the caller's frame pointer (the top), its stack pointer, and the return address into
	 * it. Pushes the first return address outside the modules whose tables have frames.
	 */
	ABI_OP_USER_CALLER,
	/*
	 * u8 size, u8 buffer: copies the text of an array, which need not hold a NUL, to one of the
	 * hit's buffers. Replaces the array's address with that string.
	 */
	ABI_OP_ARRAY_TEXT,
	ABI_OP_FAIL, /* stands for a value that is not available at this point */
};

/*
 * Checks that code is safe to run unchecked: opcodes, operands and jump targets are valid, every
 * path returns one value, and the stack stays within bounds.
 */
int abi_bytecode_check(const uint8_t *code, size_t size);

/* The bytes that the first instruction takes. If it is cut short, that is more than `size`. */
size_t abi_bytecode_length(const uint8_t *code, size_t size);
