/* Integers as parts of keys. */
#include "libcounter/guest.h"

#include <string.h>

static const char digit_pairs[] = "00010203040506070809101112131415161718192021222324"
				  "25262728293031323334353637383940414243444546474849"
				  "50515253545556575859606162636465666768697071727374"
				  "75767778798081828384858687888990919293949596979899";

struct tally_part tally_unsigned_decimal(uint64_t value, char buffer[TALLY_DECIMAL_SIZE])
{
	char *end = buffer + TALLY_DECIMAL_SIZE;
	char *text = end;

	for (; value >= 100; value /= 100) {
		text -= 2;
		memcpy(text, digit_pairs + value % 100 * 2, 2);
	}
	memcpy(text - 2, digit_pairs + value * 2, 2);
	text -= value < 10 ? 1 : 2;
	return (struct tally_part){ text, (size_t)(end - text) };
}

struct tally_part tally_decimal(int64_t value, char buffer[TALLY_DECIMAL_SIZE])
{
	size_t length;

	if (value >= 0)
		return tally_unsigned_decimal((uint64_t)value, buffer);
	length = tally_unsigned_decimal(-(uint64_t)value, buffer).length + 1;
	buffer[TALLY_DECIMAL_SIZE - length] = '-';
	return (struct tally_part){ buffer + TALLY_DECIMAL_SIZE - length, length };
}
