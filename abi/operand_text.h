/* The words of an assembler's operands. Each `take` returns whether it took its part of the text.
 */
#pragma once

#include "abi/operand.h"

/* Text that is being read. Blanks between words are skipped. */
struct abi_text {
	const char *next, *end;
};

/* The next character, or NUL at the end. */
char abi_text_peek(struct abi_text *text);

/* The length of the name or number that comes next. */
size_t abi_text_word_length(struct abi_text *text);

bool abi_text_take(struct abi_text *text, char c);

/* The word is given in lower case, and taken in either. */
bool abi_text_take_word(struct abi_text *text, const char *word);

/* Decimal, octal or hexadecimal, with no sign. */
bool abi_text_take_number(struct abi_text *text, uint64_t *value);

/* An operand can have only one. */
bool abi_text_take_symbol(struct abi_text *text, struct abi_operand_symbol *symbol);
