/* See hard_sites.h. Helpers and cold parts have no symbols, as in a stripped file. */

#include "../../hard_sites.inc"

	.macro save register
	push \register
	.cfi_adjust_cfa_offset 8
	.endm

	.macro restore register
	pop \register
	.cfi_adjust_cfa_offset -8
	.endm

	/* Ends a function's hot part and starts its cold one, as GCC lays them out. */
	.macro cold name, frame=8
	end \name
	.pushsection .text.unlikely, "ax"
	.cfi_startproc
	.cfi_def_cfa_offset \frame
	.endm

	.macro end_cold
	.cfi_endproc
	.popsection
	.endm

	/* 140 bytes, more than a short jump can cross, that could be moved. */
	.macro busy_code
	.rept 35
	lea 1(%rax), %rax
	.endr
	.endm

	/* The same, that cannot. */
	.macro fixed_code
	.rept 35
	endbr64
	.endr
	.endm

	.macro wall
	.cfi_startproc
	fixed_code
	ret
	.cfi_endproc
	.endm

	.section .data.rel.ro.sites, "aw"
	.p2align 3
	.globl hard_sites
hard_sites:

	.data
.Lfive:	.quad 5
.Lsum:	.quad 0

	.text
helper call_hard_site
	mov %rdi, %rax
	jmp *%rsi
end call_hard_site

	.p2align 4
.Ltriple:
	.cfi_startproc
	lea (%rdi,%rdi,2), %rax
	ret
	.cfi_endproc

	.p2align 4
.Lreturn_address:
	.cfi_startproc
	mov (%rsp), %rax
	ret
	.cfi_endproc

/* Short functions. */

function lone_return
	ret
end lone_return

function before_traps
	ret
end before_traps
	.p2align 4, 0xcc

function three_bytes
	inc %eax
	ret
end three_bytes
packed three_more_bytes
	dec %eax
	ret
end three_more_bytes
packed after_three_bytes
	add $1000, %rax
	ret
end after_three_bytes

	.p2align 4
	wall
packed far_from_padding
	neg %eax
	ret
end far_from_padding
packed host
	busy_code
	ret
end host

	wall
packed walled_in
	inc %eax
	ret
end walled_in
packed walled_in_byte
	ret
end walled_in_byte
	wall

/* Instructions that depend on where they are. */

function rip_relative
	cmpq $5, .Lfive(%rip)
	sete %al
	add .Lfive(%rip), %rax
	ret
end rip_relative

function early_return
	test %edi, %edi
	jnz 1f
	ret
1:	add $40, %rax
	ret
end early_return

function counting_branches
	mov %edi, %ecx
	jrcxz 2f
1:	add %ecx, %eax
	loop 1b
2:	ret
end counting_branches

function calls_at_once
	save %rbx
	call .Lreturn_address
1:	lea 1b(%rip), %rcx
	sub %rcx, %rax
	restore %rbx
	ret
end calls_at_once

function calls_pointers
	save %rbx
	lea .Ltriple(%rip), %rbx
	call *%rbx
	call *.Ltriple_pointer(%rip)
	call *%rbx
	save %rbx
	call *(%rsp)
	restore %rbx
	restore %rbx
	ret
end calls_pointers
	.pushsection .data.rel.ro, "aw"
	.p2align 3
.Ltriple_pointer:
	.quad .Ltriple
	.popsection

function loops_over_call
	call .Lcount_down
	jns loops_over_call
	ret
end loops_over_call
	.p2align 4
.Lcount_down:
	.cfi_startproc
	add %rdi, %rax
	dec %rdi
	ret
	.cfi_endproc

function skips_lock
	movq $0, .Lsum(%rip)
	test $1, %dil
	jz 1f
	lock
1:	addq %rdi, .Lsum(%rip)
	mov .Lsum(%rip), %rax
	ret
end skips_lock

/* Loops, which are not calls. */

function loops_to_start
	add %edi, %eax
	dec %edi
	jns loops_to_start
	ret
end loops_to_start

function loops_from_afar
	busy_code
	dec %edi
	jns loops_from_afar
	ret
end loops_from_afar

function loops_into_start
	xor %eax, %eax
1:	add %edi, %eax
	lea 7(%rax,%rax), %rax
	dec %edi
	jns 1b
	ret
end loops_into_start

function loops_past_push
	save %rbx
1:	add %edi, %eax
	lea 7(%rax,%rax), %rax
	dec %edi
	jns 1b
	restore %rbx
	ret
end loops_past_push

function loops_from_cold_part
	dec %edi
	jns .Lcold_turn
	js 1f
1:	ret
cold loops_from_cold_part
.Lcold_turn:
	add %edi, %eax
	cmp $100, %eax
	ja 1b
	jmp loops_from_cold_part
end_cold

function marked
	endbr64
	lea 9(%rdi), %rax
	ret
end marked

