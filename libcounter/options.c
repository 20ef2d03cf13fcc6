#include "libcounter/create.h"
#include "libcounter/description.h"

#include <errno.h>
#include <string.h>

#define DEFAULT_CAPACITY 1000000
#define DEFAULT_RESERVED_CAPACITY 1000
#define OPTIONS_SIZE_MAX 4096

/* A shorter struct is from an older header, and a longer one may only end in zeroes. */
static int copy_options(const struct tally_options *given, struct tally_options *options)
{
	*options = (struct tally_options){ 0 };
	if (!given)
		return 0;
	if (given->size < sizeof(given->size) || given->size > OPTIONS_SIZE_MAX ||
	    given->size % sizeof(given->size))
		return -EINVAL;
	for (size_t i = sizeof(*options); i < given->size; i++)
		if (((const char *)given)[i])
			return -EINVAL;
	memcpy(options, given, (size_t)tally_min(given->size, sizeof(*options)));
	return 0;
}

static void fill_in_defaults(struct tally_options *options)
{
	options->labels = options->labels ? options->labels : "key";
	options->help = options->help ? options->help : "";
	options->scale = options->scale == 0 ? 1 : options->scale;
	if (!options->width || (options->kind == TALLY_HISTOGRAM && options->width == 32))
		options->width = 64;
	if (!options->capacity)
		options->capacity = options->reserve ? DEFAULT_RESERVED_CAPACITY : DEFAULT_CAPACITY;
}

static uint32_t text_size(const char *text)
{
	return (uint32_t)strnlen(text, TALLY_TEXT_MAX + 1) + 1;
}

static struct tally_description description_of(const struct tally_options *options)
{
	struct tally_description description = {
		.magic = TALLY_MAGIC,
		.version = TALLY_FORMAT_VERSION,
		.cpus = (uint32_t)tally_row_length(),
		.capacity = options->capacity,
		.sum_step = options->sum_step,
		.kind = options->kind,
		.arithmetic = options->arithmetic,
		.width = options->width,
		.reserve = options->reserve,
		.bound_count = (uint32_t)tally_min(options->bound_count, UINT32_MAX),
		.labels_size = text_size(options->labels),
		.help_size = text_size(options->help),
		.traits = (uint32_t)options->traits,
	};

	memcpy(&description.scale, &options->scale, sizeof(description.scale));
	return description;
}

/* Returns what is wrong, or NULL. */
static const char *make_recipe(const struct tally_options *given, struct tally_recipe *recipe)
{
	struct tally_options *options = &recipe->options;
	struct tally_part labels[TALLY_LABELS_MAX];
	const char *problem;
	int label_count;

	if (copy_options(given, options) != 0)
		return "the options lack their size, or set a member that this version does not know";
	fill_in_defaults(options);
	recipe->description = description_of(options);
	problem = tally_description_problem(&recipe->description);
	if (problem)
		return problem;
	if (!options->bounds != !options->bound_count)
		return "bounds and bound_count go together";
	if (!tally_bounds_rise(options->bounds, options->bound_count))
		return "the bounds do not rise";
	if (options->traits & ~(uint64_t)(TALLY_MAY_FALL | TALLY_NANOSECONDS))
		return "one of the traits is unknown";
	label_count = tally_split_labels(options->labels, labels);
	if (label_count == 0)
		recipe->description.capacity = 1;
	return label_count < 0
		? "a label is empty or repeated, or there are more than " TALLY_SPELL(TALLY_LABELS_MAX)
		: NULL;
}

int tally_recipe_make(const struct tally_options *options, struct tally_recipe *recipe)
{
	return make_recipe(options, recipe) ? -EINVAL : 0;
}

const char *tally_options_problem(const struct tally_options *options)
{
	struct tally_recipe recipe;

	return make_recipe(options, &recipe);
}

static bool has_labels(const struct tally_map *map, const char *list)
{
	struct tally_part labels[TALLY_LABELS_MAX];

	if (tally_split_labels(list, labels) != (int)map->label_count)
		return false;
	for (size_t i = 0; i < map->label_count; i++)
		if (strlen(map->labels[i]) != labels[i].length ||
		    memcmp(map->labels[i], labels[i].text, labels[i].length) != 0)
			return false;
	return true;
}

bool tally_recipe_accepts(const struct tally_recipe *recipe, const struct tally_map *map)
{
	const struct tally_options *wanted = &recipe->options, *found = &map->options;

	return wanted->kind == found->kind && wanted->width == found->width &&
	       wanted->arithmetic == found->arithmetic && wanted->reserve <= found->reserve &&
	       has_labels(map, wanted->labels) && wanted->bound_count == found->bound_count &&
	       (!wanted->bound_count ||
		memcmp(wanted->bounds, found->bounds, wanted->bound_count * sizeof(uint64_t)) == 0);
}
