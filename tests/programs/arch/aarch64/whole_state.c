/*
 * Fills every register, passes the instruction after `site`, and checks them all. It does so with
 * SVE and in streaming mode where there are those. Prints how often it passed.
 */
#include <stdint.h>
#include <sys/auxv.h>

#include "../../guest/scenario.h"

#define HAS_SME (1ul << 23)
#define MOST_BYTES 256 /* of a vector */

enum mode {
	PLAIN,
	SVE,
	STREAMING
};

struct state {
	uint64_t x[31], flags;
	uint8_t vectors[32 * MOST_BYTES], predicates[16 * MOST_BYTES / 8];
};

void pass(struct state *state, enum mode mode);

#define SIXTEEN "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define X1_TO_X30 "1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30"

__asm__(".arch_extension sve\n"
	/* x0 is the state and x1 the mode. */
	".macro vectors op\n"
	"	add x2, x0, #256; add x3, x2, #32 * 256; cbz x1, 1f\n"
	"	.irp n, 0," X1_TO_X30 ",31; \\op z\\n, [x2, #\\n, mul vl]; .endr\n"
	"	.irp n, " SIXTEEN "; \\op p\\n, [x3, #\\n, mul vl]; .endr\n"
	"	b 2f\n"
	"1:	.irp n, 0," X1_TO_X30 ",31; \\op q\\n, [x2, #\\n * 16]; .endr\n"
	"2:\n"
	".endm\n"
	".macro callee_saved op\n"
	"	.irp n, 18,19,20,21,22,23,24,25,26,27,28,29,30; \\op x\\n, [sp, #\\n * 8]; .endr\n"
	"	.irp n, 8,9,10,11,12,13,14,15; \\op d\\n, [sp, #\\n * 8]; .endr\n"
	".endm\n"
	".text\n"
	".type pass, %function\n"
	"pass:	sub sp, sp, #256; stp x0, x1, [sp]; callee_saved str\n"
	"	tbz x1, #1, 3f; .inst 0xd503437f\n" /* smstart sm */
	"3:	vectors ldr\n"
	"	ldr x1, [x0, #31 * 8]; msr nzcv, x1\n"
	"	.irp n, " X1_TO_X30 ",0; ldr x\\n, [x0, #\\n * 8]; .endr\n"
	".size pass, . - pass\n"
	".type site, %function\n"
	"site:	nop; str x0, [sp, #16]; ldr x0, [sp]\n"
	"	.irp n, " X1_TO_X30 "; str x\\n, [x0, #\\n * 8]; .endr\n"
	"	mrs x1, nzcv; str x1, [x0, #31 * 8]; ldr x1, [sp, #16]; str x1, [x0]\n"
	"	ldr x1, [sp, #8]; vectors str\n"
	"	tbz x1, #1, 4f; .inst 0xd503427f\n" /* smstop sm */
	"4:	callee_saved ldr; add sp, sp, #256; ret\n"
	".size site, . - site\n");

static void check(enum mode mode)
{
	static struct state before, after;

	for (size_t i = 0; i < sizeof(before); i++)
		((uint8_t *)&before)[i] = (uint8_t)rand();
	before.flags &= 0xf0000000;
	after = before;
	pass(&after, mode);
	CHECK(memcmp(before.x, after.x, sizeof(before.x)) == 0 && before.flags == after.flags);
	CHECK(memcmp(&before, &after, sizeof(before)) == 0);
}

int main(void)
{
	int passes = 0;

	for (enum mode mode = PLAIN; mode <= STREAMING; mode++) {
		if ((mode == SVE && !(getauxval(AT_HWCAP) & HWCAP_SVE)) ||
		    (mode == STREAMING && !(getauxval(AT_HWCAP2) & HAS_SME)))
			continue;
		for (int i = 0; i < 20; i++, passes++)
			check(mode);
	}
	printf("%d\n", passes);
	return 0;
}