function loops_to_mark
	endbr64
	add %edi, %eax
	dec %edi
	jns loops_to_mark
	ret
end loops_to_mark

function loops_past_mark
	endbr64
1:	add %edi, %eax
	lea 7(%rax,%rax), %rax
	dec %edi
	jns 1b
	ret
end loops_past_mark

/* These two call themselves once for each unit of input. */
function calls_itself_last
	save %rbx
	add %edi, %eax
	dec %edi
	js 1f
	.cfi_remember_state
	restore %rbx
	jmp calls_itself_last
	.cfi_restore_state
1:	restore %rbx
	ret
end calls_itself_last

function recurses
	dec %edi
	js 1f
	save %rdi
	call recurses
	restore %rdi
	add %edi, %eax
1:	ret
end recurses

/* Indirect jumps. */

	.macro relative_table name, targets:vararg
	.pushsection .rodata
	.p2align 2
\name:
	.irp target, \targets
	.long \target - \name
	.endr
	.popsection
	.endm

	.macro switch table
	lea \table(%rip), %rdx
	movslq (%rdx,%rdi,4), %rcx
	add %rdx, %rcx
	jmp *%rcx
	.endm

function table_into_start
	inc %eax
.Lagain:
	dec %edi
	js .Ldone
	add %edi, %eax
	and $3, %edi
	switch .Lagain_table
.Ldone:
	ret
end table_into_start
	relative_table .Lagain_table, .Ldone, .Lagain, .Lagain, .Ldone

function table_to_start
	shr %edi
	switch .Lstart_table
.Lfinished:
	ret
end table_to_start
	relative_table .Lstart_table, .Lfinished, .Lstart_label, .Lstart_label, .Lstart_label
	.set .Lstart_label, table_to_start

function table_past_push
	save %rbx
.Lpushed:
	shr %edi
	switch .Lpushed_table
.Lpopping:
	restore %rbx
	ret
end table_past_push
	relative_table .Lpushed_table, .Lpopping, .Lpushed, .Lpushed, .Lpushed

function table_into_cold_part
	and $3, %edi
	switch .Lcold_table
.Lhot_case:
	ret
cold table_into_cold_part
.Lcold_case:
	inc %eax
.Lcolder_case:
	add $20, %eax
	ret
end_cold
	relative_table .Lcold_table, .Lhot_case, .Lcold_case, .Lcolder_case, .Lhot_case

function absolute_table
	and $3, %edi
#ifdef __PIC__
	save %rbx
	lea .Lcases(%rip), %rbx
	jmp *(%rbx,%rdi,8)
#else
	save %rbx
	jmp *.Lcases(,%rdi,8)
#endif
.Lcase0: inc %eax
.Lcase1: inc %eax
.Lcase2: inc %eax
.Lcase3: add $30, %eax
	restore %rbx
	ret
end absolute_table
	pointers .Lcases, .Lcase0, .Lcase1, .Lcase2, .Lcase3

function goto_without_frame
	and $1, %edi
	lea .Llabels(%rip), %rdx
	jmp *(%rdx,%rdi,8)
.Llabel0: inc %eax
.Llabel1: add $30, %eax
	ret
end goto_without_frame
	pointers .Llabels, .Llabel0, .Llabel1

function goto_through_pointer
	lea .Lchoices(%rip), %rdx
	and $1, %edi
	shl $3, %edi
	add %rdi, %rdx
	jmp *(%rdx)
.Lchoice0: inc %eax
.Lchoice1: add $30, %eax
	ret
end goto_through_pointer
	pointers .Lchoices, .Lchoice0, .Lchoice1

function label_in_register
	save %rbx
#ifdef __PIC__
	lea 2f(%rip), %rbx
#else
	mov $2f, %ebx
#endif
	test $1, %dil
	jz 1f
	jmp *%rbx
1:	inc %eax
2:	add $30, %eax
	restore %rbx
	ret
end label_in_register

function indexes_blocks
	save %rbx
	lea 1f(%rip), %rbx
	lea (%rbx,%rdi,2), %rbx
	jmp *%rbx
1:	.rept 8
	inc %eax
	.endr
	add $1000000, %eax
	restore %rbx
	ret
end indexes_blocks
	.p2align 4
	.nops 16

/* Code that is shared. */

function joined_from_nearby
	inc %eax
.Lnear_join:
	add $30, %rax
	ret
end joined_from_nearby
function joins_nearby
	dec %eax
	jmp .Lnear_join
end joins_nearby

function joined_from_afar
	save %rbx
.Lfar_join:
	busy_code
	restore %rbx
	ret
end joined_from_afar
function joins_from_afar
	save %rbx
	jmp .Lfar_join
end joins_from_afar

function runs_on
	add $7, %edi
end runs_on
	.p2align 4
	.cfi_startproc
	lea 1(%rdi), %rax
	ret
	.cfi_endproc

