/* Keeps the compiler from optimising away what a test wants to count. */
#pragma once

#if defined(__clang__)
#define PROBED __attribute__((noinline))
#else
#define PROBED __attribute__((noipa))
#endif
#define USE(value) __asm__ volatile("" : : "g"(value) : "memory")
