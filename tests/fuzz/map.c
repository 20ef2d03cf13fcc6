/*
 * Damaged map files. The first byte picks a sound map, and each further eight are a step: some
 * damage, or a use of the map. Damage is aimed at the words that are not zero and at their
 * neighbours, so this knows little of the layout and wastes no time on holes.
 */
#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/maps/collect.h"
#include "libcounter/description.h"
#include "libcounter/maps.h"
#include "tests/fuzz/fuzz.h"

#define KEYS 40
#define MAX_STEPS 16
#define MAX_IMAGE ((size_t)256 << 10)

struct step {
	uint8_t kind;
	int8_t nudge;
	uint16_t target;
	uint32_t value;
};

static struct sample {
	struct tally_options options;
	char *image;
	size_t image_size;
	off_t file_size;
	VECTOR(uint32_t) words; /* the offsets of those that are not zero */
} samples[] = {
	{ .options = { .labels = "a,b", .sum_step = 4 } },
	{ .options = { .labels = "a,b", .width = 32, .arithmetic = TALLY_SATURATING } },
	{ .options = { .labels = "a,b", .kind = TALLY_GAUGE, .help = "Help" } },
	{ .options = { .labels = "a,b", .kind = TALLY_LIVE_GAUGE } },
	{ .options = { .labels = "a,b", .kind = TALLY_HISTOGRAM } },
	{ .options = { .labels = "a,b",
		       .kind = TALLY_HISTOGRAM,
		       .scale = 0.5,
		       .bounds = (const uint64_t[]){ 1, 10, 100 },
		       .bound_count = 3 } },
};

/* With one seed for all maps, an input does the same at each run. */
ssize_t getrandom(void *bytes, size_t size, unsigned flags)
{
	(void)flags;
	memset(bytes, 1, size);
	return (ssize_t)size;
}

static void add(struct tally_map *map, uint16_t number, int64_t amount)
{
	char digits[TALLY_DECIMAL_SIZE];
	const char *key[] = { "k\xff\n", digits };
	struct tally_value value;

	snprintf(digits, sizeof(digits), "%u", number);
	if (tally_map_options(map)->kind == TALLY_HISTOGRAM) {
		tally_observe(tally_histogram(map, key, ARRAY_SIZE(key)), (uint64_t)amount);
	} else if (tally_map_options(map)->kind == TALLY_COUNTER) {
		struct tally_counter counter = tally_counter_labels(map, key, ARRAY_SIZE(key));

		tally_add(counter, amount);
		tally_counter_estimate(counter);
		tally_counter_read(counter, 0, &value);
	} else {
		struct tally_gauge gauge = tally_gauge(map, key, ARRAY_SIZE(key));

		(number & 1 ? tally_gauge_set : tally_gauge_add)(gauge, amount);
		tally_gauge_read(gauge, &value);
	}
}

static void make_sample(struct sample *sample)
{
	struct tally_map *map;
	struct stat status;
	int fd;

	sample->options.size = sizeof(sample->options);
	sample->options.capacity = KEYS + MAX_STEPS / 2;
	require(!tally_map_open("sound", &sample->options, &map));
	for (uint16_t i = 0; i < 2 * KEYS; i++) {
		add(map, i % KEYS, i % 8 ? i : INT64_MAX);
		if (i == KEYS)
			require(!tally_map_clear(map));
	}
	fd = open(scratch_path("sound.tally"), O_RDONLY);
	sample->image = xcalloc(MAX_IMAGE, 1);
	require(!fstat(fd, &status) && read(fd, sample->image, MAX_IMAGE) > 0);
	sample->file_size = status.st_size;
	sample->image_size = tally_map_bytes(map);
	require(sample->image_size <= MAX_IMAGE);
	for (uint32_t at = 0; at < sample->image_size; at += sizeof(uint32_t))
		if (*(uint32_t *)(sample->image + at))
			vector_push(&sample->words, at);
	close(fd);
	tally_map_close(map);
	require(!tally_map_remove("sound"));
}

static uint32_t sound_word(const struct sample *sample, uint32_t number)
{
	return *(uint32_t *)(sample->image + sample->words.items[number % sample->words.count]);
}

static void damage(int fd, const struct sample *sample, struct step step, uint32_t word)
{
	off_t offset = sample->words.items[step.target % sample->words.count];

	offset += step.nudge / 8 * (off_t)sizeof(word);
	require(offset < 0 || pwrite(fd, &word, sizeof(word), offset) == sizeof(word));
}

/* Lets damage to the description past its checksum. */
static void mend_checksum(int fd)
{
	static struct {
		struct tally_header header;
		uint64_t texts[512];
	} file;
	struct tally_description *description = &file.header.description;

	if (pread(fd, &file, sizeof(file), 0) != sizeof(file) ||
	    tally_texts_size(description) > sizeof(file.texts))
		return;

	const char *labels = (const char *)(file.texts + description->bound_count);

	description->checksum = tally_description_checksum(description, file.texts, labels,
							   labels + description->labels_size);
	require(pwrite(fd, description, sizeof(*description), 0) > 0);
}

static void show(struct tally_map *map, struct step step)
{
	struct collect_options options = { .how = step.target % 3, .split = step.target / 3 % 3 };
	struct snapshot snapshot = { 0 };

	if (!collect_map(&snapshot, "map", map, &options, NULL))
		write_report(&snapshot, step.value % FORMAT_COUNT);
	snapshot_free(&snapshot);
}

static void use(struct tally_map *map, struct step step)
{
	if (step.nudge > 0)
		add(map, step.target, (int32_t)step.value * ((int64_t)1 << step.nudge % 32));
	else if (step.nudge == 0)
		show(map, step);
	else if (step.nudge & 1)
		tally_map_clear(map);
	else
		tally_map_keys(map);
}

static void take_step(int fd, const struct sample *sample, struct tally_map **map, struct step step)
{
	enum {
		USE,
		SET,
		ADD,
		COPY,
		MEND,
		REOPEN,
		TRUNCATE,
		KINDS
	};

	switch (step.kind % KINDS) {
	case USE:
		if (*map || !tally_map_find(NULL, "map", map))
			use(*map, step);
		break;
	case SET:
		damage(fd, sample, step, step.value);
		break;
	case ADD:
		damage(fd, sample, step, sound_word(sample, step.target) + step.value);
		break;
	case COPY:
		damage(fd, sample, step, sound_word(sample, step.value));
		break;
	case MEND:
		mend_checksum(fd);
		break;
	case REOPEN:
		tally_map_release(*map);
		*map = NULL;
		break;
	default:
		require(!ftruncate(fd, step.target));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct input input = { bytes, size };
	struct sample *sample = &samples[input_number(&input, 1) % ARRAY_SIZE(samples)];
	struct tally_map *map = NULL;
	struct step step;
	int fd;

	if (!sample->image)
		make_sample(sample);
	fd = open(scratch_file("map.tally", sample->image, sample->image_size), O_RDWR);
	require(!ftruncate(fd, sample->file_size));
	for (int i = 0; i < MAX_STEPS && input.size; i++) {
		input_take(&input, &step, sizeof(step));
		take_step(fd, sample, &map, step);
	}
	tally_map_release(map);
	close(fd);
	return 0;
}
