#include "report/reader.h"

#include <tally/tally.h>

#include "report/json_walker.h"

#define MAX_LABELS (TALLY_LABELS_MAX + 2) /* a source, and a CPU or node */

struct reader {
	struct json_walker walker;
	struct snapshot *snapshot;
	struct dictionary maps; /* by name */
	struct buffer key;

	/* Of the document being read. */
	bool has_version, has_maps, has_time;
	bool in_unobserved;

	/* Of the map being read, whose members may come in any order. */
	struct json_object *members;
	struct buffer labels;
	size_t label_count;
	struct snapshot_map rows;
	size_t parts;
	bool has_sums, has_values;
};

static struct json_object *member(struct json_object *object, const char *name, enum json_type type)
{
	struct json_object *value = json_object_object_get(object, name);

	return json_object_is_type(value, type) ? value : NULL;
}

static const char *string_member(struct json_object *object, const char *name)
{
	return json_object_get_string(member(object, name, json_type_string));
}

/* Adds a member that may be absent. */
static int add_count(struct reader *reader, struct json_object *object, const char *name,
		     uint64_t *total)
{
	struct json_object *value = json_object_object_get(object, name);

	if (value &&
	    (!json_object_is_type(value, json_type_int) || json_object_get_int64(value) < 0))
		return walker_fail_member(&reader->walker, name, "a count");
	*total += json_object_get_uint64(value);
	return 0;
}

/* A list of strings, on its way to a buffer. */
struct strings {
	struct json_walker *walker;
	const char *name;
	struct buffer *to;
	size_t count;
};

static int fail_as_no_strings(const struct strings *strings)
{
	return walker_fail_member(strings->walker, strings->name, "a list of strings");
}

static int add_string(void *context, const char *text, size_t length)
{
	struct strings *strings = context;

	if (memchr(text, '\0', length))
		return fail_as_no_strings(strings);
	if (++strings->count > MAX_LABELS)
		return walker_fail(strings->walker, "\"%s\" has at most %d strings", strings->name,
				   MAX_LABELS);
	key_add_part(strings->to, text, length);
	return 0;
}

static int visit_string(void *context, const char *name)
{
	struct strings *strings = context;

	(void)name;
	return walker_is_at(strings->walker, '"')
		       ? walker_string(strings->walker, add_string, strings)
		       : fail_as_no_strings(strings);
}

static int read_strings(struct reader *reader, const char *name, struct buffer *to, size_t *count)
{
	struct strings strings = { &reader->walker, name, to, 0 };
	int err;

	to->size = 0;
	err = walker_is_at(&reader->walker, '[')
		      ? walker_array(&reader->walker, visit_string, &strings)
		      : fail_as_no_strings(&strings);
	*count = strings.count;
	return err;
}

enum number {
	NUMBER_VALUE,
	NUMBER_COUNT,
	NUMBER_SUM,
	/* The rest may be absent, and are never negative. */
	NUMBER_UNFINISHED,
	NUMBER_UNREADABLE,
	NUMBERS,
};

static const char *const number_names[NUMBERS] = { "value", "count", "sum", "unfinished",
						   "unreadable" };

/* The members of a series so far. Its key is in reader->key. */
struct row {
	struct reader *reader;
	size_t parts;
	bool has_key, has[NUMBERS];
	__int128 numbers[NUMBERS];
	uint32_t flags;
};

static int fail_as_no_number(struct reader *reader, enum number number)
{
	return walker_fail_member(&reader->walker, number_names[number],
				  number < NUMBER_UNFINISHED ? "a 64-bit integer" : "a count");
}

static int visit_series_member(void *context, const char *name)
{
	struct row *row = context;
	struct reader *reader = row->reader;
	struct json_object *value;
	int err;

	if (strcmp(name, "key") == 0) {
		row->has_key = true;
		return read_strings(reader, name, &reader->key, &row->parts);
	}
	for (enum number number = 0; number < NUMBERS; number++) {
		if (strcmp(name, number_names[number]) != 0)
			continue;
		row->has[number] = walker_integer(&reader->walker, &row->numbers[number]) &&
				   (number < NUMBER_UNFINISHED || row->numbers[number] >= 0);
		return row->has[number] ? 0 : fail_as_no_number(reader, number);
	}
	err = walker_value(&reader->walker, &value);
	for (size_t bit = 0; bit < ARRAY_SIZE(series_flag_names); bit++)
		if (strcmp(name, series_flag_names[bit]) == 0 && json_object_get_boolean(value))
			row->flags |= 1U << bit;
	json_object_put(value);
	return err;
}

