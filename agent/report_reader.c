#include "agent/report_reader.h"

#include "agent/json_walker.h"

struct reader {
	struct json_walker walker;
	struct snapshot *snapshot;
	struct dictionary maps; /* by name */
	struct key_buffer key;

	/* Of the document being read. */
	bool has_version, has_maps, has_time;

	/* Of the map being read, whose members may come in any order. */
	struct json_object *members;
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

/* json-c silently gives the nearest limit for a number beyond it. */
static bool was_clamped(const struct reader *reader, wide_int number)
{
	const struct json_walker *walker = &reader->walker;
	const char *limit = number < 0 ? "-9223372036854775808" : "18446744073709551615";

	return (number == INT64_MIN || number == UINT64_MAX) &&
	       !memmem(walker->value, (size_t)(walker->at - walker->value), limit, strlen(limit));
}

static int get_integer(struct reader *reader, struct json_object *object, const char *name,
		       wide_int *number)
{
	struct json_object *value = member(object, name, json_type_int);

	*number = json_object_get_int64(value);
	if (*number > 0)
		*number = json_object_get_uint64(value);
	if (!value || was_clamped(reader, *number))
		return walker_fail(&reader->walker, "\"%s\" must be a 64-bit integer", name);
	return 0;
}

/* Adds a member that may be absent. */
static int add_count(struct reader *reader, struct json_object *object, const char *name,
		     uint64_t *total)
{
	struct json_object *value = json_object_object_get(object, name);

	if (value &&
	    (!json_object_is_type(value, json_type_int) || json_object_get_int64(value) < 0))
		return walker_fail(&reader->walker, "\"%s\" must be a count", name);
	*total += json_object_get_uint64(value);
	return 0;
}

/* Leaves the strings in reader->key. */
static int read_strings(struct reader *reader, struct json_object *object, const char *name,
			size_t *count)
{
	struct json_object *array = member(object, name, json_type_array);
	size_t length = array ? json_object_array_length(array) : 0;

	reader->key.size = 0;
	for (*count = 0; *count < length; ++*count) {
		struct json_object *part = json_object_array_get_idx(array, *count);
		const char *text = json_object_get_string(part);

		if (!json_object_is_type(part, json_type_string) ||
		    strlen(text) != (size_t)json_object_get_string_len(part))
			break;
		key_add_part(&reader->key, text, strlen(text));
	}
	if (!array || *count < length)
		return walker_fail(&reader->walker, "\"%s\" must be a list of strings", name);
	return 0;
}

static int read_values(struct reader *reader, struct json_object *object, struct series *series)
{
	int err;

	for (size_t bit = 0; bit < ARRAY_SIZE(series_flag_names); bit++)
		if (json_object_get_boolean(json_object_object_get(object, series_flag_names[bit])))
			series->flags |= 1U << bit;
	if (!json_object_object_get(object, "count")) {
		reader->has_values = true;
		return get_integer(reader, object, "value", &series->value);
	}
	reader->has_sums = true;
	err = get_integer(reader, object, "count", &series->value);
	return err ? err
		   : get_integer(reader, object, "sum",
				 &snapshot_detail(&reader->rows, series)->sum);
}

static int read_series(struct reader *reader, struct json_object *object)
{
	uint64_t unfinished = 0, unreadable = 0;
	struct series *series;
	size_t parts;
	int err = read_strings(reader, object, "key", &parts);

	if (err)
		return err;
	if (reader->rows.series.count && parts != reader->parts)
		return walker_fail(&reader->walker,
				   "this key has %zu parts, and the one before %zu", parts,
				   reader->parts);
	reader->parts = parts;
	series = snapshot_append(&reader->rows, reader->key.bytes, reader->key.size);
	err = add_count(reader, object, "unfinished", &unfinished);
	if (!err)
		err = add_count(reader, object, "unreadable", &unreadable);
	if (unfinished || unreadable) {
		snapshot_detail(&reader->rows, series)->unfinished = unfinished;
		series->detail->unreadable = unreadable;
	}
	return err ?: read_values(reader, object, series);
}

static int visit_series(void *context, const char *name)
{
	struct reader *reader = context;
	struct json_object *object;
	int err = walker_value(&reader->walker, &object) ?: read_series(reader, object);

	(void)name;
	json_object_put(object);
	return err;
}

static int visit_map_member(void *context, const char *name)
{
	struct reader *reader = context;
	struct json_object *value = NULL;
	int err = strcmp(name, "series") == 0 ? walker_array(&reader->walker, visit_series, reader)
					      : walker_value(&reader->walker, &value);

	json_object_object_add(reader->members, name, value);
	return err;
}

/* The labels are in reader->key. */
static struct snapshot_map *find_or_add_map(struct reader *reader, const char *name,
					    enum snapshot_kind kind, size_t label_count)
{
	struct dictionary_entry *entry = dictionary_add(&reader->maps, name, strlen(name), NULL);
	const char *unit = string_member(reader->members, "unit"), **labels;
	struct snapshot_map *map;

