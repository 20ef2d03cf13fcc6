/*
 * Fast searches of code that has not been decoded. They miss nothing, but what they find may be
 * the middle of some other instruction, or data.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "probe/arch/instruction.h"

struct code_span {
	uint64_t start;
	uint64_t end;
	const uint8_t *bytes;
};

enum sighting {
	SIGHTING_JUMP, /* conditional or not */
	SIGHTING_CALL,
	SIGHTING_ADDRESS,  /* PC-relative */
	SIGHTING_CONSTANT, /* absolute */
};

struct scan {
	/* Targets outside these are of no interest, but as the address of a JUMP_RELATIVE_TABLE. */
	uint64_t from;
	uint64_t to;
	void (*report)(void *context, enum sighting sighting, uint64_t field, uint64_t target);
	void *context;
};

/* Constants are sighted only in the code of a program with a fixed address. */
void scan_references(const struct code_span *code, const struct scan *scan, bool is_fixed);

/* What that leaves out, since chance bytes look like it too often. It is near its target. */
void scan_short_branches(const struct code_span *code, const struct scan *scan);

/* Whether what was sighted at `field` is a part of the instruction that lies over it. */
bool sighting_is_real(enum sighting sighting, uint64_t field, uint64_t target,
		      const struct instruction *instruction);

/* The next system call instruction at or after an address, or zero. */
uint64_t scan_for_system_call(const struct code_span *code, uint64_t address);

/* The nearest instruction shortly before an address that loads this call number, or zero. */
uint64_t scan_for_system_call_number(const struct code_span *code, uint64_t address,
				     uint32_t number);
