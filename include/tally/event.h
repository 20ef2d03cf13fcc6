/* SPDX-License-Identifier: MIT */
/*
 * TALLY_EVENT(provider, name, arguments...) marks a place to count. It needs no library, and is a
 * nop until something counts it. Up to eight arguments may be integers or pointers; each is
 * evaluated once, whether or not anything is counting.
 *
 *     TALLY_EVENT(shop, checkout, item_count, country_name);
 *
 * It is a standard SDT marker, which perf, bpftrace and gdb see too. A second note, in a loaded
 * section, lets Tally's runtime find it without the file.
 */
#ifndef TALLY_EVENT_H
#define TALLY_EVENT_H

/* The loaded note holds the site's offset from that field, then an SDT note's three strings. */
#define TALLY_EVENT_NOTE_OWNER "tally"
#define TALLY_EVENT_NOTE_TYPE 1

#include "arch/marker.h"

#ifdef TALLY_EVENT_NOPS_

/* clang-format off */
#define TALLY_EVENT_ASM_(provider, name, arguments) \
	"990:" TALLY_EVENT_NOPS_ \
	".pushsection .note.stapsdt,\"?\",\"note\"\n" \
	".balign 4\n" \
	".4byte 8, 992f-991f, 3\n" \
	".asciz \"stapsdt\"\n" \
	"991: .8byte 990b, _.stapsdt.base, 0\n" \
	".asciz \"" provider "\", \"" name "\", \"" arguments "\"\n" \
	"992: .balign 4\n" \
	".popsection\n" \
	".pushsection .note.tally,\"a?\",\"note\"\n" \
	".balign 4\n" \
	".4byte 6, 994f-993f, " TALLY_EVENT_TEXT_(TALLY_EVENT_NOTE_TYPE) "\n" \
	".asciz \"" TALLY_EVENT_NOTE_OWNER "\"\n" \
	".balign 4\n" \
	"993: .4byte 990b-.\n" \
	".asciz \"" provider "\", \"" name "\", \"" arguments "\"\n" \
	"994: .balign 4\n" \
	".popsection\n" \
	".ifndef _.stapsdt.base\n" \
	".pushsection .stapsdt.base,\"aG\",\"progbits\",.stapsdt.base,comdat\n" \
	".weak _.stapsdt.base\n" \
	".hidden _.stapsdt.base\n" \
	"_.stapsdt.base: .space 1\n" \
	".size _.stapsdt.base, 1\n" \
	".popsection\n" \
	".endif\n"
/* clang-format on */

#else
#define TALLY_EVENT_ASM_(provider, name, arguments) ""
#endif

/* A value decays and is promoted as in a call. Its size is negative if it is signed. */
#ifdef __cplusplus
extern "C++" {
template <typename T> struct tally_event_size_ {
	enum {
		value = (T(-1) < T(1) ? -1 : 1) * int(sizeof(T))
	};
};
template <typename T> struct tally_event_size_<T *> {
	enum {
		value = sizeof(T *)
	};
};
}
#define TALLY_EVENT_VALUE_(x) (+(x))
#define TALLY_EVENT_SIZE_(x) (+tally_event_size_<decltype(+(x))>::value)
#else
#define TALLY_EVENT_VALUE_(x) (1 ? (x) : 0)
/* clang-format off */
#define TALLY_EVENT_SIZE_(x) \
	_Generic(TALLY_EVENT_VALUE_(x), int: -4, unsigned int: 4, long: -8, long long: -8, default: 8)
/* clang-format on */
#endif

