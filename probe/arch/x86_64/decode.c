/* Instructions through Zydis, which no other file uses. */
#include <Zydis/Zydis.h>
#include <fnmatch.h>

#include "probe/arch/instruction.h"

#define MODRM_RM_SIB 4
#define MODRM_RM_RIP 5
#define REGISTER_NUMBER_RSP 4

/* How far a value is followed back from the jump that uses it. */
#define SLICE_LENGTH 24

struct operands {
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand items[ZYDIS_MAX_OPERAND_COUNT];
};

static ZydisDecoder quick_decoder, full_decoder;

__attribute__((constructor)) static void make_decoders(void)
{
	ZydisDecoderInit(&full_decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	quick_decoder = full_decoder;
	ZydisDecoderEnableMode(&quick_decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
}

static enum flow flow_of(const ZydisDecodedInstruction *decoded)
{
	bool direct = decoded->raw.imm[0].is_relative;

	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		return direct ? FLOW_CALL : FLOW_INDIRECT_CALL;
	case ZYDIS_MNEMONIC_JMP:
		return direct ? FLOW_JUMP : FLOW_INDIRECT_JUMP;
	case ZYDIS_MNEMONIC_RET:
		return FLOW_RETURN;
	case ZYDIS_MNEMONIC_SYSCALL:
		return FLOW_SYSTEM_CALL;
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_UD2:
		return FLOW_STOP;
	default:
		return direct ? FLOW_BRANCH : FLOW_NEXT;
	}
}

/* A call is moved as a push and a jump, so its operand must not depend on the stack pointer. */
static bool is_plain_indirect_call(const ZydisDecodedInstruction *decoded)
{
	unsigned base = decoded->raw.modrm.rm;

	if (decoded->raw.modrm.mod != 3 && base == MODRM_RM_SIB)
		base = decoded->raw.sib.base;
	return decoded->raw.modrm.reg == 2 && (decoded->raw.rex.B || base != REGISTER_NUMBER_RSP);
}

static unsigned traits_of(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_NOP:
		return TRAIT_FILLER;
	case ZYDIS_MNEMONIC_INT3:
		return TRAIT_FILLER | TRAIT_FIXED;
	case ZYDIS_MNEMONIC_ENDBR64:
		return TRAIT_LANDING_MARK | TRAIT_FIXED;
	case ZYDIS_MNEMONIC_LEA:
		return TRAIT_TAKES_ADDRESS;
	case ZYDIS_MNEMONIC_CALL:
		return decoded->raw.imm[0].is_relative || is_plain_indirect_call(decoded)
			       ? 0
			       : TRAIT_FIXED;
	/* A thread that is cancelled while it waits in the kernel is unwound from here. */
	case ZYDIS_MNEMONIC_SYSCALL:
	case ZYDIS_MNEMONIC_SYSENTER:
	case ZYDIS_MNEMONIC_INT:
	case ZYDIS_MNEMONIC_INT1:
	/* These carry data, such as the signature before an rseq abort handler. */
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_XBEGIN:
		return TRAIT_FIXED;
	default:
		return 0;
	}
}

static void find_field(const ZydisDecodedInstruction *decoded, struct instruction *instruction)
{
	if (decoded->raw.imm[0].is_relative) {
		instruction->field = decoded->raw.imm[0].offset;
		instruction->distance = (int32_t)decoded->raw.imm[0].value.s;
		if (decoded->raw.imm[0].size == 8)
			instruction->traits |= TRAIT_SHORT;
	} else if ((decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM) && decoded->raw.disp.size &&
		   decoded->raw.modrm.mod == 0 && decoded->raw.modrm.rm == MODRM_RM_RIP) {
		instruction->field = decoded->raw.disp.offset;
		instruction->distance = (int32_t)decoded->raw.disp.value;
		if (decoded->address_width != 64)
			instruction->traits |= TRAIT_FIXED;
	}
}

bool instruction_decode(const uint8_t *bytes, size_t size, uint64_t address,
			struct instruction *instruction)
{
	ZydisDecodedInstruction decoded;

