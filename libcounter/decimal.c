/* Integers as parts of keys. */
#include "libcounter/guest.h"
#include "libcounter/order.h"

#include <string.h>

#define FOUR_DIGITS 10000
#define EIGHT_DIGITS 100000000

static const char digit_pairs[] = "00010203040506070809101112131415161718192021222324"
				  "25262728293031323334353637383940414243444546474849"
				  "50515253545556575859606162636465666768697071727374"
				  "75767778798081828384858687888990919293949596979899";

static uint32_t two_digits(size_t value)
{
	uint16_t pair;

	memcpy(&pair, digit_pairs + 2 * value, sizeof(pair));
	return le16toh(pair);
}

static uint64_t four_digits(uint32_t value)
{
	return two_digits(value / 100) | two_digits(value % 100) << 16;
}

static uint64_t eight_digits(uint32_t value)
{
	return four_digits(value / FOUR_DIGITS) | four_digits(value % FOUR_DIGITS) << 32;
}

static size_t length_up_to_four(uint64_t value)
{
	return (size_t)1 + (value > 9) + (value > 99) + (value > 999);
}

/* The first digit is the lowest byte. The hash's loads would stall on narrower stores. */
static void store_digits(char *to, uint64_t digits)
{
	memcpy(to, &(uint64_t){ le(digits) }, sizeof(digits));
}

struct tally_part tally_unsigned_decimal(uint64_t value, char buffer[TALLY_DECIMAL_SIZE])
{
	char *end = buffer + TALLY_DECIMAL_SIZE;
	size_t length = 0;

	for (; value >= EIGHT_DIGITS; value /= EIGHT_DIGITS, length += 8)
		store_digits(end - length - 8, eight_digits((uint32_t)(value % EIGHT_DIGITS)));
	if (value < FOUR_DIGITS) {
		store_digits(end - length - 8, four_digits((uint32_t)value) << 32);
		length += length_up_to_four(value);
	} else {
		store_digits(end - length - 8, eight_digits((uint32_t)value));
		length += 4 + length_up_to_four(value / FOUR_DIGITS);
	}
	return (struct tally_part){ end - length, length };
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
