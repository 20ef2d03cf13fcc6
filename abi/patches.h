/*
 * The patch table: everything that the runtime needs to count in one module.
 *
 * The agent knows where and the runtime knows how. A *patch* moves some of the module's
 * instructions into a stub. Its *pieces* are that stub in order: moved code, with a *point*
 * wherever something is to happen. Its *edits* then change the module so that control goes
 * through the stub. A patch applies whole or not at all. A point's *bindings* say what to count.
 *
 * The table travels as one sealed file: a header, then an array for each kind of record. All
 * addresses are the module's link-time ones, so one table serves every process.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Some records of one array, or some bytes of the data. */
struct abi_range {
	uint32_t first;
	uint32_t count;
};

enum abi_fixup_kind {
	ABI_FIXUP_NONE,
	ABI_FIXUP_MODULE, /* the target is an address in the module */
	ABI_FIXUP_PIECE,  /* the target is the index, in the table, of a piece of the same patch */
};

/* Machine code with at most one PC-relative field, which the runtime fills in. */
struct abi_code {
	uint64_t target;
	uint32_t bytes; /* offset in the data */
	uint8_t size;
	uint8_t fixup;	/* enum abi_fixup_kind */
	uint8_t field;	/* offset of the field in the code */
	uint8_t origin; /* offset in the code that the processor adds the field to */
};

enum abi_piece_kind {
	ABI_PIECE_CODE,
	ABI_PIECE_POINT,
	/*
	 * Stands for a system call instruction, whose number is in place by then. The runtime makes
	 * the call itself, so that it can act before and after it.
	 */
	ABI_PIECE_SYSCALL,
};

struct abi_piece {
	uint32_t kind;	      /* enum abi_piece_kind */
	uint32_t point;	      /* index, for ABI_PIECE_POINT */
	struct abi_code code; /* for ABI_PIECE_CODE */
};

struct abi_edit {
	uint64_t address;
	uint32_t expected; /* offset in the data of the code.size bytes that must be there now */
	uint32_t reserved;
	struct abi_code code;
};

/* The stub imitates a call with a push and a jump, which a shadow stack would not allow. */
#define ABI_PATCH_UNPAIRED_CALL 0x1u

struct abi_patch {
	struct abi_range pieces;
	struct abi_range edits;
	uint32_t flags;
	uint32_t reserved;
};

/* What the program may still need at a point, beyond its registers. */
#define ABI_POINT_FLAGS_LIVE 0x1u
#define ABI_POINT_RED_ZONE_LIVE 0x2u

struct abi_point {
	uint64_t address;
	struct abi_range bindings;
	uint32_t flags;
	uint32_t reserved;
};

struct abi_binding {
	uint64_t token;	   /* the user token of the enabler that it counts for */
	uint32_t provider; /* offsets in the data of the strings that key tokens stand for */
	uint32_t name;
};

enum abi_table_array {
	ABI_TABLE_PATCHES,
	ABI_TABLE_PIECES,
	ABI_TABLE_EDITS,
	ABI_TABLE_POINTS,
	ABI_TABLE_BINDINGS,
	ABI_TABLE_DATA, /* bytes; the last is zero, so that every string ends */
	ABI_TABLE_ARRAYS,
};

struct abi_table_header {
	uint32_t len;
	uint32_t reserved;
	struct {
		uint64_t offset; /* from the start of the file; a multiple of 8 */
		uint32_t count;
		uint32_t elem_len;
	} arrays[ABI_TABLE_ARRAYS];
};

/* A table in memory. */
struct abi_table {
	const struct abi_patch *patches;
	const struct abi_piece *pieces;
	const struct abi_edit *edits;
	const struct abi_point *points;
	const struct abi_binding *bindings;
	const char *data;
	uint32_t counts[ABI_TABLE_ARRAYS];
};

/* Views the bytes of a file as a table, once every index and offset in it is seen to be in range.
 */
int abi_table_decode(const void *file, size_t size, struct abi_table *table);

size_t abi_table_encoded_size(const struct abi_table *table);
void abi_table_encode(const struct abi_table *table, void *file);