	if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&quick_decoder, NULL, bytes, size, &decoded)))
		return false;
	/* Intel and AMD disagree about the length of a branch with a 16-bit operand. */
	if (decoded.raw.imm[0].is_relative && decoded.raw.imm[0].size != 8 && !decoded.raw.rex.W &&
	    (decoded.attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE))
		return false;
	*instruction = (struct instruction){
		.address = address,
		.length = decoded.length,
		.flow = flow_of(&decoded) & 0xf,
		.traits = (uint8_t)traits_of(&decoded),
	};
	find_field(&decoded, instruction);
	return true;
}

static void decode_operands(const struct instruction *instruction, const uint8_t *bytes,
			    struct operands *operands)
{
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&full_decoder, bytes, instruction->length,
					       &operands->instruction, operands->items)))
		*operands = (struct operands){ 0 };
}

static ZydisRegister whole(ZydisRegister part)
{
	return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
}

static bool writes_register(const struct operands *operands, ZydisRegister wanted)
{
	for (unsigned i = 0; i < operands->instruction.operand_count; i++) {
		const ZydisDecodedOperand *operand = &operands->items[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
		    whole(operand->reg.value) == wanted)
			return true;
	}
	return false;
}

/* A count of zero leaves the flags alone, and the kernel puts them back. */
static bool may_keep_flags(const ZydisDecodedInstruction *decoded)
{
	return decoded->meta.category == ZYDIS_CATEGORY_SHIFT ||
	       decoded->meta.category == ZYDIS_CATEGORY_ROTATE ||
	       decoded->meta.category == ZYDIS_CATEGORY_STRINGOP ||
	       decoded->meta.category == ZYDIS_CATEGORY_SYSCALL ||
	       decoded->meta.category == ZYDIS_CATEGORY_INTERRUPT;
}

static bool only_sets_flags(ZydisMnemonic mnemonic)
{
	return mnemonic == ZYDIS_MNEMONIC_CMP || mnemonic == ZYDIS_MNEMONIC_TEST ||
	       mnemonic == ZYDIS_MNEMONIC_BT || mnemonic == ZYDIS_MNEMONIC_STC ||
	       mnemonic == ZYDIS_MNEMONIC_CLC || mnemonic == ZYDIS_MNEMONIC_CMC ||
	       mnemonic == ZYDIS_MNEMONIC_POPFQ || mnemonic == ZYDIS_MNEMONIC_SAHF;
}

static void add_memory_accesses(const struct operands *operands, struct effects *effects)
{
	for (unsigned i = 0; i < operands->instruction.operand_count_visible; i++) {
		const ZydisDecodedOperand *operand = &operands->items[i];
		bool writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;

		if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
			continue;
		if (operand->mem.base != ZYDIS_REGISTER_RSP) {
			effects->follows_pointer |=
				operand->actions && operand->mem.base != ZYDIS_REGISTER_RIP;
			continue;
		}
		if (operand->mem.disp.value < 0) {
			effects->reads_red_zone |=
				operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ;
			effects->writes_red_zone |= writes;
		}
	}
}

/* Scalar code uses vector registers too, but only to move, clear, mask and convert. */
static bool is_packed_arithmetic(const struct operands *operands)
{
	return operands->instruction.operand_count && operands->items[0].element_count > 1 &&
	       fnmatch("?(v)?(p|f|fn)@(add|sub|mul|div|madd|msub|min|max)!(*s[sd])",
		       ZydisMnemonicGetString(operands->instruction.mnemonic), FNM_EXTMATCH) == 0;
}

struct effects instruction_effects(const struct instruction *instruction, const uint8_t *bytes)
{
	struct operands operands;
	const ZydisDecodedInstruction *decoded = &operands.instruction;
	const ZydisAccessedFlags *flags;
	struct effects effects = { 0 };

