/*
 * The patch table: everything that the runtime needs to count in one module.
 *
 * The agent knows where and the runtime knows how. A *patch* moves some of the module's
 * instructions into a stub. Its *pieces* are that stub in order: moved code, with a *point*
 * wherever something is to happen. Its *edits* then change the module so that control goes
 * through the stub. A patch applies whole or not at all. A point's *bindings* say what to count.
 *
 * In an *extensible* table, moved code has every point that it could be asked for, if only with no
 * bindings. A later table's bindings at the same address and kind join them there.
 *
 * The table travels as one sealed file: a header, then an array for each kind of record. All
 * addresses are the module's link-time ones, so one table serves every process.
 *
 * On aarch64, one instruction moves for each edit, and one B or BL takes its place. The agent
 * writes all moved code and the way back; the runtime writes points, system calls and live doors.
 * It puts stubs within a B's reach of all the module's code, in pages without PROT_BTI: from there
 * a moved BR, or a BLR that has become one, may land on whatever the original could. `bti` and a
 * leading `paciasp` never move, so x30 may be signed at any point, an entry included.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Some records of one array, or some bytes of the data. */
struct abi_range {
	uint32_t first;
	uint32_t count;
};

#define for_each_in(item, array, range)                              \
	for (__typeof__ (&*(array))(item) = (array) + (range).first; \
	     (item) < (array) + (range).first + (range).count; (item)++)

enum abi_fixup_kind {
	ABI_FIXUP_NONE,
	ABI_FIXUP_MODULE, /* the target is an address in the module */
	ABI_FIXUP_PIECE,  /* the target is the index, in the table, of a piece of the same patch */
};

/*
 * Machine code with at most one PC-relative field, which the runtime fills in.
 *
 * On aarch64, `field` and `origin` are both the offset of an instruction whose immediate is zero,
 * and which says by its opcode what it takes: B and BL the distance, ADRP that between the 4 kB
 * pages. There are no others. The agent makes ADR and literal loads of an ADRP and the target's
 * low 12 bits, which no load address changes, and a conditional branch of one that skips a B.
 */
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
	 * the call itself, so that it can act before and after it. `code.target` is its address.
	 */
	ABI_PIECE_SYSCALL,
};

struct abi_piece {
	uint32_t kind;	      /* enum abi_piece_kind */
	uint32_t point;	      /* index, for ABI_PIECE_POINT */
	struct abi_code code; /* for ABI_PIECE_CODE */
};

/*
 * The edits of a live table carry no code. They describe one stretch of instructions, which the
 * pieces stand for in order, and the runtime overwrites only one of those: the *door*. They
 * come in the order of their kinds.
 *
 * On aarch64 they are one ABI_EDIT_DOOR, which may be any instruction, and then any ABI_EDIT_LOOP.
 * The architecture lets a store change running code only from and to B, BL, NOP, SVC and a few
 * more. Any other door needs its page replaced by an edited copy, as the kernel does for uprobes.
 */
enum abi_edit_kind {
	ABI_EDIT_CODE, /* the only kind in other tables */
	/* As the next, for a call. That moves only if it is the door, which is then a call too. */
	ABI_EDIT_CALL_DOOR,
	/* A tail that can be the door, as its target undoes what has run since the last door. */
	ABI_EDIT_LATE_DOOR,
	/*
	 * In order, one of these two for each instruction, with its first piece as the target. Only
	 * the one before leads to it, unless it is the first. The last door is the one to be moved.
	 */
	ABI_EDIT_DOOR,
	ABI_EDIT_TAIL,
	ABI_EDIT_PADDING, /* bytes nearby that nothing runs */
	/* A jump that another patch moves. Its exit point must lead straight to the target. */
	ABI_EDIT_LOOP,
};

struct abi_edit {
	uint64_t address;
	uint32_t expected; /* offset in the data of the code.size bytes that must be there now */
	uint32_t kind;	   /* enum abi_edit_kind */
	struct abi_code code;
};

/* The stub sets a return address and jumps, which a shadow stack would not allow. */
#define ABI_PATCH_UNPAIRED_CALL 0x1u
/* aarch64: the live door is to be a BL, since it replaces a call and the stub only jumps. */
#define ABI_PATCH_DOOR_CALLS 0x2u

struct abi_patch {
	struct abi_range pieces;
	struct abi_range edits;
	uint32_t flags;
	uint32_t reserved;
};

/* What the program may still need at a point, beyond its registers. */
#define ABI_POINT_FLAGS_LIVE 0x1u    /* on aarch64, NZCV */
#define ABI_POINT_RED_ZONE_LIVE 0x2u /* never on aarch64, which has none */
/* aarch64: neither the program nor a binding reads x16 or x17. All others must always be kept. */
#define ABI_POINT_SCRATCH_DEAD 0x4u

/* Points at one address fire in this order. */
enum abi_point_kind {
	ABI_POINT_ENTRY,
	ABI_POINT_MARKER,
	ABI_POINT_INSTRUCTION,
	ABI_POINT_EXIT,
};

struct abi_point {
	uint64_t address;
	struct abi_range bindings;
	uint32_t flags;
	uint32_t kind; /* enum abi_point_kind */
};

