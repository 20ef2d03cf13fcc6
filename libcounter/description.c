/* The rules for a map's description, which hold for options and for files alike. */
#include "libcounter/description.h"

#include "libcounter/keys.h"

#include <errno.h>
#include <string.h>

static bool in_range(uint64_t value, uint64_t lowest, uint64_t highest)
{
	return value >= lowest && value <= highest;
}

static const char *size_problem(const struct tally_description *description)
{
	if (!in_range(description->cpus, 1, TALLY_CPUS_MAX))
		return "there are more than " TALLY_SPELL(TALLY_CPUS_MAX) " CPUs";
	if (!in_range(description->capacity, 1, TALLY_CAPACITY_MAX))
		return "the capacity is above " TALLY_SPELL(TALLY_CAPACITY_MAX);
	if (!in_range(description->labels_size, 1, TALLY_TEXT_MAX + 1) ||
	    !in_range(description->help_size, 1, TALLY_TEXT_MAX + 1))
		return "the labels or the help are longer than " TALLY_SPELL(TALLY_TEXT_MAX) " bytes";
	if (description->bound_count > TALLY_BOUNDS_MAX)
		return "there are more than " TALLY_SPELL(TALLY_BOUNDS_MAX) " bounds";
	return NULL;
}

const char *tally_description_problem(const struct tally_description *description)
{
	/* The bits of 1e-100 and 1e100. Between them, no value is scaled to infinity or to zero. */
	const uint64_t least_scale = 0x2b2bff2ee48e0530, greatest_scale = 0x54b249ad2594c37d;

	if (description->kind > TALLY_HISTOGRAM)
		return "the kind is unknown";
	if (description->arithmetic > TALLY_SATURATING)
		return "the arithmetic is unknown";
	if (description->width != 32 && description->width != 64)
		return "the width is neither 32 nor 64";
	if (!in_range(description->scale, least_scale, greatest_scale))
		return "the scale is not between 1e-100 and 1e100";
	if (description->reserve > 1)
		return "reserve is neither 0 nor 1";
	if (description->bound_count && description->kind != TALLY_HISTOGRAM)
		return "only a histogram has bounds";
	if (description->sum_step && description->kind != TALLY_COUNTER)
		return "only a counter has a sum step";
	return size_problem(description);
}

void tally_description_convert(struct tally_description *description)
{
#define CONVERT(member) description->member = le(description->member)
	CONVERT(version);
	CONVERT(cpus);
	CONVERT(checksum);
	CONVERT(file_size);
	CONVERT(seed);
	CONVERT(capacity);
	CONVERT(sum_step);
	CONVERT(scale);
	CONVERT(kind);
	CONVERT(arithmetic);
	CONVERT(width);
	CONVERT(reserve);
	CONVERT(bound_count);
	CONVERT(labels_size);
	CONVERT(help_size);
	CONVERT(traits);
#undef CONVERT
}

void tally_bounds_convert(uint64_t *to, const uint64_t *from, size_t count)
{
	for (size_t i = 0; i < count; i++)
		to[i] = le(from[i]);
}

uint64_t tally_description_checksum(const struct tally_description *description,
				    const uint64_t *bounds, const char *labels, const char *help)
{
	struct tally_description blank = *description;
	const struct tally_part pieces[] = {
		{ (const char *)&blank, sizeof(blank) },
		{ blank.bound_count ? (const char *)bounds : "",
		  blank.bound_count * sizeof(*bounds) },
		{ labels, blank.labels_size },
		{ help, blank.help_size },
	};

	blank.checksum = 0;
	tally_description_convert(&blank);
	return tally_hash_parts(pieces, sizeof(pieces) / sizeof(*pieces), 0);
}

static bool is_space(char letter)
{
	return letter == ' ' || (letter >= '\t' && letter <= '\r');
}

static struct tally_part trimmed(const char *start, const char *end)
{
	while (start < end && is_space(*start))
		start++;
	while (start < end && is_space(end[-1]))
		end--;
	return (struct tally_part){ start, (size_t)(end - start) };
}

static bool is_among(struct tally_part label, const struct tally_part *labels, int count)
{
	for (int i = 0; i < count; i++)
		if (labels[i].length == label.length &&
		    memcmp(labels[i].text, label.text, label.length) == 0)
			return true;
	return false;
}

int tally_split_labels(const char *list, struct tally_part labels[TALLY_LABELS_MAX])
{
	const char *end = list + strlen(list);

	if (!trimmed(list, end).length)
		return 0;
	for (int count = 0; count < TALLY_LABELS_MAX; count++) {
		const char *comma = strchr(list, ',');

		labels[count] = trimmed(list, comma ? comma : end);
		if (!labels[count].length || is_among(labels[count], labels, count))
			break;
		if (!comma)
			return count + 1;
		list = comma + 1;
	}
	return -EINVAL;
}

bool tally_bounds_rise(const uint64_t *bounds, size_t count)
{
	for (size_t i = 1; i < count; i++)
		if (bounds[i] <= bounds[i - 1])
			return false;
	return true;
}
