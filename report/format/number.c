#include "report/format/number.h"

#include <math.h>
#include <stdio.h>

struct scale scale_of(double factor)
{
	double power = 1;

	for (int places = 0; places <= 18; places++, power *= 10)
		if (factor == 1 / power)
			return (struct scale){ factor, places };
	return (struct scale){ factor, -1 };
}

struct scale scale_of_map(const struct snapshot_map *map)
{
	if (map->unit == SNAPSHOT_NANOSECONDS)
		return scale_of(SECONDS_PER_NS);
	return scale_of(map->scale != 0 ? map->scale : 1);
}

static char *put_unsigned(char *to, uint64_t value)
{
	char *end = to + 1;

	for (uint64_t tenth = value / 10, power = 1; power <= tenth; power *= 10)
		end++;
	for (char *at = end; at > to; value /= 10)
		*--at = (char)('0' + value % 10);
	return end;
}

char *number_integer(char *to, wide_int value)
{
	if (value < 0) {
		*to++ = '-';
		value = -value;
	}
	if (value <= UINT64_MAX)
		return put_unsigned(to, (uint64_t)value);
	return put_unsigned(number_integer(to, value / 10), (uint64_t)(value % 10));
}

/* Writes the sign to `*to` and the digits to `digits`, and returns how many those are. */
static int split_sign(char **to, char *digits, wide_int value)
{
	if (value < 0)
		*(*to)++ = '-';
	return (int)(number_integer(digits, value < 0 ? -value : value) - digits);
}

char *number_grouped(char *to, wide_int value)
{
	char digits[NUMBER_SIZE];
	int count = split_sign(&to, digits, value);

	for (int i = 0; i < count; i++) {
		if (i && (count - i) % 3 == 0)
			*to++ = ',';
		*to++ = digits[i];
	}
	return to;
}

static char *move_point(char *to, wide_int value, int places)
{
	char digits[NUMBER_SIZE];
	int count = split_sign(&to, digits, value), whole = count - places;

	to = whole > 0 ? mempcpy(to, digits, (size_t)whole) : mempcpy(to, "0", 1);
	*to++ = '.';
	for (int i = whole; i < count; i++)
		*to++ = (char)(i < 0 ? '0' : digits[i]);
	while (to[-1] == '0')
		to--;
	return to - (to[-1] == '.');
}

bool map_holds_time(const struct snapshot_map *map)
{
	return map->unit == SNAPSHOT_NANOSECONDS ||
	       (map->scale != 0 && map->scale != 1 && strstr(map->name, "seconds"));
}

char *number_scaled(char *to, wide_int value, struct scale scale)
{
	if (scale.places == 0)
		return number_integer(to, value);
	if (scale.places > 0)
		return move_point(to, value, scale.places);
	return number_real(to, (double)value * scale.factor);
}

char *number_real(char *to, double value)
{
	int length = snprintf(to, NUMBER_SIZE, "%.15g", value);

	if (strtod(to, NULL) != value)
		length = snprintf(to, NUMBER_SIZE, "%.17g", value);
	return to + length;
}

char *number_three_digits(char *to, double value, const char *unit)
{
	int places = fabs(value) < 9.995 ? 2 : fabs(value) < 99.95 ? 1 : 0;

	return to + snprintf(to, NUMBER_SIZE, "%.*f%s", places, value, unit);
}

char *number_duration(char *to, double ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	size_t unit = 0;

	for (; fabs(ns) >= 999.5 && unit + 1 < ARRAY_SIZE(units); unit++)
		ns /= 1000;
	if (!unit)
		return to + snprintf(to, NUMBER_SIZE, "%.0fns", ns);
	return number_three_digits(to, ns, units[unit]);
}

char *number_rounded(char *to, double value)
{
	return to + snprintf(to, NUMBER_SIZE, "%.3g", value);
}

char *number_percent(char *to, double fraction)
{
	double percent = 100 * fraction;

	return to + snprintf(to, NUMBER_SIZE, fabs(percent) < 0.1 ? "%+.1g%%" : "%+.1f%%", percent);
}
