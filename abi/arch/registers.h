/* The registers that bytecode can load, by their DWARF numbers. */
#pragma once

#define ABI_REGISTER_COUNT 16
#define ABI_REGISTER_FRAME_POINTER 6
#define ABI_REGISTER_STACK_POINTER 7
