/* The processor whose code this build can analyse. */
#pragma once

#include <elf.h>

#define MACHINE_ELF EM_X86_64
#define MACHINE_NAME "x86-64"
