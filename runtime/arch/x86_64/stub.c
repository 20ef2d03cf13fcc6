/* The machine code of stubs. */
#include <string.h>

#include "abi/patches.h"
#include "runtime/arch/shortcut.h"
#include "runtime/arch/x86_64/jump.h"
#include "runtime/libc/system.h"

void x86_trampoline(void);
void x86_trampoline_keeping_flags(void);
void x86_shortcut(void);

_Static_assert(RSEQ_SIG == 0x53053053, "as in shortcut.S");

#define EMIT(at, ...) \
	emit_bytes(at, (const uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))

static void emit_bytes(uint8_t **at, const void *bytes, size_t size)
{
	memcpy(*at, bytes, size);
	*at += size;
}

static void emit_32(uint8_t **at, uint32_t value)
{
	emit_bytes(at, &value, sizeof(value));
}

static void emit_64(uint8_t **at, uint64_t value)
{
	emit_bytes(at, &value, sizeof(value));
}

bool arch_fix(uint8_t *field, uintptr_t origin, uintptr_t target)
{
	intptr_t distance = (intptr_t)(target - origin);

	emit_32(&field, (uint32_t)distance);
	return distance == (int32_t)distance;
}

/* The field that ends an instruction. */
static bool emit_relative(uint8_t **at, uintptr_t target)
{
	*at += sizeof(int32_t);
	return arch_fix(*at - sizeof(int32_t), (uintptr_t)*at, target);
}

static bool emit_jump(uint8_t **at, uintptr_t target)
{
	EMIT(at, 0xe9); /* jmp target */
	return emit_relative(at, target);
}

static void emit_skip_red_zone(uint8_t **at)
{
	EMIT(at, 0x48, 0x8d, 0x64, 0x24, 0x80); /* lea -128(%rsp), %rsp */
}

static void emit_unskip_red_zone(uint8_t **at)
{
	EMIT(at, 0x48, 0x8d, 0xa4, 0x24, 0x80, 0, 0, 0); /* lea 128(%rsp), %rsp */
}

/* Keeps a function's address in the cold area, for a stub that is too far away to call it. */
static uintptr_t emit_literal(struct stub_writer *writer, uintptr_t value)
{
	writer->cold = (uint8_t *)round_up((uintptr_t)writer->cold, sizeof(value));
	emit_64(&writer->cold, value);
	return (uintptr_t)writer->cold - sizeof(value);
}

static void emit_hook_call(uint8_t **at, struct hook *hook, uintptr_t trampoline, uintptr_t literal)
{
	emit_skip_red_zone(at);
	EMIT(at, 0x57);	      /* push %rdi */
	EMIT(at, 0x48, 0xbf); /* movabs $hook, %rdi */
	emit_64(at, (uintptr_t)hook);
	EMIT(at, 0xe8); /* call trampoline */
	if (!emit_relative(at, trampoline)) {
		*at -= 1 + sizeof(int32_t);
		EMIT(at, 0xff, 0x15); /* call *literal(%rip) */
		emit_relative(at, literal);
	}
	EMIT(at, 0x5f); /* pop %rdi */
	emit_unskip_red_zone(at);
}

void stub_begin(struct stub_writer *writer)
{
	writer->hot = (uint8_t *)round_up((uintptr_t)writer->hot, ARCH_STUB_ALIGNMENT);
}

bool stub_jump(struct stub_writer *writer, uintptr_t target)
{
	return emit_jump(&writer->hot, target);
}

uintptr_t stub_slot(struct stub_writer *writer)
{
	size_t room = x86_atomic_room((uintptr_t)writer->hot);

	if (room < ARCH_JUMP_SIZE) {
		while (--room)
			EMIT(&writer->hot, 0x66); /* a prefix */
		EMIT(&writer->hot, 0x90);	  /* nop */
	}
	EMIT(&writer->hot, 0x0f, 0x1f, 0x44, 0x00, 0x00); /* nopl 0(%rax, %rax) */
	return (uintptr_t)writer->hot - ARCH_JUMP_SIZE;
}

void stub_call(struct stub_writer *writer, struct hook *hook, uint32_t live)
{
	uintptr_t trampoline =
		(uintptr_t)(live & ABI_POINT_FLAGS_LIVE ? x86_trampoline_keeping_flags
							: x86_trampoline);

	emit_hook_call(&writer->hot, hook, trampoline, emit_literal(writer, trampoline));
}

/* The operand %fs:offset, of an instruction on %rax or with no register. */
static void emit_rseq_field(uint8_t **at, size_t offset)
{
	EMIT(at, 0x04, 0x25);
	emit_32(at, (uint32_t)((size_t)__rseq_offset + offset));
}

/* Frees %rax and the flags. */
static void emit_save(uint8_t **at, uint32_t live)
{
	if (live & ABI_POINT_RED_ZONE_LIVE)
		emit_skip_red_zone(at);
	EMIT(at, 0x50); /* push %rax */
	if (live & ABI_POINT_FLAGS_LIVE)
		EMIT(at, 0x9f, 0x0f, 0x90, 0xc0, 0x50); /* lahf; seto %al; push %rax */
}