/* How the result of a program reads. */
enum abi_value_type {
	ABI_VALUE_UNSIGNED,
	ABI_VALUE_SIGNED,
	ABI_VALUE_POINTER, /* in hexadecimal */
	ABI_VALUE_STRING,
	ABI_VALUE_SYMBOL, /* an address, which prints as the function that holds it */
};

/* Bytecode in the data. A size of zero means that there is none. */
struct abi_program {
	uint32_t code;
	uint16_t size;
	uint16_t type; /* enum abi_value_type */
};

/*
 * A *span* pairs a beginning with its end: a call with its return, at the same stack pointer, or
 * one place with another on the same thread. Until it ends, it counts as unfinished.
 */
enum abi_action {
	ABI_ACTION_COUNT, /* adds the amount, or 1, times the weight; a histogram observes it */
	ABI_ACTION_TIME,  /* begins a span, whose end observes its length under the key made here */
	ABI_ACTION_BEGIN, /* begins a span, whose end does the counting; has no programs */
	ABI_ACTION_HAND_OVER, /* at a tail call that the span follows */
	ABI_ACTION_TAKE_OVER, /* at the entry of that call's target */
	ABI_ACTION_HAND_BACK, /* at a tail call to the span's own function, whose new span ends with
				 it */
	ABI_ACTION_END, /* ends the span, if there is one; after BEGIN, it then acts like COUNT */
	ABI_ACTION_WATCH_SYSCALL, /* at the entry of libc's syscall(); has no enabler */
};

/* In place of a span's number: the one span that the enabler has on each thread. */
#define ABI_THREAD_SPAN UINT32_MAX

#define ABI_MAX_LABEL_PROGRAMS 7

struct abi_binding {
	uint64_t token;	    /* the user token of the enabler that it counts for */
	uint64_t semaphore; /* the address of the marker's, or zero */
	uint32_t provider;  /* offsets in the data of the strings that key tokens stand for */
	uint32_t name;
	uint32_t span;	 /* the same in all the bindings of one span, and unique in the table */
	uint16_t action; /* enum abi_action */
	int16_t weight;	 /* 1, or -1 to take back what another point has counted */
	struct abi_program filter;
	struct abi_program amount;
	struct abi_range labels; /* a program for each label after the first */
};

#define ABI_MAX_FIELDS 15
#define ABI_FIELD_TEXT 0x8000u /* the word is a length, and the next its text's address */

/* For each register, the word that it takes of those that a provider's probe makes for filters. */
struct abi_fields {
	uint16_t count;
	uint16_t sources[ABI_MAX_FIELDS];
};

/* A binding that has no point: LTTng-UST calls it, from the tracepoint that it names. */
struct abi_tracepoint {
	uint64_t probe; /* the provider's function, which is needed only for fields */
	uint32_t binding;
	uint32_t signature; /* offset in the data */
	struct abi_fields fields;
};

/* Sorted by address, and not overlapping. */
struct abi_symbol {
	uint64_t address;
	uint32_t size;
	uint32_t name; /* offset in the data */
};

enum abi_frame_base {
	ABI_FRAME_UNKNOWN,
	ABI_FRAME_STACK_POINTER,
	ABI_FRAME_FRAME_POINTER,
};

/* How to step out of the code from `address` up to the next row's. Sorted by address. */
struct abi_frame_row {
	uint32_t address;
	int32_t size;		/* the caller's stack pointer is the base plus this */
	int32_t return_address; /* where it is kept, from the caller's stack pointer */
	int32_t frame_pointer;	/* likewise, or zero if the register still holds the caller's */
	uint32_t base;		/* enum abi_frame_base */
};

enum abi_table_array {
	ABI_TABLE_PATCHES,
	ABI_TABLE_PIECES,
	ABI_TABLE_EDITS,
	ABI_TABLE_POINTS,
	ABI_TABLE_BINDINGS,
	ABI_TABLE_LABELS,
	ABI_TABLE_TRACEPOINTS,
	ABI_TABLE_SYMBOLS, /* only if a rule prints addresses */
	ABI_TABLE_FRAMES,  /* only in the modules that user_caller looks past */
	ABI_TABLE_DATA,	   /* bytes; the last is zero, so that every string ends */
	ABI_TABLE_ARRAYS,
};

/* The table hooks each of libc's system calls that can make memory unreadable. */
#define ABI_TABLE_WATCHES_UNMAPPING 0x1u
/* The module makes such a call where no hook could go. */
#define ABI_TABLE_UNMAPS_UNSEEN 0x2u
/* It can be applied while threads run the module. Such a table is extensible too. */
#define ABI_TABLE_LIVE 0x4u
/* Later tables may add to its points. */
#define ABI_TABLE_EXTENSIBLE 0x8u

struct abi_table_header {
	uint32_t len;
	uint32_t flags;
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
	const struct abi_program *labels;
	const struct abi_tracepoint *tracepoints;
	const struct abi_symbol *symbols;
	const struct abi_frame_row *frames;
	const char *data;
	uint32_t flags;
	uint32_t counts[ABI_TABLE_ARRAYS];
};

/* Views the bytes of a file as a table, once every index and offset in it is seen to be in range.
 */
int abi_table_decode(const void *file, size_t size, struct abi_table *table);

size_t abi_table_encoded_size(const struct abi_table *table);
void abi_table_encode(const struct abi_table *table, void *file);
