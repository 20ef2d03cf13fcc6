/* The machine code of stubs. */
#include <string.h>
#include <sys/param.h>

#include "abi/patches.h"
#include "runtime/arch/aarch64/instructions.h"
#include "runtime/arch/shortcut.h"
#include "runtime/libc/system.h"

void aarch64_trampoline(void);
void aarch64_trampoline_keeping_flags(void);
void aarch64_shortcut(void);

_Static_assert(RSEQ_SIG == 0xd428bc00, "as in shortcut.S");

#define FRAME ((intptr_t)sizeof(struct registers))
#define SCRATCH_FRAME 16

static void emit(uint8_t **at, uint32_t instruction)
{
	memcpy(*at, &instruction, sizeof(instruction));
	*at += sizeof(instruction);
}

/* Writes nothing if the target is out of the instruction's reach. */
static bool emit_aimed(uint8_t **at, uint32_t instruction, uintptr_t target)
{
	instruction = aimed(instruction, (uintptr_t)*at, target);
	if (instruction)
		emit(at, instruction);
	return instruction;
}

/* Gives the place of a conditional branch, for land() to finish. */
static uint8_t *emit_forward(uint8_t **at, uint32_t instruction)
{
	emit(at, instruction);
	return *at - sizeof(instruction);
}

static void land(uint8_t *branch, const uint8_t *target)
{
	arch_fix(branch, (uintptr_t)branch, (uintptr_t)target);
}

/* This and the next take one instruction within 1 MB, and two in a block that is larger. */
static void emit_load(uint8_t **at, uint32_t target, uintptr_t address)
{
	if (emit_aimed(at, LDR_LITERAL | target, address))
		return;
	emit_aimed(at, ADRP | target, address);
	emit(at, with_immediate(LDR, target, target, address % AARCH64_ADRP_UNIT / 8));
}

static void emit_address(uint8_t **at, uint32_t target, uintptr_t address)
{
	if (emit_aimed(at, ADR | target, address))
		return;
	emit_aimed(at, ADRP | target, address);
	emit(at, with_immediate(ADD, target, target, address % AARCH64_ADRP_UNIT));
}

static uintptr_t emit_literal(struct stub_writer *writer, uintptr_t value)
{
	uintptr_t *literal = (uintptr_t *)round_up((uintptr_t)writer->cold, sizeof(value));

	*literal = value;
	writer->cold = (uint8_t *)(literal + 1);
	return (uintptr_t)literal;
}

/* Of less than 16 MB. */
static void emit_add(uint8_t **at, uint32_t target, intptr_t amount)
{
	uint32_t opcode = amount < 0 ? SUB : ADD;
	uintptr_t size = (uintptr_t)(amount < 0 ? -amount : amount);

	if (size >> IMMEDIATE_BITS)
		emit(at, with_immediate(opcode | SHIFTED, target, target, size >> IMMEDIATE_BITS));
	if (size & MOST_IMMEDIATE)
		emit(at, with_immediate(opcode, target, target, size));
}

/* A load or store. The offset is one that either form of it can hold. */
static void emit_access(uint8_t **at, uint32_t opcode, uint32_t value, uint32_t base,
			intptr_t offset)
{
	emit(at, offset < 0 ? unscaled(opcode, value, base, offset)
			    : with_immediate(opcode, value, base,
					     (uintptr_t)offset / access_size(opcode)));
}

/* The addresses of two literals. */
struct call {
	uintptr_t hook, trampoline;
};

static struct call prepare_call(struct stub_writer *writer, struct hook *hook,
				void (*trampoline)(void))
{
	uintptr_t first = emit_literal(writer, (uintptr_t)hook);

	return (struct call){ first, emit_literal(writer, (uintptr_t)trampoline) };
}

static struct call prepare_hook(struct stub_writer *writer, struct hook *hook, uint32_t live)
{
	return prepare_call(writer, hook,
			    live & ABI_POINT_FLAGS_LIVE ? aarch64_trampoline_keeping_flags
							: aarch64_trampoline);
}

