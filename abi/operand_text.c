#include "abi/operand_text.h"

static char lower(char c)
{
	return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static bool is_word_character(char c)
{
	return (lower(c) >= 'a' && lower(c) <= 'z') || (c >= '0' && c <= '9') || c == '_' ||
	       c == '.' || c == '$' || (unsigned char)c > 0x7f;
}

static unsigned digit_value(char c)
{
	if (c >= '0' && c <= '9')
		return (unsigned)(c - '0');
	return lower(c) >= 'a' && lower(c) <= 'f' ? (unsigned)(lower(c) - 'a' + 10) : UINT8_MAX;
}

char abi_text_peek(struct abi_text *text)
{
	while (text->next < text->end && *text->next == ' ')
		text->next++;
	return (char)(text->next < text->end ? *text->next : '\0');
}

size_t abi_text_word_length(struct abi_text *text)
{
	size_t length = 0;

	abi_text_peek(text);
	while (text->next + length < text->end && is_word_character(text->next[length]))
		length++;
	return length;
}

bool abi_text_take(struct abi_text *text, char c)
{
	if (abi_text_peek(text) != c)
		return false;
	text->next++;
	return true;
}

bool abi_text_take_word(struct abi_text *text, const char *word)
{
	size_t length = 0;

	abi_text_peek(text);
	for (; word[length]; length++)
		if (text->next + length == text->end || lower(text->next[length]) != word[length])
			return false;
	if (length == 0 || abi_text_word_length(text) != length)
		return false;
	text->next += length;
	return true;
}

bool abi_text_take_number(struct abi_text *text, uint64_t *value)
{
	size_t length = abi_text_word_length(text);
	const char *digits = text->next;
	bool hexadecimal = length > 2 && digits[0] == '0' && lower(digits[1]) == 'x';
	unsigned radix = length > 1 && digits[0] == '0' ? 8 : 10;

	if (hexadecimal)
		radix = 16;
	*value = 0;
	for (size_t i = hexadecimal ? 2 : 0; i < length; i++)
		if (digit_value(digits[i]) >= radix ||
		    __builtin_mul_overflow(*value, radix, value) ||
		    __builtin_add_overflow(*value, digit_value(digits[i]), value))
			return false;
	text->next += length;
	return length > 0;
}

bool abi_text_take_symbol(struct abi_text *text, struct abi_operand_symbol *symbol)
{
	size_t length = abi_text_word_length(text);

	if (length == 0 || symbol->name || digit_value(*text->next) < 10)
		return false;
	symbol->name = text->next;
	symbol->length = length;
	text->next += length;
	return true;
}
