/* SPDX-License-Identifier: MIT */
/*
 * Part of <tally/event.h>: a marker's instructions. Tracers take the first nop. The second can
 * become a jump while threads run through it. On other processors a marker is nothing at all.
 */
#pragma once

#if defined(__linux__) && defined(__LP64__)
#if defined(__x86_64__)
#define TALLY_EVENT_NOPS_ ".byte 0x90, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0\n"
#elif defined(__AARCH64EL__)
#define TALLY_EVENT_NOPS_ "nop\nnop\n"
#endif
#endif
