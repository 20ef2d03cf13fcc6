#include "report/snapshot.h"

#include "report/names.h"
#include "util/text.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

const char *const snapshot_kind_names[] = { "counter", "gauge", "histogram" };
const char *const series_flag_names[] = { "overflow", "underflow", "new", "gone" };

/* Copies the bytes as valid UTF-8, and updates their size. */
static const char *copy_mended(struct arena *arena, const char *text, size_t *size)
{
	char *copy;

	if (text_is_utf8(text, *size))
		return arena_copy(arena, text, *size);
	copy = arena_alloc(arena, *size * TEXT_ESCAPE_GROWTH);
	*size = (size_t)(text_escape_into(copy, text, *size, TEXT_ESCAPE_INVALID) - copy);
	return copy;
}

const char *snapshot_text(struct arena *arena, const char *text)
{
	size_t size = strlen(text) + 1;

	return copy_mended(arena, text, &size);
}

/* Both texts, as valid UTF-8 and laid out as a key. The caller frees the bytes. */
static struct buffer remark_key(const struct snapshot_remark *remark)
{
	const char *const parts[] = { remark->subject, remark->text };
	struct buffer key = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		size_t size = strlen(parts[i]) + 1;
		char *end = text_escape_into(buffer_room(&key, size * TEXT_ESCAPE_GROWTH), parts[i],
					     size, TEXT_ESCAPE_INVALID);

		key.size = (size_t)(end - key.bytes);
	}
	return key;
}

bool snapshot_has_remark(const struct snapshot_remarks *remarks, const struct snapshot_remark *like)
{
	struct buffer key = remark_key(like);
	bool found = dictionary_find(&remarks->seen, key.bytes, key.size);

	free(key.bytes);
	return found;
}

/* Its texts are those of the dictionary's key, so one that is made again takes no memory. */
static void add_remark(struct snapshot_remarks *remarks, struct snapshot_remark remark)
{
	struct buffer key = remark_key(&remark);
	bool added;
	struct dictionary_entry *entry =
		dictionary_add(&remarks->seen, key.bytes, key.size, &added);

	if (added) {
		entry->number = remarks->list.count;
		vector_push(&remarks->list, (struct snapshot_remark){
						    entry->key, series_next_part(entry->key), 0 });
	}
	remarks->list.items[entry->number].count += remark.count;
	free(key.bytes);
}

void snapshot_skip(struct snapshot *snapshot, const char *event, const char *reason)
{
	add_remark(&snapshot->skipped, (struct snapshot_remark){ event, reason, 1 });
}

void snapshot_unobserved(struct snapshot *snapshot, const char *program, uint64_t count,
			 const char *reason)
{
	add_remark(&snapshot->unobserved, (struct snapshot_remark){ program, reason, count });
}

void snapshot_note(struct snapshot *snapshot, const char *event, const char *text)
{
	add_remark(&snapshot->notes, (struct snapshot_remark){ event, text, 1 });
}

void snapshot_note_count(struct snapshot *snapshot, const char *event, uint64_t count,
			 const char *format, ...)
{
	va_list arguments;
	char *what, *text;

	if (!count)
		return;
	va_start(arguments, format);
	what = xvasprintf(format, arguments);
	va_end(arguments);
	text = xasprintf("%ju %s", (uintmax_t)count, what);
	snapshot_note(snapshot, event, text);
	free(what);
	free(text);
}

static void free_remarks(struct snapshot_remarks *remarks)
{
	vector_free(&remarks->list);
	dictionary_free(&remarks->seen);
}

static bool has_repeated_label(const struct snapshot_map *map)
{
	for (size_t i = 1; i < map->label_count; i++)
		for (size_t j = 0; j < i; j++)
			if (strcmp(map->labels[i], map->labels[j]) == 0)
				return true;
	return false;
}

static void tell_labels_apart(struct snapshot_map *map)
{
	struct names taken = { 0 };

	for (size_t i = 0; i < map->label_count; i++) {
		char *label = names_take(&taken, map->labels[i], NULL);

		map->labels[i] = arena_string(map->arena, label);
		free(label);
	}
	names_free(&taken);
}

