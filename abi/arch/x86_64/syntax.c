/*
 * x86-64 operands as gcc and clang write them. Each parser here returns whether it took its part
 * of the text.
 *
 *   AT&T:   %eax   $-5   %fs:sym@tpoff   sym+8(%rip)   -16(%rsi,%r9,8)
 *   Intel:  eax    -5    OFFSET FLAT:sym   DWORD PTR sym[rip+8]   qword ptr [rsi + 8*r9 - 16]
 */
#include "abi/arch/syntax.h"

#include <string.h>

#define GENERAL_REGISTERS 16
#define RIP 16
#define FIRST_XMM 17
#define XMM_REGISTERS 16

struct reg {
	uint8_t number, size, shift;
};

struct parser {
	struct abi_text text;
	bool intel;
	struct abi_operand *operand;
	struct abi_operand_symbol *symbol;
};

/* By DWARF number, at 8, 4, 2 and 1 bytes; then the second byte. */
static const char general_names[GENERAL_REGISTERS][5][5] = {
	{ "rax", "eax", "ax", "al", "ah" }, { "rdx", "edx", "dx", "dl", "dh" },
	{ "rcx", "ecx", "cx", "cl", "ch" }, { "rbx", "ebx", "bx", "bl", "bh" },
	{ "rsi", "esi", "si", "sil" },	    { "rdi", "edi", "di", "dil" },
	{ "rbp", "ebp", "bp", "bpl" },	    { "rsp", "esp", "sp", "spl" },
	{ "r8", "r8d", "r8w", "r8b" },	    { "r9", "r9d", "r9w", "r9b" },
	{ "r10", "r10d", "r10w", "r10b" },  { "r11", "r11d", "r11w", "r11b" },
	{ "r12", "r12d", "r12w", "r12b" },  { "r13", "r13d", "r13w", "r13b" },
	{ "r14", "r14d", "r14w", "r14b" },  { "r15", "r15d", "r15w", "r15b" },
};

static const char xmm_names[XMM_REGISTERS][6] = {
	"xmm0", "xmm1", "xmm2",	 "xmm3",  "xmm4",  "xmm5",  "xmm6",  "xmm7",
	"xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15",
};

static bool lies_ahead(const struct parser *parser, char c)
{
	return memchr(parser->text.next, c, (size_t)(parser->text.end - parser->text.next));
}

static bool take_register_name(struct parser *parser, struct reg *reg)
{
	static const uint8_t sizes[] = { 8, 4, 2, 1, 1 };

	for (uint8_t number = 0; number < GENERAL_REGISTERS; number++) {
		for (size_t form = 0; form < sizeof(sizes); form++) {
			*reg = (struct reg){ number, sizes[form], form == 4 ? 8 : 0 };
			if (abi_text_take_word(&parser->text, general_names[number][form]))
				return true;
		}
	}
	for (uint8_t i = 0; i < XMM_REGISTERS; i++) {
		*reg = (struct reg){ .number = (uint8_t)(FIRST_XMM + i), .size = 16 };
		if (abi_text_take_word(&parser->text, xmm_names[i]))
			return true;
	}
	*reg = (struct reg){ .number = RIP, .size = 8 };
	return abi_text_take_word(&parser->text, "rip");
}

static bool take_register(struct parser *parser, struct reg *reg)
{
	const char *start = parser->text.next;

	if ((parser->intel || abi_text_take(&parser->text, '%')) && take_register_name(parser, reg))
		return true;
	parser->text.next = start;
	return false;
}

static bool take_symbol(struct parser *parser)
{
	struct abi_operand_symbol *symbol = parser->symbol;

	if (!abi_text_take_symbol(&parser->text, symbol))
		return false;

	/* Other suffixes name entries in the linker's tables, which have no symbols. */
	symbol->thread_local_offset = abi_text_take(&parser->text, '@');
	return !symbol->thread_local_offset || abi_text_take_word(&parser->text, "tpoff");
}

/* A scale of 0 stands for none given. */
static bool add_register(struct abi_operand *operand, struct reg reg, uint64_t scale)
{
	if (reg.size != 8)
		return false;
	if (scale == 0 && operand->base == ABI_NO_REGISTER) {
		operand->base = reg.number;
		return true;
	}
	if (reg.number == RIP || operand->index != ABI_NO_REGISTER || scale > 8 ||
	    scale & (scale - 1))
		return false;
	operand->index = reg.number;
	operand->scale = (uint8_t)(scale ?: 1);
	return true;
}

/* After the mark that announces it, if that comes. */
static bool take_scale(struct parser *parser, char mark, uint64_t *scale)
{
	*scale = 0;
	return !abi_text_take(&parser->text, mark) ||
	       (abi_text_take_number(&parser->text, scale) && *scale != 0);
}

