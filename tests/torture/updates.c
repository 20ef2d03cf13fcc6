#include "updates.h"

#include <err.h>
#include <tally/event.h>

#include "../programs/probed.h"

/* Each is the upper bound of a bucket. */
static const uint64_t amounts[COLUMNS] = { 1, 2, 7, 32, 64, 1024, 1 << 16, 1 << 20 };
static const char *const words[COLUMNS] = { "w0", "w1", "w2", "w3", "w4", "w5", "w6", "w7" };

static struct tally_map *strings, *stepped, *live;
static struct tally_counter handles[COLUMNS];
static struct tally_gauge levels[COLUMNS];
static struct tally_histogram histogram;

static volatile uint64_t sink;

#define PLACE(name, body)                                                             \
	static PROBED void hit_##name(size_t column, size_t amount, const char *word) \
	{                                                                             \
		(void)column, (void)word;                                             \
		sink = amount;                                                        \
		body;                                                                 \
	}
#define PLACES(rule) PLACE(rule##_unsure, ) PLACE(rule##_on, ) PLACE(rule##_off, )
#define PLACES_OF(rule) hit_##rule##_unsure, hit_##rule##_on, hit_##rule##_off

PLACES(plain)
PLACES(sums)
PLACES(sizes)
PLACES(words)
PLACES(times)
PLACES(returns)
PLACE(marks_unsure, TALLY_EVENT(torture, unsure, column))
PLACE(marks_on, TALLY_EVENT(torture, on, column))
PLACE(marks_off, TALLY_EVENT(torture, off, column))

static void (*const places[RULE_ALL][BELIEFS])(size_t, size_t, const char *) = {
	{ PLACES_OF(plain) }, { PLACES_OF(sums) },    { PLACES_OF(sizes) }, { PLACES_OF(words) },
	{ PLACES_OF(times) }, { PLACES_OF(returns) }, { PLACES_OF(marks) },
};

uint32_t pick(struct writer *writer, uint32_t choices)
{
	writer->random = writer->random * 6364136223846793005 + 1442695040888963407;
	return (uint32_t)((writer->random >> 32) * choices >> 32);
}

void open_map(const char *name, struct tally_options options, struct tally_map **map)
{
	int error;

	options.size = sizeof(options);
	error = tally_map_open(name, &options, map);
	if (error)
		errx(1, "%s: %s", name, tally_strerror(error));
}

void open_lasting_maps(void)
{
	struct tally_map *counters, *gauges, *histograms;

	open_map("handles", (struct tally_options){ 0 }, &counters);
	open_map("strings", (struct tally_options){ .labels = "kind,word" }, &strings);
	open_map("stepped", (struct tally_options){ .sum_step = 1 << 16 }, &stepped);
	open_map("levels", (struct tally_options){ .kind = TALLY_GAUGE }, &gauges);
	open_map("live", (struct tally_options){ .kind = TALLY_LIVE_GAUGE }, &live);
	open_map("histogram", (struct tally_options){ .kind = TALLY_HISTOGRAM }, &histograms);
	histogram = tally_histogram(histograms, words, 1);
	for (int i = 0; i < COLUMNS; i++) {
		handles[i] = tally_counter_str(counters, words[i]);
		levels[i] = tally_gauge(gauges, &words[i], 1);
	}
}

static void update_row(enum row row, uint32_t column, int64_t amount)
{
	const char *key[] = { "word", words[column] };

	if (row == ROW_HANDLES)
		tally_add(handles[column], amount);
	else if (row == ROW_STRINGS)
		tally_add(tally_counter_labels(strings, key, 2), amount);
	else if (row == ROW_STEPPED)
		tally_add(tally_counter_str(stepped, words[column]), amount);
	else if (row == ROW_SITE)
		TALLY_ADD("site", amount);
	else if (row == ROW_HISTOGRAM)
		tally_observe(histogram, (uint64_t)amount);
	else
		tally_gauge_add(levels[column], row == ROW_RAISED ? amount : -amount);
}

static void update_a_row(struct writer *writer)
{
	uint32_t row = pick(writer, ROWS), column = pick(writer, COLUMNS);
	volatile struct entry *entry = &writer->account->rows[row][column];

	entry->most++;
	update_row(row, column, (int64_t)amounts[column]);
	entry->least++;
}

/* What a death leaves open here does not matter: the share goes with the process. */
static void update_the_share(struct writer *writer)
{
	struct tally_gauge gauge = tally_gauge(live, &words[writer->number], 1);
	volatile int64_t *share = &writer->seat->shares[writer->number];
	int64_t amount = (int64_t)pick(writer, 201) - 100;

	if (pick(writer, 4096)) {
		tally_gauge_add(gauge, amount);
		*share += amount;
	} else {
		tally_gauge_set(gauge, amount);
		*share = amount;
	}
}

static void add_to_key(struct writer *writer, uint32_t key)
{
	volatile struct entry *entry = &writer->account->fresh[key % FRESH_KEYS];

	entry->most++;
	tally_add(tally_counter_int(writer->fresh, key % FRESH_KEYS), 1);
	entry->least++;
}

/* All writers go for the newest key, so they race to be its first. */
void add_a_new_key(struct writer *writer)
{
	add_to_key(writer, __atomic_add_fetch(&writer->books->newest_key, 1, __ATOMIC_RELAXED));
}

static void close_entry(volatile struct entry *entry, uint32_t belief_before, uint32_t belief_after)
{
	if (belief_before != belief_after)
		return;
	entry->least += belief_after % BELIEFS == ON;
	entry->most -= belief_after % BELIEFS == OFF;
}

void call_a_place(struct writer *writer)
{
	const volatile uint32_t *beliefs = writer->seat->beliefs;
	uint32_t rule = pick(writer, RULE_ALL), column = pick(writer, COLUMNS);
	uint32_t of_rule = beliefs[rule], of_all = beliefs[RULE_ALL];
	volatile struct entry *own = &writer->account->calls[rule][of_rule % BELIEFS][column];
	volatile struct entry *all = &writer->account->all_calls[rule][of_rule % BELIEFS];

	own->most++;
	all->most++;
	places[rule][of_rule % BELIEFS](column, amounts[column], words[column]);
	close_entry(own, of_rule, beliefs[rule]);
	close_entry(all, of_all, beliefs[RULE_ALL]);
}

void update_anything(struct writer *writer)
{
	uint32_t choice = pick(writer, 16);

	if (choice < 7)
		update_a_row(writer);
	else if (choice < 13)
		call_a_place(writer);
	else if (choice < 15)
		add_to_key(writer, writer->books->newest_key);
	else
		update_the_share(writer);
	writer->account->updates++;
}
