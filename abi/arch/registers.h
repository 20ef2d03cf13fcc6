/* The registers that bytecode can load, by their DWARF numbers, and the pointers in them. */
#pragma once

#if defined(__x86_64__)
#include "abi/arch/x86_64/registers.h"
#elif defined(__aarch64__)
#include "abi/arch/aarch64/registers.h"
#endif