struct snapshot_map *snapshot_add_map(struct snapshot *snapshot, const char *name,
				      enum snapshot_kind kind, const char *const *labels,
				      size_t label_count)
{
	struct arena *arena = &snapshot->arena;
	struct snapshot_map *map = arena_alloc(arena, sizeof(*map));

	*map = (struct snapshot_map){
		.name = snapshot_text(arena, name),
		.kind = kind,
		.labels = arena_alloc(arena, label_count * sizeof(*labels)),
		.label_count = label_count,
		.arena = arena,
	};
	for (size_t i = 0; i < label_count; i++)
		map->labels[i] = snapshot_text(arena, labels[i]);
	if (has_repeated_label(map))
		tell_labels_apart(map);
	return *vector_push(&snapshot->maps, map);
}

void snapshot_forget_index(struct snapshot_map *map)
{
	free(map->index);
	map->index = NULL;
	map->index_size = map->indexed = 0;
}

void snapshot_drop_last_map(struct snapshot *snapshot)
{
	struct snapshot_map *map = snapshot->maps.items[--snapshot->maps.count];

	snapshot_forget_index(map);
	vector_free(&map->series);
	vector_free(&map->shares);
}

void snapshot_free(struct snapshot *snapshot)
{
	while (snapshot->maps.count)
		snapshot_drop_last_map(snapshot);
	vector_free(&snapshot->maps);
	vector_free(&snapshot->measures);
	free_remarks(&snapshot->skipped);
	free_remarks(&snapshot->unobserved);
	free_remarks(&snapshot->notes);
	arena_free(&snapshot->arena);
	*snapshot = (struct snapshot){ 0 };
}

void snapshot_reserve(struct snapshot_map *map, size_t count)
{
	if (map->series.count + count <= map->series.room)
		return;
	map->series.room = map->series.count + count;
	map->series.items =
		xrealloc_bulk(map->series.items, map->series.room, sizeof(struct series));
}

static void set_key(struct snapshot_map *map, struct series *series, const char *key, size_t size)
{
	size_t given = size;

	series->key = copy_mended(map->arena, key, &size);
	series->key_size = (uint32_t)size;
	map->keys_mended |= size != given;
}

struct series *snapshot_append(struct snapshot_map *map, const char *key, size_t key_size)
{
	struct series *series = vector_push(&map->series, (struct series){ 0 });

	set_key(map, series, key, key_size);
	return series;
}

struct series_slot {
	uint32_t position; /* plus one, or zero */
	uint32_t hash;	   /* spares a search the memory of the series that it passes */
};

static uint32_t hash_of(const struct series *series)
{
	return (uint32_t)XXH3_64bits(series->key, series->key_size);
}

/* The slot that holds the key, or the free one where it belongs. */
static struct series_slot *find_slot(const struct snapshot_map *map, const struct series *like)
{
	uint32_t hash = hash_of(like);

	for (size_t at = hash;; at++) {
		struct series_slot *slot = &map->index[at & (map->index_size - 1)];

		if (!slot->position)
			slot->hash = hash;
		if (!slot->position ||
		    (slot->hash == hash &&
		     series_same_key(&map->series.items[slot->position - 1], like)))
			return slot;
	}
}

/* For a loop that looks up each of the map's series: asks early for a later one's slot. */
static void prefetch_slot(const struct snapshot_map *map, const struct series *series)
{
	const ptrdiff_t ahead = 8;

	if (map->series.items + map->series.count - series > ahead)
		__builtin_prefetch(&map->index[hash_of(series + ahead) & (map->index_size - 1)]);
}

static void make_empty_index(struct snapshot_map *map)
{
	snapshot_forget_index(map);
	for (map->index_size = 16; map->index_size <= 2 * map->series.count;)
		map->index_size *= 2;
	map->index = xrealloc_bulk(NULL, map->index_size, sizeof(*map->index));
	memset(map->index, 0, map->index_size * sizeof(*map->index));
}