static void emit_restore(uint8_t **at, uint32_t live)
{
	if (live & ABI_POINT_FLAGS_LIVE)
		EMIT(at, 0x58, 0x04, 0x7f, 0x9e); /* pop %rax; add $127, %al; sahf */
	EMIT(at, 0x58);				  /* pop %rax */
	if (live & ABI_POINT_RED_ZONE_LIVE)
		emit_unskip_red_zone(at);
}

/* The restartable sequence of tally_add(), in one register. */
static void emit_sequence(uint8_t **at, const struct stub_count *count, uintptr_t abort)
{
	EMIT(at, 0x64, 0x8b); /* mov %fs:cpu_id, %eax */
	emit_rseq_field(at, offsetof(struct rseq, cpu_id));
	EMIT(at, 0x3d); /* cmp $row_length, %eax */
	emit_32(at, count->row_length);
	EMIT(at, 0x0f, 0x83); /* jae abort */
	emit_relative(at, abort);
	EMIT(at, 0xc1, 0xe0, 0x03); /* shl $3, %eax */
	EMIT(at, 0x48, 0x03, 0x05); /* add row(%rip), %rax */
	emit_relative(at, (uintptr_t)count->row);
	EMIT(at, 0x48, 0x8b, 0x00); /* mov (%rax), %rax */
	EMIT(at, 0x48, 0x85, 0xc0); /* test %rax, %rax */
	EMIT(at, 0x0f, 0x84);	    /* jz abort */
	emit_relative(at, abort);
	EMIT(at, 0x48, 0x83, 0x80); /* addq $amount, cell(%rax) */
	emit_32(at, count->cell);
	EMIT(at, (uint8_t)count->amount);
}

void stub_count(struct stub_writer *writer, const struct stub_count *count, struct hook *hook,
		uint32_t live)
{
	uintptr_t literal = emit_literal(writer, (uintptr_t)x86_trampoline);
	struct rseq_cs *sequence =
		(void *)round_up((uintptr_t)writer->cold, _Alignof(struct rseq_cs));
	uint8_t **hot = &writer->hot, **cold = &writer->cold;

	*cold = (uint8_t *)(sequence + 1);
	emit_32(cold, RSEQ_SIG);
	sequence->abort_ip = (uintptr_t)*cold;

	emit_save(hot, live);
	EMIT(hot, 0x48, 0x8d, 0x05); /* lea sequence(%rip), %rax */
	emit_relative(hot, (uintptr_t)sequence);
	EMIT(hot, 0x64, 0x48, 0x89); /* mov %rax, %fs:rseq_cs */
	emit_rseq_field(hot, offsetof(struct rseq, rseq_cs));
	sequence->start_ip = (uintptr_t)*hot;
	emit_sequence(hot, count, sequence->abort_ip);
	sequence->post_commit_offset = (uintptr_t)*hot - sequence->start_ip;

	EMIT(cold, 0xa0); /* movabs is_active, %al */
	emit_64(cold, (uintptr_t)count->is_active);
	EMIT(cold, 0x84, 0xc0); /* test %al, %al */
	EMIT(cold, 0x0f, 0x84); /* jz past the sequence */
	emit_relative(cold, (uintptr_t)*hot);
	emit_hook_call(cold, hook, (uintptr_t)x86_trampoline, literal);
	emit_jump(cold, (uintptr_t)*hot);

	/* The kernel kills a thread whose descriptor has been unmapped. */
	if (!count->permanent) {
		EMIT(hot, 0x64, 0x48, 0xc7); /* movq $0, %fs:rseq_cs */
		emit_rseq_field(hot, offsetof(struct rseq, rseq_cs));
		emit_32(hot, 0);
	}
	emit_restore(hot, live);
}

void stub_system_call(struct stub_writer *writer, struct hook *before, struct hook *after)
{
	uint8_t *skipped;

	stub_call(writer, before, ABI_POINT_FLAGS_LIVE);
	EMIT(&writer->hot, 0xe3, 0); /* jrcxz past the rest */
	skipped = writer->hot;
	EMIT(&writer->hot, 0x0f, 0x05); /* syscall */
	stub_call(writer, after, ABI_POINT_FLAGS_LIVE);
	skipped[-1] = (uint8_t)(writer->hot - skipped);
}

uintptr_t stub_prefix(struct stub_writer *writer, struct hook *hook, uintptr_t function)
{
	uintptr_t start = (uintptr_t)writer->hot;

	EMIT(&writer->hot, 0xf3, 0x0f, 0x1e, 0xfa); /* endbr64 */
	stub_call(writer, hook, 0);
	emit_jump(&writer->hot, function);
	return start;
}

/* Compilers take every asm statement to destroy the flags, so they are dead at a marker. */
uintptr_t stub_marker(struct stub_writer *writer, struct marker_hook *hook, const uint8_t *marker)
{
	uintptr_t start = (uintptr_t)writer->hot, entry = (uintptr_t)x86_shortcut;

	emit_hook_call(&writer->hot, &hook->hook, entry, emit_literal(writer, entry));
	emit_jump(&writer->hot, (uintptr_t)marker + ARCH_MARKER_SIZE);
	return start;
}
