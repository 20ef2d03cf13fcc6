#include "abi/operand.h"

#include <limits.h>
#include <string.h>

#include "abi/arch/syntax.h"

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

/* The length of the `-8f@` at the start of the text, or 0. */
static size_t prefix_length(const char *text)
{
	const char *end = text + (*text == '-');

	if (!is_digit(*end))
		return 0;
	while (is_digit(*end))
		end++;
	end += *end == 'f';
	return *end == '@' ? (size_t)(end + 1 - text) : 0;
}

/* An operand may hold blanks, so only the next prefix ends it. Old notes have neither. */
static const char *argument_end(const char *text)
{
	bool prefixed = prefix_length(text) > 0;

	while (*text && !(*text == ' ' && (!prefixed || prefix_length(text + 1))))
		text++;
	while (text[-1] == ' ')
		text--;
	return text;
}

static bool parse_prefix(const char *text, struct abi_operand *operand)
{
	if (*text == '-') {
		operand->flags |= ABI_OPERAND_SIGNED;
		text++;
	}
	operand->size = (uint8_t)(*text - '0');
	if (text[1] == 'f')
		operand->flags |= ABI_OPERAND_FLOAT;
	return strchr("1248", *text) && !is_digit(text[1]);
}

bool abi_operand_next(const char **cursor, struct abi_operand *operand,
		      struct abi_operand_symbol *symbol)
{
	static const struct abi_operand unknown = {
		.size = sizeof(long),
		.base = ABI_NO_REGISTER,
		.index = ABI_NO_REGISTER,
		.scale = 1,
	};
	const char *start = *cursor;
	size_t prefix;

	while (*start == ' ')
		start++;
	if (!*start)
		return false;
	*cursor = argument_end(start);
	prefix = prefix_length(start);
	*operand = unknown;
	*symbol = (struct abi_operand_symbol){ 0 };
	if ((prefix && !parse_prefix(start, operand)) ||
	    !abi_arch_operand((struct abi_text){ start + prefix, *cursor }, operand, symbol)) {
		*operand = unknown;
		*symbol = (struct abi_operand_symbol){ 0 };
	}
	return true;
}

int64_t abi_operand_extend(const struct abi_operand *operand, uint64_t bits)
{
	unsigned spare = (unsigned)(sizeof(bits) - operand->size) * CHAR_BIT;

	bits = bits >> operand->shift << spare;
	return operand->flags & ABI_OPERAND_SIGNED ? (int64_t)bits >> spare
						   : (int64_t)(bits >> spare);
}
