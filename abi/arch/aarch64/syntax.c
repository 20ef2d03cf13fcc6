/*
 * aarch64 operands as gcc and clang write them. Each parser here returns whether it took its part
 * of the text.
 *
 *   x0   w1   xzr   -5   #5   sym+8   [sp, 16]   [x1, w2, sxtw 3]   [x0, #:lo12:sym+8]
 */
#include "abi/arch/syntax.h"

#include <string.h>

#define FRAME_POINTER 29
#define LINK_REGISTER 30
#define STACK_POINTER 31
#define FIRST_VECTOR 64
#define VECTOR_REGISTERS 32
#define MAX_INDEX_SHIFT 4
#define PAGE_OFFSET_BITS 12

struct reg {
	uint8_t number; /* DWARF's, or ABI_NO_REGISTER for the one that is always zero */
	uint8_t size;
};

static const struct {
	char name[4];
	struct reg reg;
} named_registers[] = {
	{ "sp", { STACK_POINTER, 8 } },	   { "wsp", { STACK_POINTER, 4 } },
	{ "fp", { FRAME_POINTER, 8 } },	   { "lr", { LINK_REGISTER, 8 } },
	{ "xzr", { ABI_NO_REGISTER, 8 } }, { "wzr", { ABI_NO_REGISTER, 4 } },
};

/* A letter and a number. */
static bool take_numbered_register(struct abi_text *text, struct reg *reg)
{
	static const char letters[] = { 'x', 'w', 'b', 'h', 's', 'd', 'q', 'v', 'z' };
	char letter = abi_text_peek(text);
	bool is_general = letter == 'x' || letter == 'w';
	size_t length = abi_text_word_length(text);
	struct abi_text digits;
	uint64_t number;

	if (length < 2 || !memchr(letters, letter, sizeof(letters)))
		return false;
	digits = (struct abi_text){ text->next + 1, text->next + length };
	if ((length > 2 && *digits.next == '0') || !abi_text_take_number(&digits, &number) ||
	    number >= (is_general ? STACK_POINTER : VECTOR_REGISTERS))
		return false;
	*reg = is_general ? (struct reg){ (uint8_t)number, letter == 'x' ? 8 : 4 }
			  : (struct reg){ (uint8_t)(FIRST_VECTOR + number), 16 };
	text->next = digits.next;
	return true;
}

static bool take_register(struct abi_text *text, struct reg *reg)
{
	for (size_t i = 0; i < sizeof(named_registers) / sizeof(*named_registers); i++) {
		*reg = named_registers[i].reg;
		if (abi_text_take_word(text, named_registers[i].name))
			return true;
	}
	return take_numbered_register(text, reg);
}

static bool take_sum(struct abi_text *text, struct abi_operand *operand,
		     struct abi_operand_symbol *symbol)
{
	do {
		uint64_t number;
		bool negative;

		abi_text_take(text, '+');
		negative = abi_text_take(text, '-');
		if (abi_text_take_number(text, &number))
			operand->offset = (int64_t)((uint64_t)operand->offset +
						    (negative ? -number : number));
		else if (negative || !abi_text_take_symbol(text, symbol))
			return false;
	} while (abi_text_peek(text) == '+' || abi_text_peek(text) == '-');
	return true;
}

/* A number, or the part of a symbol's address that the base lacks. */
static bool take_displacement(struct abi_text *text, struct abi_operand *operand,
			      struct abi_operand_symbol *symbol)
{
	abi_text_take(text, '#');
	if (!abi_text_take(text, ':'))
		return take_sum(text, operand, symbol) && !symbol->name;

	/* Other prefixes name entries in the linker's tables, which have no symbols. */
	symbol->low_bits = PAGE_OFFSET_BITS;
	symbol->thread_local_offset =
		abi_text_take_word(text, "tprel_lo12") || abi_text_take_word(text, "tprel_lo12_nc");
	return (symbol->thread_local_offset || abi_text_take_word(text, "lo12")) &&
	       abi_text_take(text, ':') && take_sum(text, operand, symbol) && symbol->name;
}

/* `lsl 3`, `sxtw` and the like. */
static bool take_extension(struct abi_text *text, struct reg index, struct abi_operand *operand)
{
	uint64_t shift = 0;

	if (index.size == 8) {
		if (!abi_text_take_word(text, "lsl") && !abi_text_take_word(text, "sxtx"))
			return false;
	} else if (abi_text_take_word(text, "sxtw")) {
		operand->flags |= ABI_OPERAND_INT_INDEX;
	} else if (abi_text_take_word(text, "uxtw")) {
		operand->flags |= ABI_OPERAND_UNSIGNED_INDEX;
	} else {
		return false;
	}
	if ((abi_text_take(text, '#') || abi_text_peek(text) != ']') &&
	    (!abi_text_take_number(text, &shift) || shift > MAX_INDEX_SHIFT))
		return false;
	operand->scale = (uint8_t)(1u << shift);
	return true;
}

static bool take_offset(struct abi_text *text, struct abi_operand *operand,
			struct abi_operand_symbol *symbol)
{
	struct reg index;

	if (!take_register(text, &index))
		return take_displacement(text, operand, symbol);
	operand->index = index.number;
	if (index.number >= STACK_POINTER && index.number != ABI_NO_REGISTER)
		return false;
	return abi_text_take(text, ',') ? take_extension(text, index, operand) : index.size == 8;
}

/* After its first bracket. The forms that change the base make no sense at a nop. */
static bool take_memory(struct abi_text *text, struct abi_operand *operand,
			struct abi_operand_symbol *symbol)
{
	struct reg base;

	if (!take_register(text, &base) || base.size != 8 || base.number == ABI_NO_REGISTER)
		return false;
	operand->kind = ABI_OPERAND_MEMORY;
	operand->base = base.number;
	return (!abi_text_take(text, ',') || take_offset(text, operand, symbol)) &&
	       abi_text_take(text, ']');
}

static bool take_operand(struct abi_text *text, struct abi_operand *operand,
			 struct abi_operand_symbol *symbol)
{
	struct reg reg;

	if (abi_text_take(text, '['))
		return take_memory(text, operand, symbol);
	if (take_register(text, &reg)) {
		operand->kind =
			reg.number == ABI_NO_REGISTER ? ABI_OPERAND_CONSTANT : ABI_OPERAND_REGISTER;
		operand->base = reg.number;
		operand->size = reg.size < operand->size ? reg.size : operand->size;
		return true;
	}
	/* A bare name is its address, which nothing narrower could hold. */
	operand->kind = ABI_OPERAND_CONSTANT;
	abi_text_take(text, '#');
	return take_sum(text, operand, symbol) && (!symbol->name || operand->size == 8);
}

bool abi_arch_operand(struct abi_text text, struct abi_operand *operand,
		      struct abi_operand_symbol *symbol)
{
	return take_operand(&text, operand, symbol) && abi_text_peek(&text) == '\0';
}