/* Ways out. */

function tail_call
	inc %edi
	jmp .Ltriple
end tail_call

function conditional_tail_calls
	mov %edi, %ecx
	jrcxz .Lnearby
	cmp $4, %edi
	ja .Ltriple
	ret
end conditional_tail_calls
	.p2align 4
.Lnearby:
	.cfi_startproc
	mov $77, %eax
	ret
	.cfi_endproc

function imported_tail_call
	neg %rdi
	jmp labs@PLT
end imported_tail_call

function indirect_tail_call
	lea .Ltriple_pointer(%rip), %rdx
	jmp *(%rdx)
end indirect_tail_call

function returns_from_cold_part
	save %rbx
	cmp $4, %edi
	ja .Lcold_return
	restore %rbx
	ret
cold returns_from_cold_part, 16
.Lcold_return:
	neg %rax
	restore %rbx
	ret
end_cold

function aborts_in_cold_part
	cmp $100, %edi
	ja .Lcold_abort
	ret
cold aborts_in_cold_part
.Lcold_abort:
	save %rax
	call abort@PLT
end_cold

function crowded_returns
	cmp $1, %edi
	jb 1f
	je 2f
	cmp $3, %edi
	jb 3f
	je 1f
	inc %eax
1:	ret
2:	ret
3:	neg %eax
	ret
end crowded_returns
	wall
	.p2align 4
	.nops 16

function returns_as_jump
	lea .Ltriple(%rip), %rdx
	save %rdx
	ret
end returns_as_jump

helper only_aborts
	save %rax
	call abort@PLT
end only_aborts

/* State that the calling convention does not mention. */

function passes_flags
	cmp $4, %edi
	jmp takes_flags
end passes_flags
	.p2align 4
helper takes_flags
	mov $0, %eax
	inc %eax
	adc $0, %eax
	ret
end takes_flags

function passes_red_zone
	mov %rdi, -8(%rsp)
	jmp takes_red_zone
end passes_red_zone
	.p2align 4
helper takes_red_zone
	mov -8(%rsp), %rax
	ret
end takes_red_zone

function markers
	mov %rdi, -8(%rsp)
	mov %rdi, -128(%rsp)
	cmp $4, %edi
	nop
	nop
	nop
	adc -8(%rsp), %rax
	nop
	.byte 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0
1:	nop
	add -128(%rsp), %rax
	dec %edi
	nop
	jns 1b
	nop
	ret
end markers

/* What cannot be decoded, or has no unwind information. */

function holds_data
	movzbl 1f(%rip), %ecx
	add %ecx, %eax
	jmp 2f
1:	.byte 0xb8, 0x90
2:	add $1000, %rax
	ret
end holds_data

	.p2align 4
helper undecodable
	.byte 0x06, 0x06, 0x06, 0x06, 0x06
	ret
end undecodable

	.p2align 4
	listed without_unwind_information
	.globl without_unwind_information
	.type without_unwind_information, @function
without_unwind_information:
	inc %eax
1:	add %edi, %eax
	dec %edi
	jns 1b
	ret
	.size without_unwind_information, . - without_unwind_information

/* What the kernel and the unwinder know by address. */

	.p2align 4
helper gets_pid
	mov $39, %eax
	mov %rdi, %rdx
	.cfi_endproc /* as in glibc's clone */
	syscall
	test %eax, %eax
	js 1f
	ret
1:	mov $0x27b8, %ecx /* ends in the bytes of the first instruction */
	.byte 0x00, 0xc0
	syscall
	ret
	.size gets_pid, . - gets_pid

	.p2align 4
helper has_sequence
	lea 3f(%rip), %rax
	mov %rax, -8(%rsp)
1:	mov .Lsum(%rip), %rax
	mov %rax, .Lsum(%rip)
2:	add $1000, %rax
	ret
end has_sequence
	.pushsection __rseq_cs, "aw"
	.p2align 5
3:	.long 0, 0
	.quad 1b, 2b - 1b, 2b
	.popsection

	.p2align 4
	.type expects_fault, @function
expects_fault:
	mov (%rdi), %eax
	ret
	.p2align 4
helper knows_fault
	lea expects_fault(%rip), %rax
	ret
end knows_fault

	.p2align 4
helper has_landing_pad
	.cfi_lsda 0x1b, .Lpads
	save %rbx
.Lpad:	add $1000, %rax
	restore %rbx
	ret
end has_landing_pad
	.pushsection .gcc_except_table, "a"
.Lpads:	.byte 0xff, 0xff, 0x01, 4
	.byte 0, 1, .Lpad - has_landing_pad, 0
	.popsection

	.p2align 4
helper last_hard_site
	ret
end last_hard_site

	.section .data.rel.ro.sites, "aw"
	.globl hard_sites_end
hard_sites_end:

	.section .note.GNU-stack, "", @progbits