	if (entry->pointer)
		return entry->pointer;
	labels = xcalloc(label_count, sizeof(*labels));
	for (size_t i = 0; i < label_count; i++)
		labels[i] = i ? series_next_part(labels[i - 1]) : reader->key.bytes;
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
	size_t label_count;
	int err;

	if (!name || !kind_name || !json_object_object_get_ex(reader->members, "series", NULL))
		return walker_fail(&reader->walker,
				   "a map needs \"name\", \"kind\" and \"series\"");
	/* Every series would seem to be gone, and a check for growth would pass. */
	if (json_object_object_get_ex(reader->members, "bytes", NULL))
		return walker_fail(&reader->walker, "a report made with --info holds no values");
	while (strcmp(kind_name, snapshot_kind_names[kind]) != 0)
		if (++kind == ARRAY_SIZE(snapshot_kind_names))
			return walker_fail(&reader->walker, "unknown kind '%s'", kind_name);
	err = read_strings(reader, reader->members, "labels", &label_count);
	if (err)
		return err;
	map = find_or_add_map(reader, name, kind, label_count);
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

static int read_remarks(struct reader *reader, const char *name, struct json_object *list)
{
	bool unobserved = strcmp(name, "unobserved") == 0;

	if (!json_object_is_type(list, json_type_array))
		return walker_fail(&reader->walker, "\"%s\" must be a list", name);
	for (size_t i = 0; i < json_object_array_length(list); i++) {
		struct json_object *item = json_object_array_get_idx(list, i);
		const char *subject = string_member(item, unobserved ? "program" : "event");
		const char *reason = string_member(item, "reason");
		uint64_t count = 0;

		if (!subject || !reason || add_count(reader, item, "count", &count))
			return walker_fail(&reader->walker, "\"%s\" has a faulty entry", name);
		if (unobserved)
			snapshot_unobserved(reader->snapshot, subject, count, reason);
		else
			snapshot_skip(reader->snapshot, subject, reason);
	}
	return 0;
}

static int read_member(struct reader *reader, const char *name, struct json_object *value)
{
	if (strcmp(name, "skipped") == 0 || strcmp(name, "unobserved") == 0)
		return read_remarks(reader, name, value);
	reader->has_time |= strcmp(name, "time") == 0;
	if (strcmp(name, "version") != 0)
		return 0;
	reader->has_version = true;
	if (json_object_get_double(value) != 1)
		return walker_fail(&reader->walker, "the report has version %s, and 1 is known",
				   json_object_to_json_string(value));
	return 0;
}

static int visit_member(void *context, const char *name)
{
	struct reader *reader = context;
	struct json_object *value;
	int err;

	if (strcmp(name, "maps") == 0) {
		reader->has_maps = true;
		return walker_array(&reader->walker, visit_map, reader);
	}
	err = walker_value(&reader->walker, &value) ?: read_member(reader, name, value);
	json_object_put(value);
	return err;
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
	return err;
}