static void add_row(struct reader *reader, const struct row *row)
{
	struct series *series = snapshot_append(&reader->rows, reader->key.bytes, reader->key.size);
	bool is_histogram = row->has[NUMBER_COUNT];

	reader->parts = row->parts;
	reader->has_sums |= is_histogram;
	reader->has_values |= !is_histogram;
	series->flags = row->flags;
	series->value = row->numbers[is_histogram ? NUMBER_COUNT : NUMBER_VALUE];
	if (is_histogram || row->numbers[NUMBER_UNFINISHED] || row->numbers[NUMBER_UNREADABLE])
		*snapshot_detail(&reader->rows, series) = (struct series_detail){
			.sum = row->numbers[NUMBER_SUM],
			.unfinished = (uint64_t)row->numbers[NUMBER_UNFINISHED],
			.unreadable = (uint64_t)row->numbers[NUMBER_UNREADABLE],
		};
}

static int visit_series(void *context, const char *name)
{
	struct reader *reader = context;
	struct row row = { .reader = reader };
	int err = walker_object(&reader->walker, visit_series_member, &row);
	enum number needed = row.has[NUMBER_COUNT] ? NUMBER_SUM : NUMBER_VALUE;

	(void)name;
	if (err)
		return err;
	if (!row.has_key)
		return fail_as_no_strings(&(struct strings){ &reader->walker, .name = "key" });
	if (reader->rows.series.count && row.parts != reader->parts)
		return walker_fail(&reader->walker,
				   "this key has %zu parts, and the one before %zu", row.parts,
				   reader->parts);
	if (!row.has[needed])
		return fail_as_no_number(reader, needed);
	add_row(reader, &row);
	return 0;
}

static bool is_needed(const char *name)
{
	static const char *const needed[] = { "name",	 "kind",    "unit", "scale",
					      "dropped", "omitted", "bytes" };

	for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
		if (strcmp(name, needed[i]) == 0)
			return true;
	return false;
}

static int visit_map_member(void *context, const char *name)
{
	struct reader *reader = context;
	struct json_object *value = NULL;
	int err;

	if (strcmp(name, "series") == 0)
		err = walker_array(&reader->walker, visit_series, reader);
	else if (strcmp(name, "labels") == 0)
		err = read_strings(reader, name, &reader->labels, &reader->label_count);
	else if (is_needed(name))
		err = walker_value(&reader->walker, &value);
	else
		return walker_skip(&reader->walker);
	json_object_object_add(reader->members, name, value);
	return err;
}

static struct snapshot_map *find_or_add_map(struct reader *reader, const char *name,
					    enum snapshot_kind kind)
{
	size_t label_count = reader->label_count;
	struct dictionary_entry *entry = dictionary_add(&reader->maps, name, strlen(name), NULL);
	const char *unit = string_member(reader->members, "unit"), **labels;
	struct snapshot_map *map;

	if (entry->pointer)
		return entry->pointer;
	labels = xcalloc(label_count, sizeof(*labels));
	for (size_t i = 0; i < label_count; i++)
		labels[i] = i ? series_next_part(labels[i - 1]) : reader->labels.bytes;
	entry->pointer = map = snapshot_add_map(reader->snapshot, name, kind, labels, label_count);
	free(labels);
	if (unit && strcmp(unit, "nanoseconds") == 0)
		map->unit = SNAPSHOT_NANOSECONDS;
	map->scale = json_object_get_double(json_object_object_get(reader->members, "scale"));
	return map;
}

/* Intervals add up, but of a gauge only the last reading counts. */
static int add_rows(struct reader *reader, struct snapshot_map *map)
{
	int err = add_count(reader, reader->members, "dropped", &map->dropped);

	if (map->kind == SNAPSHOT_GAUGE) {
		map->series.count = 0;
		snapshot_forget_index(map);
	}
	if (!map->series.count) {
		__auto_type empty = map->series;

		map->series = reader->rows.series;
		reader->rows.series = empty;
		snapshot_merge_equal(map);
	}
	vector_each(row, &reader->rows.series) {
		struct series *known = snapshot_find(map, row);

		if (known)
			snapshot_add_series(map, known, row);
		else
			vector_push(&map->series, *row);
	}
	return err ?: add_count(reader, reader->members, "omitted", &map->omitted);
}