#define TALLY_EVENT_TEXT_(x) TALLY_EVENT_QUOTE_(x)
#define TALLY_EVENT_QUOTE_(x) #x
#define TALLY_EVENT_FORMAT_(n) "%c[size" #n "]@%[value" #n "]"
/* Never in memory, so that no operand names a symbol that only the file could resolve. */
#define TALLY_EVENT_OPERAND_(n, x) \
	[size##n] "n"(TALLY_EVENT_SIZE_(x)), [value##n] "nr"(TALLY_EVENT_VALUE_(x))

#define TALLY_EVENT_FORMATS_1_ TALLY_EVENT_FORMAT_(1)
#define TALLY_EVENT_FORMATS_2_ TALLY_EVENT_FORMATS_1_ " " TALLY_EVENT_FORMAT_(2)
#define TALLY_EVENT_FORMATS_3_ TALLY_EVENT_FORMATS_2_ " " TALLY_EVENT_FORMAT_(3)
#define TALLY_EVENT_FORMATS_4_ TALLY_EVENT_FORMATS_3_ " " TALLY_EVENT_FORMAT_(4)
#define TALLY_EVENT_FORMATS_5_ TALLY_EVENT_FORMATS_4_ " " TALLY_EVENT_FORMAT_(5)
#define TALLY_EVENT_FORMATS_6_ TALLY_EVENT_FORMATS_5_ " " TALLY_EVENT_FORMAT_(6)
#define TALLY_EVENT_FORMATS_7_ TALLY_EVENT_FORMATS_6_ " " TALLY_EVENT_FORMAT_(7)
#define TALLY_EVENT_FORMATS_8_ TALLY_EVENT_FORMATS_7_ " " TALLY_EVENT_FORMAT_(8)

#define TALLY_EVENT_OPERANDS_1_(a) TALLY_EVENT_OPERAND_(1, a)
#define TALLY_EVENT_OPERANDS_2_(a, b) TALLY_EVENT_OPERANDS_1_(a), TALLY_EVENT_OPERAND_(2, b)
#define TALLY_EVENT_OPERANDS_3_(a, b, c) TALLY_EVENT_OPERANDS_2_(a, b), TALLY_EVENT_OPERAND_(3, c)
#define TALLY_EVENT_OPERANDS_4_(a, b, c, d) \
	TALLY_EVENT_OPERANDS_3_(a, b, c), TALLY_EVENT_OPERAND_(4, d)
#define TALLY_EVENT_OPERANDS_5_(a, b, c, d, e) \
	TALLY_EVENT_OPERANDS_4_(a, b, c, d), TALLY_EVENT_OPERAND_(5, e)
#define TALLY_EVENT_OPERANDS_6_(a, b, c, d, e, f) \
	TALLY_EVENT_OPERANDS_5_(a, b, c, d, e), TALLY_EVENT_OPERAND_(6, f)
#define TALLY_EVENT_OPERANDS_7_(a, b, c, d, e, f, g) \
	TALLY_EVENT_OPERANDS_6_(a, b, c, d, e, f), TALLY_EVENT_OPERAND_(7, g)
#define TALLY_EVENT_OPERANDS_8_(a, b, c, d, e, f, g, h) \
	TALLY_EVENT_OPERANDS_7_(a, b, c, d, e, f, g), TALLY_EVENT_OPERAND_(8, h)

/* The runtime's stubs do not keep the condition flags. */
#define TALLY_EVENT_BARE_(count, provider, name) \
	__asm__ __volatile__(TALLY_EVENT_ASM_(#provider, #name, "") : : : "cc")
/* The clobber makes sure that what a pointer leads to has been stored by then. */
#define TALLY_EVENT_WITH_(count, provider, name, ...)                                           \
	__asm__ __volatile__(TALLY_EVENT_ASM_(#provider, #name, TALLY_EVENT_FORMATS_##count##_) \
			     :                                                                  \
			     : TALLY_EVENT_OPERANDS_##count##_(__VA_ARGS__)                     \
			     : "memory", "cc")
#define TALLY_EVENT_PICK_(provider, name, a, b, c, d, e, f, g, h, picked, ...) picked
#define TALLY_EVENT_APPLY_(form, count, ...) form(count, __VA_ARGS__)

#define TALLY_EVENT(...)                                                                   \
	TALLY_EVENT_APPLY_(                                                                \
		TALLY_EVENT_PICK_(__VA_ARGS__, TALLY_EVENT_WITH_, TALLY_EVENT_WITH_,       \
				  TALLY_EVENT_WITH_, TALLY_EVENT_WITH_, TALLY_EVENT_WITH_, \
				  TALLY_EVENT_WITH_, TALLY_EVENT_WITH_, TALLY_EVENT_WITH_, \
				  TALLY_EVENT_BARE_, _),                                   \
		TALLY_EVENT_PICK_(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0, _), __VA_ARGS__)

#endif