/* Leaves the struct registers on the stack, and x0 and x1 still to be loaded from it. */
static void emit_call_in_frame(uint8_t **at, struct call call)
{
	emit(at, push_pair(X0, FRAME));
	emit(at, with_immediate(STR, X30, SP, X30));
	emit_load(at, X0, call.hook);
	if (!emit_aimed(at, BL, *(const uintptr_t *)call.trampoline)) {
		emit_load(at, X1, call.trampoline);
		emit(at, blr(X1));
	}
	emit(at, with_immediate(LDR, X30, SP, X30));
}

static void emit_call(uint8_t **at, struct call call)
{
	emit_call_in_frame(at, call);
	emit(at, pop_pair(X0, FRAME));
}

void stub_begin(struct stub_writer *writer)
{
	writer->hot = (uint8_t *)round_up((uintptr_t)writer->hot, ARCH_STUB_ALIGNMENT);
}

bool stub_jump(struct stub_writer *writer, uintptr_t target)
{
	return emit_aimed(&writer->hot, B, target);
}

uintptr_t stub_slot(struct stub_writer *writer)
{
	emit(&writer->hot, NOP);
	return (uintptr_t)writer->hot - ARCH_JUMP_SIZE;
}

void stub_call(struct stub_writer *writer, struct hook *hook, uint32_t live)
{
	emit_call(&writer->hot, prepare_hook(writer, hook, live));
}

/* Gives the offset of the rseq area from x16. Later releases of libc put it after all variables. */
static intptr_t emit_rseq_base(uint8_t **at)
{
	intptr_t end = __rseq_offset + (intptr_t)sizeof(struct rseq);

	emit(at, MRS_TPIDR | X16);
	if (__rseq_offset < 0 ? fits(__rseq_offset, 9)
			      : end <= (intptr_t)sizeof(uint32_t) << IMMEDIATE_BITS)
		return __rseq_offset;
	emit(at, MOVZ_W | bit_field(__rseq_offset, 16, 5) | X17);
	emit(at, MOVK_W_HIGH | bit_field(__rseq_offset >> 16, 16, 5) | X17);
	emit(at, add_signed_word(X16, X17));
	return 0;
}

/* Each address depends on the load before. Pairs with the release in sites_switch(). */
static void emit_load_chunk(uint8_t **at, const struct stub_count *count)
{
	emit_load(at, X17, (uintptr_t)count->row);
	emit(at, load_element(X16, X17, X16));
}

/* From the CPU's number in x16 to its chunk. */
static void emit_find_chunk(uint8_t **at, const struct stub_count *count, uintptr_t abort,
			    uint32_t live)
{
	uint32_t length = MIN(count->row_length, MOST_IMMEDIATE);
	uint8_t *no_row, *has_chunk;

	if (!(live & ABI_POINT_FLAGS_LIVE) && aimed(B_HS, (uintptr_t)*at, abort)) {
		emit(at, with_immediate(SUBS, XZR, X16, length));
		emit_aimed(at, B_HS, abort);
		emit_load_chunk(at, count);
		emit_aimed(at, CBZ | X16, abort);
		return;
	}
	/* As many instructions, with no flags and no limit of reach, but one is a taken branch. */
	emit(at, with_immediate(SUB, X17, X16, length));
	no_row = emit_forward(at, TBZ_SIGN | X17);
	emit_load_chunk(at, count);
	has_chunk = emit_forward(at, CBNZ | X16);
	land(no_row, *at);
	emit_aimed(at, B, abort);
	land(has_chunk, *at);
}

static void emit_add_to_cell(uint8_t **at, const struct stub_count *count)
{
	uint32_t offset = count->cell % (sizeof(int64_t) << IMMEDIATE_BITS);

	emit_add(at, X16, count->cell - offset);
	emit_access(at, LDR, X17, X16, offset);
	emit_add(at, X17, count->amount);
	emit_access(at, STR, X17, X16, offset);
}