static int finish_map(struct reader *reader)
{
	const char *name = string_member(reader->members, "name");
	const char *kind_name = string_member(reader->members, "kind");
	enum snapshot_kind kind = 0;
	struct snapshot_map *map;

	if (!name || !kind_name || !json_object_object_get_ex(reader->members, "series", NULL))
		return walker_fail(&reader->walker,
				   "a map needs \"name\", \"kind\" and \"series\"");
	/* Every series would seem to be gone, and a check for growth would pass. */
	if (json_object_object_get_ex(reader->members, "bytes", NULL))
		return walker_fail(&reader->walker, "a report made with --info holds no values");
	while (strcmp(kind_name, snapshot_kind_names[kind]) != 0)
		if (++kind == ARRAY_SIZE(snapshot_kind_names))
			return walker_fail(&reader->walker, "unknown kind '%s'", kind_name);
	if (!json_object_object_get_ex(reader->members, "labels", NULL))
		return fail_as_no_strings(&(struct strings){ &reader->walker, .name = "labels" });
	map = find_or_add_map(reader, name, kind);
	if (map->kind != kind || (reader->rows.series.count && reader->parts != map->label_count) ||
	    (kind == SNAPSHOT_HISTOGRAM ? reader->has_values : reader->has_sums))
		return walker_fail(&reader->walker,
				   "the series of '%s' do not fit its kind and labels", name);
	return add_rows(reader, map);
}

static int visit_map(void *context, const char *name)
{
	struct reader *reader = context;
	int err;

	(void)name;
	reader->members = json_object_new_object();
	reader->rows.series.count = 0;
	reader->has_sums = reader->has_values = false;
	err = walker_object(&reader->walker, visit_map_member, reader) ?: finish_map(reader);
	json_object_put(reader->members);
	return err;
}

static int read_value(struct reader *reader, int (*read)(struct reader *, struct json_object *))
{
	struct json_object *value;
	int err = walker_value(&reader->walker, &value) ?: read(reader, value);

	json_object_put(value);
	return err;
}

static int read_remark(struct reader *reader, struct json_object *item)
{
	const char *subject = string_member(item, reader->in_unobserved ? "program" : "event");
	const char *reason = string_member(item, "reason");
	uint64_t count = 0;

	if (!subject || !reason || add_count(reader, item, "count", &count))
		return walker_fail(&reader->walker, "\"%s\" has a faulty entry",
				   reader->in_unobserved ? "unobserved" : "skipped");
	if (reader->in_unobserved)
		snapshot_unobserved(reader->snapshot, subject, count, reason);
	else
		snapshot_skip(reader->snapshot, subject, reason);
	return 0;
}

static int visit_remark(void *context, const char *name)
{
	(void)name;
	return read_value(context, read_remark);
}

static int read_version(struct reader *reader, struct json_object *value)
{
	reader->has_version = true;
	if (json_object_get_double(value) != 1)
		return walker_fail(&reader->walker, "the report has version %s, and 1 is known",
				   json_object_to_json_string(value));
	return 0;
}

static int visit_member(void *context, const char *name)
{
	struct reader *reader = context;

	if (strcmp(name, "maps") == 0) {
		reader->has_maps = true;
		return walker_array(&reader->walker, visit_map, reader);
	}
	reader->in_unobserved = strcmp(name, "unobserved") == 0;
	if (reader->in_unobserved || strcmp(name, "skipped") == 0)
		return walker_is_at(&reader->walker, '[')
			       ? walker_array(&reader->walker, visit_remark, reader)
			       : walker_fail_member(&reader->walker, name, "a list");
	if (strcmp(name, "version") == 0)
		return read_value(reader, read_version);
	reader->has_time |= strcmp(name, "time") == 0;
	return walker_skip(&reader->walker);
}

static int read_documents(struct reader *reader)
{
	struct json_walker *walker = &reader->walker;

	if (!walker_has_more(walker))
		return walker_fail(walker, "the file is empty");
	for (bool first = true; walker_has_more(walker); first = false) {
		bool in_stream = reader->has_time;
		int err;

		reader->has_version = reader->has_maps = reader->has_time = false;
		err = walker_object(walker, visit_member, reader);
		if (err)
			return err;
		if (!reader->has_version || !reader->has_maps)
			return walker_fail(walker,
					   "not a report: it needs \"version\" and \"maps\"");
		if (!first && !(in_stream && reader->has_time))
			return walker_fail(walker,
					   "a second report, but not a stream of intervals");
	}
	return 0;
}

int report_read(struct snapshot *snapshot, const char *path, struct error *error)
{
	struct reader reader = { .snapshot = snapshot, .rows.arena = &snapshot->arena };
	int err = walker_open(&reader.walker, path, error) ?: read_documents(&reader);

	walker_close(&reader.walker);
	dictionary_free(&reader.maps);
	vector_free(&reader.rows.series);
	free(reader.key.bytes);
	free(reader.labels.bytes);
	return err;
}
