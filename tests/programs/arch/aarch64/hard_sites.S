/* See hard_sites.h. Helpers and cold parts have no symbols, as in a stripped file. */

#include "../../hard_sites.inc"

	.macro enter
	stp x29, x30, [sp, #-16]!
	.cfi_adjust_cfa_offset 16
	.endm

	.macro leave
	ldp x29, x30, [sp], #16
	.cfi_adjust_cfa_offset -16
	.endm

	.macro address register, label
	adrp \register, \label
	add \register, \register, :lo12:\label
	.endm

	.macro label name
	.globl \name
\name:
	.endm

	.macro nameless name
\name:
	.cfi_startproc
	.endm

	/* Ends a function's hot part and starts its cold one. */
	.macro cold name, frame=0
	end \name
	.pushsection .text.cold_parts, "ax"
	.cfi_startproc
	.cfi_def_cfa_offset \frame
	.endm

	.macro end_cold
	.cfi_endproc
	.popsection
	.endm

	/* As GCC writes it, with signed entries. The table follows the function. */
	.macro switch table, index
	address x2, \table
	ldrb w2, [x2, \index, uxtw]
	adr x3, \table\()_base
	add x2, x3, w2, sxtb #2
	br x2
\table\()_base:
	.endm

	.macro cases table, entry, targets:vararg
	.pushsection .rodata
	.p2align 2
\table:
	.irp target, \targets
	\entry (\target - \table\()_base) / 4
	.endr
	.popsection
	.endm

	.section .data.rel.ro.sites, "aw"
	.p2align 3
label hard_sites

	.data
	.p2align 3
.Lfive:	.quad 5
.Lsum:	.quad 0

/*
 * The linker keeps these sections in order. A breakpoint is put on every word from stepped_start
 * to stepped_end, so no data and no exclusive access may be there.
 */
	.section .text.literals, "ax"
	.p2align 4
.Lliteral:
	.quad 0x1234567887654321, 7

	.section .text.cold_parts, "ax"
	.p2align 2
label stepped_start

	.section .text.functions, "ax"
helper call_hard_site
	mov x9, x1 /* a breakpoint would miss an instruction that ran twice in a row */
	br x9
end call_hard_site

nameless .Ltriple
	add x0, x0, x0, lsl #1
	ret
	.cfi_endproc

nameless .Lreturn_address
	mov x0, x30
	ret
	.cfi_endproc

function lone_return
	ret
end lone_return

/* Instructions that depend on where they are. */

function addresses
	adrp x1, .Lfive
	ldr x1, [x1, :lo12:.Lfive]
	adr x2, .Lliteral + 3
	ldrb w2, [x2]
	adr xzr, .Lliteral
	madd x0, x0, x1, x2
	ret
end addresses

function literals
	ldr x1, .Lliteral
	ldr w2, .Lliteral
	ldrsw x3, .Lliteral
	ldr xzr, .Lliteral
	prfm pldl1keep, .Lliteral
	mov x16, x0
	ldr s0, .Lliteral + 4
	ldr d1, .Lliteral + 4
	ldr q2, .Lliteral
	add v0.2d, v0.2d, v1.2d
	add v0.2d, v0.2d, v2.2d
	addp d0, v0.2d
	fmov x0, d0
	madd x0, x1, x2, x0
	madd x0, x3, x16, x0
	ret
end literals

function branches
	cbz x0, 1f
	tbnz x0, #1, 2f
	tbz x0, #40, 3f
1:	add x0, x0, #100
2:	cmp x0, #5
	b.hi 4f
	b.al 3f
	neg x0, x0
3:	cbnz w0, 4f
	mov x0, #9
4:	ret
end branches

function calls_at_once
	enter
	bl .Lreturn_address
1:	adr x1, 1b
	sub x0, x0, x1
	leave
	ret
end calls_at_once

function calls_pointers
	enter
	adr x9, .Ltriple
	blr x9
	mov x10, x0
	adr x16, .Lreturn_address
	blr x16
1:	adr x1, 1b
	sub x0, x0, x1
	add x0, x0, x10
	leave
	ret
end calls_pointers

function borrows_link_register
	enter
	add x30, x0, #1
	mov x0, x30
	bl .Ltriple
	leave
	ret
end borrows_link_register

/* Loops, which are not calls. */

function loops_to_start
	add x0, x0, #0x100
	tbz x0, #10, loops_to_start
	ret
end loops_to_start

function loops_in_three_ways
	add x0, x0, #0x100
	tbz x0, #9, loops_in_three_ways
	and x1, x0, #0x100
	cbz x1, loops_in_three_ways
	cmp x0, #0x700
	b.hs 1f
	b loops_in_three_ways
1:	ret
end loops_in_three_ways

function loops_from_cold_part
	tbz x0, #10, .Lcold_turn
1:	ret
cold loops_from_cold_part
.Lcold_turn:
	add x0, x0, #0x100
	tbnz x0, #20, 1b
	b loops_from_cold_part
end_cold

function loops_to_mark
	bti c
	add x0, x0, #0x100
	tbz x0, #10, loops_to_mark
	ret
end loops_to_mark

function loops_past_mark
	bti c
1:	add x0, x0, #0x100
	tbz x0, #10, 1b
	ret
end loops_past_mark

/* These two call themselves once for each unit of input. */
function calls_itself_last
	paciasp
	.cfi_negate_ra_state
	enter
	subs x0, x0, #1
	leave
	autiasp
	.cfi_negate_ra_state
	b.mi 1f
	paciasp
	.cfi_negate_ra_state
	enter
	leave
	autiasp
	.cfi_negate_ra_state
	b calls_itself_last
1:	ret
end calls_itself_last

function recurses
	subs x0, x0, #1
	b.mi 1f
	enter
	bl recurses
	add x0, x0, #3
	leave
1:	ret
end recurses

/* Indirect jumps. */

function table_without_frame
	cmp w0, #2
	b.ls 1f
.Ldefault:
	ret
.Lbefore:
	add x0, x0, #7
	ret
1:	switch .Lbytes, w0
	add x0, x0, #9
.Lafter:
	b .Ltriple
end table_without_frame
	/* The last is not of this table, which only the comparison shows. */
	.set .Lnot_a_case, table_without_frame
	cases .Lbytes, .byte, .Lbefore, .Lbytes_base, .Lafter, .Lnot_a_case

/* As LLVM writes it. */
function table_of_halves
	and x1, x0, #1
	address x2, .Lhalves
	adr x3, .Lhalves_base
	ldrh w4, [x2, x1, lsl #1]
	add x3, x3, x4, lsl #2
	br x3
.Lhalves_base:
	ret
.Lodd:	neg x0, x0
	ret
end table_of_halves
	cases .Lhalves, .hword, .Lhalves_base, .Lodd

function table_to_start
	lsr w0, w0, #1
	cmp w0, #3
	b.hi .Lstart_base
	switch .Lstart, w0
	ret
end table_to_start
	.set .Lstart_label, table_to_start
	cases .Lstart, .byte, .Lstart_base, .Lstart_label, .Lstart_label, .Lstart_label

function absolute_table
	enter
	and x1, x0, #1
	address x2, .Lcases
	ldr x2, [x2, x1, lsl #3]
	br x2
.Lcase0: add x0, x0, #1
.Lcase1: add x0, x0, #30
	leave
	ret
end absolute_table
	pointers .Lcases, .Lcase0, .Lcase1

function goto_through_pointer
	address x2, .Lchoices
	and x1, x0, #1
	add x2, x2, x1, lsl #3
	ldr x2, [x2]
	br x2
.Lchoice0: add x0, x0, #1
.Lchoice1: add x0, x0, #30
	ret
end goto_through_pointer
	pointers .Lchoices, .Lchoice0, .Lchoice1

function indexes_blocks
	adr x1, 1f
	add x1, x1, x0, lsl #2
	br x1
1:	.rept 8
	add x0, x0, #3
	.endr
	ret
end indexes_blocks

/* Code that is shared. */

function joined_from_afar
	enter
.Ljoin:	add x0, x0, #30
	leave
	ret
end joined_from_afar
function joins_from_afar
	enter
	b .Ljoin
end joins_from_afar

function runs_on
	add x0, x0, #7
end runs_on
nameless .Lrun_into
	ret
	.cfi_endproc

/* Ways out. */

function tail_call
	b .Ltriple
end tail_call

function conditional_tail_calls
	cbz x0, .Ltriple
	tbnz x0, #0, .Ltriple
	cmp x0, #4
	b.hi .Ltriple
	ret
end conditional_tail_calls

function imported_tail_call
	neg x0, x0
	b labs
end imported_tail_call

function indirect_tail_call
	address x1, .Ltriple_pointer
.Lno_label:
	ldr x1, [x1]
	mov x16, x1
	br x16
end indirect_tail_call
	.pushsection .text.literals, "ax"
	adr x0, .Lno_label /* what a number in a table may happen to look like */
	.popsection
	pointers .Ltriple_pointer, .Ltriple

/* As LLVM 14 describes it: the frame seems to be there at every tail call. */
function keeps_describing_its_frame
	adr x9, .Ltriple
	tbz x0, #0, 1f
	tbz x0, #1, 2f
	enter
	bl .Ltriple
	ldp x29, x30, [sp], #16
	br x9
1:	br x9
2:	b .Lnext_function
end keeps_describing_its_frame
nameless .Lnext_function
	ret
	.cfi_endproc

/* LLVM may take the frame down as it stores an argument. */
function releases_with_a_store
	adr x9, .Ltriple
	sub sp, sp, #32
	.cfi_adjust_cfa_offset 32
	ldr x1, [sp, #32]
	str x1, [sp, #32]!
	br x9
end releases_with_a_store

function has_outlined_epilogue
	enter
	b .Lepilogue
end has_outlined_epilogue
nameless .Lunrelated
	ret
	.cfi_endproc
nameless .Lepilogue
	ldp x29, x30, [sp], #16
	ret
	.cfi_endproc

function goes_on_after_abort
	tbnz x0, #20, 1f
	ret
1:	enter
	bl abort
	str x19, [sp]
end goes_on_after_abort

function returns_from_cold_part
	enter
	cmp x0, #4
	b.hi .Lcold_return
	leave
	ret
cold returns_from_cold_part, 16
.Lcold_return:
	neg x0, x0
	leave
	ret
end_cold

function aborts_in_cold_part
	cmp x0, #100
	b.hi .Lcold_abort
	ret
cold aborts_in_cold_part
.Lcold_abort:
	enter
	bl abort
end_cold

function returns_as_jump
	adr x9, .Ltriple
	ret x9
end returns_as_jump

helper only_aborts
	enter
	bl abort
end only_aborts

/* As a linker leaves it, against erratum 843419. */
function has_veneer
	adrp x1, .Lfive
	b .Lveneer
.Lpast_veneer:
	add x0, x0, x1
	ret
end has_veneer
nameless .Lin_between
	ret
	.cfi_endproc
	.type veneer, @function
veneer:
.Lveneer:
	ldr x1, [x1, :lo12:.Lfive]
	b .Lpast_veneer
	.size veneer, . - veneer

/* State that the calling convention does not mention. They are hidden, as such helpers are. */

function passes_flags
	cmp x0, #4
	b takes_flags
end passes_flags
	.hidden takes_flags, takes_scratch
helper takes_flags
	cset x0, hi
	ret
end takes_flags

function passes_scratch
	enter
	add x16, x0, #1
	add x17, x0, #2
	bl takes_scratch
	madd x0, x16, x17, x0
	leave
	ret
end passes_scratch
helper takes_scratch
	cmp x16, #3
	cinc x0, x17, hi
	ret
end takes_scratch

function markers
	mov x16, x0
	add x17, x0, #1
	cmp x0, #4
	nop
	nop
	nop
	adc x0, x16, x17
	nop
1:	nop
	subs x16, x16, #1
	nop
	b.pl 1b
	nop
	ret
end markers

	listed without_unwind_information
	.type without_unwind_information, @function
label without_unwind_information
	add x0, x0, #0x100
	tbz x0, #10, without_unwind_information
	ret
	.size without_unwind_information, . - without_unwind_information
label stepped_end

/* Data among the code. The words look like returns. */

function holds_data
	adr x1, 1f
	ldr w1, [x1]
	add x0, x0, x1
	b 2f
1:	ret
2:	ret
end holds_data

function holds_literal
	ldr w1, 1f
	add x0, x0, x1
	ret
1:	ret
end holds_literal

function loops_past_data
	ldr w1, 1f
	b 2f
1:	ret
2:	add x0, x0, #0x100
	tbz x0, #10, loops_past_data
	ret
end loops_past_data

/* Only the symbol $d shows this. */
helper hides_data
	ret
	.word 0xd65f03c0
end hides_data

helper undecodable
	.inst 0x02000000
	ret
end undecodable

/* Exclusive accesses, which fail for ever with a point among them. */

function swaps_exclusively
	adrp x1, .Lsum
1:	ldxr x2, [x1]
	cmp x0, #4
	b.lo 2f
	clrex
	ret
2:	stxr w3, x2, [x1]
	cbnz w3, 1b
	ret
end swaps_exclusively

function starts_exclusive
	ldxr x1, [sp]
	stxr w2, x1, [sp]
	cbnz w2, starts_exclusive
	ret
end starts_exclusive

/* These are never run. */

helper has_prefix
	.inst 0x0420bc20 /* movprfx z0, z1 */
	.inst 0x04c00040 /* add z0.d, p0/m, z0.d, z2.d */
	ret
end has_prefix

helper calls_link_register
	blr x30
end calls_link_register

helper starts_with_call
	bl abort
end starts_with_call

helper signs_again
	paciasp
	subs x0, x0, #1
	autiasp
	b.pl signs_again
	ret
end signs_again

/* What the kernel and the unwinder know by address. */

helper gets_pid
	mov x8, #172
	mov x1, x0
	svc #0
	tbnz x0, #63, 1f
	ret
1:	mov x8, #172
	mov x8, x1
	svc #0
	ret
end gets_pid

helper has_sequence
	address x1, 3f
	str x1, [x0]
1:	ldr x2, [x3]
	str x2, [x3]
2:	ret
end has_sequence
	.pushsection __rseq_cs, "aw"
	.p2align 5
3:	.long 0, 0
	.quad 1b, 2b - 1b, 2b
	.popsection

	.type expects_fault, @function
expects_fault:
	ldr w0, [x0]
	ret
helper knows_fault
	address x0, expects_fault
	ret
end knows_fault

/* Landing marks and signed return addresses, in pages that a test can guard. */

	.section .text.guarded, "ax"
	.p2align 16
label guarded_start
helper marked
	bti c
	add x0, x0, #9
	ret
end marked

nameless .Lsigned
	paciasp
	.cfi_negate_ra_state
	autiasp
	.cfi_negate_ra_state
	ret
	.cfi_endproc

packed signed_with_key_b
	.cfi_b_key_frame
	pacibsp
	.cfi_negate_ra_state
	enter
	adr x9, marked
	blr x9
	leave
	autibsp
	.cfi_negate_ra_state
	ret
end signed_with_key_b

packed marked_and_signed
	bti c
	paciasp
	.cfi_negate_ra_state
	enter
	adr x16, .Lsigned
	blr x16
	leave
	autiasp
	.cfi_negate_ra_state
	adr x16, marked
	br x16
end marked_and_signed

packed marked_cases
	bti c
	and w1, w0, #1
	switch .Lmarked, w1
	bti j
	add x0, x0, #5
	b 1f
.Lsecond:
	bti j
1:	ret
end marked_cases
	cases .Lmarked, .byte, .Lmarked_base, .Lsecond
label guarded_end
	.p2align 16

helper last_hard_site
	ret
end last_hard_site

	.section .data.rel.ro.sites, "aw"
label hard_sites_end

	.section .note.GNU-stack, "", @progbits
