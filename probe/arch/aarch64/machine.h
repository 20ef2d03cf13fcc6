#pragma once

#include <elf.h>

#define MACHINE_ELF EM_AARCH64
#define MACHINE_NAME "aarch64"

#define MACHINE_MARKER_SIZE 4
/* Only the site's own instruction changes, or the one after a landing mark. */
#define MACHINE_SEARCH_REACH 8

/* Where unwind information puts the caller's frame while a function has none of its own. */
#define MACHINE_DWARF_STACK_POINTER 31
#define MACHINE_EMPTY_FRAME_SIZE 0
#define MACHINE_SIGNAL_ENTRY_LEAD 0

/* The ifuncs that the C library resolves to the vDSO's functions, which have a prefix there. */
#define MACHINE_VDSO_IFUNCS "gettimeofday"
#define MACHINE_VDSO_PREFIX "__kernel_"

/* In the paths of the compilers' headers of vector intrinsics. */
#define MACHINE_INTRINSICS_HEADER "/include/arm_"

#define ALL_FLAGS 0xfu /* NZCV */

/* Whether a relocation fills a slot of the GOT, through which a function may be called. */
#define MACHINE_BINDS_FUNCTION(type)                                      \
	((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT || \
	 (type) == R_AARCH64_IRELATIVE)
#define MACHINE_BINDS_VARIABLE R_AARCH64_GLOB_DAT
#define MACHINE_ADDS_BIAS R_AARCH64_RELATIVE
