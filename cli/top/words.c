#include "cli/top/words.h"

#include <math.h>
#include <stdio.h>

#include "report/histogram.h"

struct words words_short(double value)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T", "P", "E" };
	struct words words;
	size_t prefix = 0;

	for (; fabs(value) >= 999.5 && prefix + 1 < ARRAY_SIZE(prefixes); prefix++)
		value /= 1000;
	if (prefix)
		number_three_digits(words.text, value, prefixes[prefix]);
	else
		snprintf(words.text, sizeof(words.text), "%.*g", fabs(value) < 10 ? 2 : 3, value);
	return words;
}

struct words words_count(wide_int count)
{
	struct words words;

	*number_grouped(words.text, count) = '\0';
	return words;
}

static struct words words_duration(double ns)
{
	struct words words;

	*number_duration(words.text, ns) = '\0';
	return words;
}

struct words words_value(const struct snapshot_map *map, double value)
{
	value *= scale_of_map(map).factor;
	return map_holds_time(map) ? words_duration(value / SECONDS_PER_NS) : words_short(value);
}

struct words words_percentile(const struct snapshot_map *map, const struct series *series,
			      unsigned int percent)
{
	uint64_t bound;

	if (!series || !series_detail(series)->bucket_count)
		return (struct words){ "-" };
	bound = histogram_percentile(series, percent);
	return bound == UINT64_MAX ? (struct words){ "inf" } : words_value(map, (double)bound);
}

static bool is_plain_count(const struct row *row)
{
	return row->map->kind == SNAPSHOT_HISTOGRAM || scale_of_map(row->map).places == 0;
}

struct words words_amount(const struct row *row, double amount)
{
	return is_plain_count(row) ? words_short(amount) : words_value(row->map, amount);
}

struct words words_total(const struct row *row, size_t columns)
{
	struct words words = words_count(row->total->value);

	return is_plain_count(row) && strlen(words.text) <= columns
		       ? words
		       : words_amount(row, (double)row->total->value);
}

void words_key(const struct row *row, struct buffer *text)
{
	const char *part = row->total->key;

	buffer_add_text(text, "");
	for (size_t i = 0; i < row->map->label_count; i++, part = series_next_part(part)) {
		const char *label = row->map->labels[i];

		buffer_add_text(text, i ? " " : "");
		if (strcmp(label, "event") != 0 && strcmp(label, "key") != 0) {
			buffer_add_text(text, label);
			buffer_add_text(text, "=");
		}
		buffer_add_text(text, part);
	}
}
