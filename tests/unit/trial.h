/*
 * Applies a patch table to this process, with points that are as destructive as the table lets
 * them be: they invert the flags and spoil the stack and registers, unless those are live.
 */
#pragma once

#include "abi/patches.h"

struct trial_point {
	uint64_t hits;
	uint64_t stack; /* the stack pointer at the last hit */
};

struct trial {
	const struct abi_table *table;
	uintptr_t base; /* what the module's addresses are relative to */
	uint8_t *memory;
	size_t size;
	struct trial_point *points;
	uint8_t **pieces;
	uint8_t *next;
};

/* Aborts if the table does not fit the code. */
void trial_apply(struct trial *trial, const struct abi_table *table, uintptr_t base);
void trial_undo(struct trial *trial);

void trial_emit(struct trial *trial, const void *bytes, size_t size);

/* Each processor has its own of these. */
void trial_emit_point(struct trial *trial, uint32_t index);
void trial_emit_system_call(struct trial *trial);
void trial_emit_trap(struct trial *trial);
void trial_fill(uint8_t *field, const uint8_t *origin, const void *target);
