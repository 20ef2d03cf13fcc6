#pragma once

#include <elf.h>

#define MACHINE_ELF EM_X86_64
#define MACHINE_NAME "x86-64"

/* The nop of an SDT marker. Longer ones are padding. */
#define MACHINE_MARKER_SIZE 1
/* How far from a site the search for room may change code. */
#define MACHINE_SEARCH_REACH 512

#define MACHINE_JUMP_SIZE 5
#define MACHINE_SHORT_JUMP_SIZE 2
/* A short branch goes from this far before its own end to one byte less after it. */
#define MACHINE_SHORT_REACH 128
/* Running code can be changed in one step within an aligned block of this size. */
#define MACHINE_ATOMIC_BLOCK 16

/* Where unwind information puts the caller's frame while a function has none of its own. */
#define MACHINE_DWARF_STACK_POINTER 7
#define MACHINE_EMPTY_FRAME_SIZE 8
/* A signal trampoline's unwind entry starts this early, inside whatever comes before it. */
#define MACHINE_SIGNAL_ENTRY_LEAD 1

/* The ifuncs that the C library resolves to the vDSO's functions of the same names. */
#define MACHINE_VDSO_IFUNCS "time", "gettimeofday"
#define MACHINE_VDSO_PREFIX ""

/* In the paths of the compilers' headers of vector intrinsics. */
#define MACHINE_INTRINSICS_HEADER "intrin.h"

#define ALL_FLAGS 0x8d5u

/* Whether a relocation fills a slot of the GOT, through which a function may be called. */
#define MACHINE_BINDS_FUNCTION(type)                                    \
	((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT || \
	 (type) == R_X86_64_IRELATIVE)
#define MACHINE_BINDS_VARIABLE R_X86_64_GLOB_DAT
#define MACHINE_ADDS_BIAS R_X86_64_RELATIVE
