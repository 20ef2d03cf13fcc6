#include "agent/systemd/bus_maps.h"

#include <errno.h>

#include "util/text.h"

/* A bus hangs up on whoever sends it a message of over 32 MiB. */
#define MOST_REPLY_BYTES ((size_t)30 << 20)
#define SERIES_BYTES 40 /* at most, without the key and buckets */
#define PART_BYTES 8	/* at most, for a string's length and padding */
#define BUCKET_BYTES 16

/* sd-bus refuses Unicode's noncharacters, though they are valid UTF-8. */
static bool is_noncharacter(uint32_t character)
{
	return (character >= 0xfdd0 && character <= 0xfdef) || (character & 0xfffe) == 0xfffe;
}

char *bus_text(const char *text)
{
	size_t length = strlen(text), size;
	char *safe = xreallocarray(NULL, length + 1, TEXT_ESCAPE_GROWTH), *to = safe;
	uint32_t character;

	for (size_t at = 0; at < length; at += size ? size : 1) {
		size = text_decode(text + at, length - at, &character);
		if (size && is_noncharacter(character))
			size = 0;
		to = size ? mempcpy(to, text + at, size)
			  : text_escape_into(to, text + at, 1, TEXT_ESCAPE_INVALID);
	}
	*to = '\0';
	return safe;
}

void bus_append_text(sd_bus_message *reply, const char *text)
{
	char *safe = bus_text(text);

	bus_append(reply, "s", safe);
	free(safe);
}

static void append_shape(sd_bus_message *reply, const struct snapshot_map *map)
{
	bus_append(reply, "s", snapshot_kind_names[map->kind]);
	bus_begin(reply, 'a', "s");
	for (size_t i = 0; i < map->label_count; i++)
		bus_append_text(reply, map->labels[i]);
	bus_end(reply);
}

static int collect(void *open, const struct map_reading *wanted, struct snapshot_map **added)
{
	return open_maps_collect(open, wanted, added);
}

int bus_append_list(sd_bus_message *reply, struct open_maps *open, struct error *error)
{
	struct named_maps maps = { .options.info_only = true, .collect = collect, .context = open };
	struct snapshot snapshot = { 0 };
	int err = named_maps_add_own(&maps, error);

	named_maps_read(&maps, &snapshot);
	bus_begin(reply, 'a', "(ssas)");
	vector_each(map, &snapshot.maps) {
		bus_begin(reply, 'r', "ssas");
		bus_append_text(reply, (*map)->name);
		append_shape(reply, *map);
		bus_end(reply);
	}
	bus_end(reply);
	snapshot_free(&snapshot);
	named_maps_free(&maps);
	return err;
}

static void append_series(sd_bus_message *reply, const struct snapshot_map *map,
			  const struct series *series)
{
	const struct series_detail *detail = series_detail(series);
	const char *part = series->key;

	bus_begin(reply, 'r', BUS_SERIES_TYPE);
	bus_begin(reply, 'a', "s");
	for (size_t i = 0; i < map->label_count; i++, part = series_next_part(part))
		bus_append_text(reply, part);
	bus_end(reply);
	bus_append(reply, "xtu", (int64_t)series->value, (uint64_t)detail->sum, series->flags);
	bus_begin(reply, 'a', "(tt)");
	for (size_t i = 0; i < detail->bucket_count; i++)
		bus_append(reply, "(tt)", detail->buckets[i].highest, detail->buckets[i].count);
	bus_end(reply);
	bus_end(reply);
}

static size_t reply_bytes(const struct snapshot_map *map)
{
	size_t bytes = 0;

	vector_each(series, &map->series) {
		/* A noncharacter begins with such a byte, and is spelt out. */
		for (uint32_t i = 0; i < series->key_size; i++)
			bytes += (unsigned char)series->key[i] >= 0xef ? 4 * TEXT_ESCAPE_GROWTH : 1;
		bytes += SERIES_BYTES + map->label_count * PART_BYTES +
			 series_detail(series)->bucket_count * BUCKET_BYTES;
	}
	return bytes;
}

static void append_values(sd_bus_message *reply, const struct snapshot_map *map)
{
	append_shape(reply, map);
	bus_append(reply, "t", map->dropped);
	bus_begin(reply, 'a', "(" BUS_SERIES_TYPE ")");
	vector_each(series, &map->series)
		append_series(reply, map, series);
	bus_end(reply);
}

int bus_append_map(sd_bus_message *reply, struct open_maps *open, const char *name,
		   struct error *error)
{
	struct snapshot snapshot = { 0 };
	struct map_reading wanted = { .name = name, .snapshot = &snapshot };
	struct snapshot_map *map;
	int err = open_maps_collect(open, &wanted, &map);

	if (err)
		named_map_error(error, name, err);
	else if (reply_bytes(map) > MOST_REPLY_BYTES)
		err = error_set(
			error, -ENOBUFS,
			"'%s' has %zu series, more than the %d MiB of a D-Bus reply hold; read it from /metrics or with 'tally show'",
			name, map->series.count, (int)(MOST_REPLY_BYTES >> 20));
	else
		append_values(reply, map);
	snapshot_free(&snapshot);
	return err;
}
