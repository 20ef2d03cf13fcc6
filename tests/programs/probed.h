/* Keeps the compiler from optimising away what a test wants to count. */
#pragma once

#if defined(__clang__)
#define PROBED __attribute__((noinline))
#else
#define PROBED __attribute__((noipa))
#endif
#define USE(value) __asm__ volatile("" : : "g"(value) : "memory")

/* Holds a variable in a register. With less, clang for aarch64 gives it no location. */
#define KEEP(variable) __asm__ volatile("nop" : : "r"(variable))