/* The restartable sequence of tally_add(), in x16 and x17. */
static void emit_sequence(uint8_t **at, struct rseq_cs *sequence, const struct stub_count *count,
			  uint32_t live)
{
	intptr_t area = emit_rseq_base(at);

	emit_address(at, X17, (uintptr_t)sequence);
	emit_access(at, STR, X17, X16, area + (intptr_t)offsetof(struct rseq, rseq_cs));
	sequence->start_ip = (uintptr_t)*at;
	emit_access(at, LDR_W, X16, X16, area + (intptr_t)offsetof(struct rseq, cpu_id));
	emit_find_chunk(at, count, sequence->abort_ip, live);
	emit_add_to_cell(at, count);
	sequence->post_commit_offset = (uintptr_t)*at - sequence->start_ip;
}

static void emit_slow_count(uint8_t **at, uintptr_t is_active, struct call call, uintptr_t resume)
{
	uint8_t *is_off;

	emit_load(at, X16, is_active);
	emit_access(at, LDRB, X16, X16, 0);
	is_off = emit_forward(at, CBZ | X16);
	emit_call(at, call);
	land(is_off, *at);
	emit_aimed(at, B, resume);
}

void stub_count(struct stub_writer *writer, const struct stub_count *count, struct hook *hook,
		uint32_t live)
{
	struct call call = prepare_hook(writer, hook, live);
	uintptr_t is_active = emit_literal(writer, (uintptr_t)count->is_active);
	struct rseq_cs *sequence =
		(void *)round_up((uintptr_t)writer->cold, _Alignof(struct rseq_cs));
	uint8_t **hot = &writer->hot, **cold = &writer->cold;

	*cold = (uint8_t *)(sequence + 1);
	emit(cold, RSEQ_SIG);
	sequence->abort_ip = (uintptr_t)*cold;

	if (!(live & ABI_POINT_SCRATCH_DEAD))
		emit(hot, push_pair(X16, SCRATCH_FRAME));
	emit_sequence(hot, sequence, count, live);
	emit_slow_count(cold, is_active, call, (uintptr_t)*hot);
	/* The kernel kills a thread whose descriptor has been unmapped. */
	if (!count->permanent)
		emit_access(hot, STR, XZR, X16,
			    emit_rseq_base(hot) + (intptr_t)offsetof(struct rseq, rseq_cs));
	if (!(live & ABI_POINT_SCRATCH_DEAD))
		emit(hot, pop_pair(X16, SCRATCH_FRAME));
}

/* Nothing is on the stack during the call, since a child may go on with another. */
void stub_system_call(struct stub_writer *writer, struct hook *before, struct hook *after)
{
	uint8_t **at = &writer->hot, *is_finished;

	emit_call_in_frame(at, prepare_hook(writer, before, ABI_POINT_FLAGS_LIVE));
	emit(at, with_immediate(LDR, X0, SP, ARCH_STACK_POINTER));
	is_finished = emit_forward(at, CBZ | X0);
	emit(at, pop_pair(X0, FRAME));
	emit(at, SVC);
	emit_call_in_frame(at, prepare_hook(writer, after, ABI_POINT_FLAGS_LIVE));
	land(is_finished, *at);
	emit(at, pop_pair(X0, FRAME));
}

/* Blocks are not guarded, so it needs no landing pad. */
uintptr_t stub_prefix(struct stub_writer *writer, struct hook *hook, uintptr_t function)
{
	uintptr_t start = (uintptr_t)writer->hot;

	stub_call(writer, hook, 0);
	stub_jump(writer, function);
	return start;
}

uintptr_t stub_marker(struct stub_writer *writer, struct marker_hook *hook, const uint8_t *marker)
{
	uintptr_t start = (uintptr_t)writer->hot;

	emit_call(&writer->hot, prepare_call(writer, &hook->hook, aarch64_shortcut));
	stub_jump(writer, (uintptr_t)marker + ARCH_MARKER_SIZE);
	return start;
}