/* As in the index: plus one, or zero. */
static uint32_t position_of(struct snapshot_map *map, const struct series *like)
{
	if (map->index_size <= 2 * map->series.count)
		make_empty_index(map);
	for (; map->indexed < map->series.count; map->indexed++)
		find_slot(map, &map->series.items[map->indexed])->position =
			(uint32_t)map->indexed + 1;
	return find_slot(map, like)->position;
}

struct series *snapshot_find(struct snapshot_map *map, const struct series *like)
{
	uint32_t position = position_of(map, like);

	return position ? &map->series.items[position - 1] : NULL;
}

void series_join_key(struct buffer *text, const struct series *series, const char *separator)
{
	buffer_add_text(text, "");
	for (size_t at = 0; at < series->key_size; at += strlen(series->key + at) + 1) {
		buffer_add_text(text, at ? separator : "");
		buffer_add_text(text, series->key + at);
	}
}

struct series *snapshot_series(struct snapshot_map *map, const char *const *parts)
{
	struct series wanted = { 0 };
	struct buffer key = { 0 };
	uint32_t position;

	for (size_t i = 0; i < map->label_count; i++)
		key_add_part(&key, parts[i], strlen(parts[i]));
	set_key(map, &wanted, key.bytes, key.size);
	free(key.bytes);
	position = position_of(map, &wanted);
	return position ? &map->series.items[position - 1] : vector_push(&map->series, wanted);
}

struct series_detail *snapshot_detail(struct snapshot_map *map, struct series *series)
{
	if (!series->detail)
		series->detail =
			arena_copy(map->arena, series_detail(series), sizeof(*series->detail));
	return series->detail;
}

static void add_buckets(struct arena *arena, struct series_detail *to,
			const struct series_detail *from)
{
	struct series_bucket *merged =
		xcalloc(to->bucket_count + from->bucket_count, sizeof(*merged));
	size_t count = 0;

	for (size_t i = 0, j = 0; i < to->bucket_count || j < from->bucket_count; count++) {
		int order = i == to->bucket_count ? 1 : -1;

		if (i < to->bucket_count && j < from->bucket_count)
			order = COMPARE(to->buckets[i].highest, from->buckets[j].highest);
		merged[count] = order <= 0 ? to->buckets[i++] : from->buckets[j++];
		if (order == 0)
			merged[count].count += from->buckets[j++].count;
	}
	if (count > to->bucket_count)
		to->buckets = arena_alloc(arena, count * sizeof(*merged));
	to->bucket_count = count;
	memcpy(to->buckets, merged, count * sizeof(*merged));
	free(merged);
}

void snapshot_add_series(struct snapshot_map *map, struct series *to, const struct series *from)
{
	struct series_detail *detail;

	to->value += from->value;
	to->flags |= from->flags;
	if (!from->detail)
		return;
	detail = snapshot_detail(map, to);
	detail->sum += from->detail->sum;
	detail->unfinished += from->detail->unfinished;
	detail->unreadable += from->detail->unreadable;
	if (from->detail->bucket_count)
		add_buckets(map->arena, detail, from->detail);
}

size_t snapshot_merge_equal(struct snapshot_map *map)
{
	size_t before = map->series.count;

	make_empty_index(map);
	vector_each(series, &map->series) {
		struct series_slot *slot = find_slot(map, series);

		prefetch_slot(map, series);
		if (slot->position) {
			snapshot_add_series(map, &map->series.items[slot->position - 1], series);
		} else {
			map->series.items[map->indexed++] = *series;
			slot->position = (uint32_t)map->indexed;
		}
	}
	map->series.count = map->indexed;
	return before - map->series.count;
}

bool snapshot_same_shape(const struct snapshot_map *a, const struct snapshot_map *b)
{
	if (a->kind != b->kind || a->unit != b->unit || a->scale != b->scale ||
	    a->may_fall != b->may_fall || a->label_count != b->label_count ||
	    a->bound_count != b->bound_count)
		return false;
	for (size_t i = 0; i < a->label_count; i++)
		if (strcmp(a->labels[i], b->labels[i]) != 0)
			return false;
	return !a->bound_count ||
	       memcmp(a->bounds, b->bounds, a->bound_count * sizeof(*a->bounds)) == 0;
}