	decode_operands(instruction, bytes, &operands);
	flags = decoded->cpu_flags;
	if (flags)
		effects.flags_read = flags->tested & ALL_FLAGS;
	if (flags && !may_keep_flags(decoded))
		effects.flags_written =
			(flags->modified | flags->set_0 | flags->set_1 | flags->undefined) &
			ALL_FLAGS;
	effects.only_sets_flags = only_sets_flags(decoded->mnemonic);
	effects.is_packed_arithmetic = is_packed_arithmetic(&operands);
	add_memory_accesses(&operands, &effects);
	effects.moves_stack = writes_register(&operands, ZYDIS_REGISTER_RSP);
	effects.releases_stack =
		effects.moves_stack && (decoded->mnemonic == ZYDIS_MNEMONIC_POP ||
					decoded->mnemonic == ZYDIS_MNEMONIC_LEAVE ||
					decoded->mnemonic == ZYDIS_MNEMONIC_ADD);
	effects.writes_system_call_number = instruction->flow == FLOW_SYSTEM_CALL ||
					    writes_register(&operands, ZYDIS_REGISTER_RAX);
	return effects;
}

static bool writes_stack_top(const struct operands *operands)
{
	/* A locked instruction there is a memory barrier that changes nothing. */
	if (operands->instruction.attributes & ZYDIS_ATTRIB_HAS_LOCK)
		return false;
	for (unsigned i = 0; i < operands->instruction.operand_count_visible; i++) {
		const ZydisDecodedOperand *operand = &operands->items[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    operand->mem.base == ZYDIS_REGISTER_RSP && !operand->mem.disp.value &&
		    (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			return true;
	}
	return operands->instruction.mnemonic == ZYDIS_MNEMONIC_PUSH;
}

bool instruction_returns_elsewhere(const struct instruction *first,
				   const struct instruction *instruction, const uint8_t *bytes)
{
	struct operands operands;

	if (instruction == first || instruction[-1].flow != FLOW_NEXT)
		return false;
	decode_operands(instruction - 1, bytes - instruction[-1].length, &operands);
	return writes_stack_top(&operands);
}

uint64_t instructions_plt_slot(const uint8_t *bytes, size_t size, uint64_t address)
{
	struct instruction jump;

	if (!instruction_decode(bytes, size, address, &jump) ||
	    ((jump.traits & TRAIT_LANDING_MARK) &&
	     !instruction_decode(bytes + jump.length, size - jump.length, instruction_end(&jump),
				 &jump)))
		return 0;
	return jump.flow == FLOW_INDIRECT_JUMP && jump.field ? instruction_target(&jump) : 0;
}

/* A walk back through straight-line code. */
struct slice {
	const struct instruction *first;
	const struct instruction *at;
	const uint8_t *bytes; /* of `at` */
	struct operands operands;
};

/* Steps back to the instruction that last wrote either register. */
static bool find_writer(struct slice *slice, ZydisRegister one, ZydisRegister other)
{
	for (unsigned steps = 0; steps < SLICE_LENGTH && slice->at > slice->first; steps++) {
		slice->at--;
		slice->bytes -= slice->at->length;
		if (!instruction_goes_on(slice->at) || instruction_calls(slice->at))
			return false;
		decode_operands(slice->at, slice->bytes, &slice->operands);
		if (writes_register(&slice->operands, one) ||
		    writes_register(&slice->operands, other))
			return true;
	}
	return false;
}

static struct jump_source from_origin(enum jump_origin origin)
{
	return (struct jump_source){ .origin = origin };
}

static struct jump_source source_of_load(const ZydisDecodedOperandMem *memory)
{
	/* Anything may have been put on the stack. */
	if (memory->base == ZYDIS_REGISTER_RSP)
		return from_origin(JUMP_UNKNOWN);
	if (memory->scale == sizeof(uint64_t) && memory->base == ZYDIS_REGISTER_NONE)
		return (struct jump_source){ .origin = JUMP_POINTER_ARRAY,
					     .base = (uint64_t)memory->disp.value };
	if (memory->scale == sizeof(uint64_t) && !memory->disp.value)
		return (struct jump_source){ .origin = JUMP_INDEXED_POINTER, .base = memory->base };
	return from_origin(JUMP_POINTER);
}

/* One of the two must have been loaded from the table that the other points to. */
static struct jump_source source_of_sum(struct slice *slice, ZydisRegister one, ZydisRegister other)
{
	const ZydisDecodedOperand *to = &slice->operands.items[0],
				  *from = &slice->operands.items[1];

	if (find_writer(slice, one, other) &&
	    slice->operands.instruction.mnemonic == ZYDIS_MNEMONIC_MOVSXD &&
	    from->type == ZYDIS_OPERAND_TYPE_MEMORY && from->mem.scale == sizeof(int32_t) &&
	    !from->mem.disp.value && from->mem.base == (to->reg.value == one ? other : one))
		return from_origin(JUMP_RELATIVE_TABLE);
	return from_origin(JUMP_COMPUTED);
}

/* What the slice's current instruction puts in the register. */
static struct jump_source source_of_result(struct slice *slice, ZydisRegister result)
{
	const ZydisDecodedOperand *from = &slice->operands.items[1];

	switch (slice->operands.instruction.mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
		return from->type == ZYDIS_OPERAND_TYPE_MEMORY ? source_of_load(&from->mem)
							       : from_origin(JUMP_POINTER);
	case ZYDIS_MNEMONIC_ADD:
		if (from->type == ZYDIS_OPERAND_TYPE_REGISTER)
			return source_of_sum(slice, result, from->reg.value);
		return (struct jump_source){ .origin = JUMP_COMPUTED,
					     .base = from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE
							     ? from->imm.value.u
							     : 0 };
	case ZYDIS_MNEMONIC_LEA:
		if (from->mem.base == ZYDIS_REGISTER_RIP)
			return from_origin(JUMP_POINTER);
		if (from->mem.disp.value)
			return (struct jump_source){ .origin = JUMP_COMPUTED,
						     .base = (uint64_t)from->mem.disp.value };
		return source_of_sum(slice, from->mem.base, from->mem.index);
	case ZYDIS_MNEMONIC_SUB:
		return from_origin(JUMP_COMPUTED);
	default:
		return from_origin(JUMP_UNKNOWN);
	}
}

uint64_t instruction_slot(const struct instruction *first, size_t count,
			  const struct instruction *instruction, const uint8_t *bytes)
{
	(void)first, (void)count, (void)bytes;
	return instruction->field ? instruction_target(instruction) : 0;
}

struct jump_source instruction_jump_source(const struct instruction *first,
					   const struct instruction *jump, const uint8_t *bytes)
{
	struct slice slice = { .first = first, .at = jump, .bytes = bytes };
	const ZydisDecodedOperand *to = &slice.operands.items[0], *from = &slice.operands.items[1];

	decode_operands(jump, bytes, &slice.operands);
	if (to->type == ZYDIS_OPERAND_TYPE_MEMORY)
		return source_of_load(&to->mem);
	for (ZydisRegister wanted = to->reg.value; find_writer(&slice, wanted, wanted);
	     wanted = whole(from->reg.value))
		if (slice.operands.instruction.mnemonic != ZYDIS_MNEMONIC_MOV ||
		    from->type != ZYDIS_OPERAND_TYPE_REGISTER)
			return source_of_result(&slice, wanted);
	return from_origin(JUMP_UNKNOWN);
}

uint64_t instructions_constant_in(const struct instruction *first, size_t count,
				  const uint8_t *bytes, uint64_t register_number)
{
	struct operands operands;
	uint64_t constant = 0;

	for (const struct instruction *at = first; at < first + count; bytes += at++->length) {
		decode_operands(at, bytes, &operands);
		if (!writes_register(&operands, (ZydisRegister)register_number))
			continue;
		if (!(at->traits & TRAIT_TAKES_ADDRESS) || !at->field ||
		    (constant && constant != instruction_target(at)))
			return 0;
		constant = instruction_target(at);
	}
	return constant;
}
