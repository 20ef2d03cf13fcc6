/*
 * A library with guarded pages, which needs -nostartfiles where the C library's are not marked.
 */
#include <sys/auxv.h>
#include <sys/ifunc.h>
#include <tally/event.h>

#include "../../guest/scenario.h"
#include "guarded.h"

#ifndef VARIABLE_BYTES
#define VARIABLE_BYTES 1
#endif

static volatile char variables[VARIABLE_BYTES];

static COUNTED long leaf(long number)
{
	TALLY_EVENT(guarded, leaf, number);
	return number + variables[0];
}

static COUNTED long chosen(long number)
{
	return number;
}

__attribute__((used)) static long (*resolve(uint64_t hwcap, const __ifunc_arg_t *more))(long)
{
	return (hwcap & _IFUNC_ARG_HWCAP) && more->_size >= sizeof(*more) &&
			       (more->_hwcap | _IFUNC_ARG_HWCAP) == hwcap
		       ? chosen
		       : leaf;
}

long picked(long number) __attribute__((ifunc("resolve")));

static long (*volatile pointer)(long) = leaf;

static COUNTED long jumps_on(long number)
{
	return pointer(number);
}

long signs(long number)
{
	return pointer(number) + jumps_on(number) + picked(number);
}

__asm__(".text\n"
	".globl no_landing_pad\n"
	".type no_landing_pad, %function\n"
	"no_landing_pad: ret\n"
	".size no_landing_pad, 4\n");