static bool take_term(struct parser *parser, bool negative, bool in_brackets)
{
	struct abi_operand *operand = parser->operand;
	uint64_t number;
	struct reg reg;

	if (in_brackets && take_register(parser, &reg))
		return !negative && take_scale(parser, '*', &number) &&
		       add_register(operand, reg, number);
	if (!abi_text_take_number(&parser->text, &number))
		return !negative && take_symbol(parser);
	if (in_brackets && abi_text_take(&parser->text, '*'))
		return !negative && number != 0 && take_register(parser, &reg) &&
		       add_register(operand, reg, number);
	operand->offset = (int64_t)((uint64_t)operand->offset + (negative ? -number : number));
	return true;
}

static bool take_sum(struct parser *parser, bool in_brackets)
{
	do {
		abi_text_take(&parser->text, '+');
		if (!take_term(parser, abi_text_take(&parser->text, '-'), in_brackets))
			return false;
	} while (abi_text_peek(&parser->text) == '+' || abi_text_peek(&parser->text) == '-');
	return true;
}

static void take_segment(struct parser *parser)
{
	const char *start = parser->text.next;

	if (parser->intel || abi_text_take(&parser->text, '%')) {
		bool thread = abi_text_take_word(&parser->text, "fs");

		if ((thread || abi_text_take_word(&parser->text, "ds")) &&
		    abi_text_take(&parser->text, ':')) {
			parser->operand->flags |= thread ? ABI_OPERAND_THREAD : 0;
			return;
		}
	}
	parser->text.next = start;
}

/* (base,index,scale), after its first parenthesis. */
static bool take_att_registers(struct parser *parser)
{
	uint64_t scale;
	struct reg reg;

	if (abi_text_peek(&parser->text) != ',' &&
	    !(take_register(parser, &reg) && add_register(parser->operand, reg, 0)))
		return false;
	if (abi_text_take(&parser->text, ',') &&
	    !(take_register(parser, &reg) && take_scale(parser, ',', &scale) &&
	      add_register(parser->operand, reg, scale ?: 1)))
		return false;
	return abi_text_take(&parser->text, ')');
}

static bool take_memory(struct parser *parser)
{
	char opening = parser->intel ? '[' : '(';

	parser->operand->kind = ABI_OPERAND_MEMORY;
	take_segment(parser);
	if (abi_text_peek(&parser->text) != opening && !take_sum(parser, false))
		return false;
	if (!abi_text_take(&parser->text, opening))
		return true;
	return parser->intel ? take_sum(parser, true) && abi_text_take(&parser->text, ']')
			     : take_att_registers(parser);
}

static bool take_constant(struct parser *parser)
{
	parser->operand->kind = ABI_OPERAND_CONSTANT;
	return take_sum(parser, false);
}

/* `DWORD PTR` and the like. The size that counts is the one before the `@`. */
static bool take_intel_size(struct parser *parser)
{
	struct parser after = *parser;
	size_t length = abi_text_word_length(&after.text);

	after.text.next += length;
	if (!abi_text_take_word(&after.text, "ptr"))
		return false;
	*parser = after;
	return true;
}

static bool take_intel_value(struct parser *parser)
{
	if (take_intel_size(parser) || lies_ahead(parser, '['))
		return take_memory(parser);
	if (lies_ahead(parser, ' ') && abi_text_take_word(&parser->text, "offset"))
		return (!abi_text_take_word(&parser->text, "flat") ||
			abi_text_take(&parser->text, ':')) &&
		       take_constant(parser);

	/* Bare, a number is itself but a name is what it names. */
	if (!take_constant(parser))
		return false;
	if (parser->symbol->name)
		parser->operand->kind = ABI_OPERAND_MEMORY;
	return true;
}

static bool take_operand(struct parser *parser)
{
	struct abi_operand *operand = parser->operand;
	struct reg reg;

	if (take_register(parser, &reg)) {
		operand->kind = ABI_OPERAND_REGISTER;
		operand->base = reg.number;
		operand->shift = reg.shift;
		operand->size = reg.size < operand->size ? reg.size : operand->size;
		return reg.number != RIP;
	}
	if (parser->intel)
		return take_intel_value(parser);
	return abi_text_take(&parser->text, '$') ? take_constant(parser) : take_memory(parser);
}

/* The program counter only says how the symbol is reached. */
static bool drop_program_counter(struct abi_operand *operand,
				 const struct abi_operand_symbol *symbol)
{
	if (operand->base != RIP)
		return true;
	operand->base = ABI_NO_REGISTER;
	return symbol->name && operand->index == ABI_NO_REGISTER;
}

bool abi_arch_operand(struct abi_text text, struct abi_operand *operand,
		      struct abi_operand_symbol *symbol)
{
	struct parser parser = { text, .operand = operand, .symbol = symbol };

	parser.intel = abi_text_peek(&parser.text) != '$' && !lies_ahead(&parser, '%');
	return take_operand(&parser) && abi_text_peek(&parser.text) == '\0' &&
	       drop_program_counter(operand, symbol);
}
