#include "cli/list_output.h"

#include <inttypes.h>

#include "report/format/sink.h"
#include "util/text.h"

#define REMARK_COLUMN 40

/* Gives the columns that the text took. */
static size_t put_text(struct sink *sink, const char *text, enum text_escapes escapes)
{
	size_t length = strlen(text);
	char *start = sink_room(sink, length * TEXT_ESCAPE_GROWTH);

	sink->at = text_escape_into(start, text, length, escapes);
	return text_width(start, (size_t)(sink->at - start));
}

/* Text of ours, then text of the program's. */
static size_t put(struct sink *sink, const char *lead, const char *text)
{
	sink_text(sink, lead);
	return strlen(lead) + put_text(sink, text, TEXT_ESCAPE_CONTROLS);
}

static void pad(struct sink *sink, size_t column, size_t to)
{
	sink_repeat(sink, ' ', column < to ? to - column : 1);
}

/* The first remark on a line starts a comment, and then `column` becomes zero. */
static void put_remark(struct sink *sink, size_t *column, const char *lead, const char *text)
{
	if (*column)
		pad(sink, *column, REMARK_COLUMN);
	sink_text(sink, *column ? " # " : "; ");
	put(sink, lead, text);
	*column = 0;
}

static void put_count(struct sink *sink, size_t *column, size_t count, const char *what)
{
	put_remark(sink, column, "", "");
	sink_integer(sink, count);
	sink_text(sink, what);
}

static void put_site(struct sink *sink, const struct listed_site *site)
{
	char address[40];

	snprintf(address, sizeof(address), "#   0x%" PRIx64 "  ", site->address);
	put(sink, address, site->description);
	if (site->refusal)
		put(sink, "; skipped: ", site->refusal);
	vector_each(variable, &site->variables) {
		put(sink, "\n#       ", variable->type);
		put(sink, sink->at[-1] == '*' ? "" : " ", variable->name);
		if (variable->refusal)
			put(sink, "    unreadable: ", variable->refusal);
	}
	sink_char(sink, '\n');
}

static void put_arguments(struct sink *sink, size_t *column, const struct listed_site *site)
{
	vector_each(variable, &site->variables) {
		if (variable == site->variables.items)
			put_remark(sink, column, "", variable->type);
		else
			put(sink, ", ", variable->type);
		put(sink, " ", variable->name);
	}
}

/* A line is a place that a rule takes, perhaps with a comment; or else all of it is a comment. */
static void put_place(struct sink *sink, const struct listed_place *place, bool detailed)
{
	size_t column = put(sink, place->countable ? "" : "# ", place->place);

	if (place->site_count > 1)
		put_count(sink, &column, place->site_count, " sites");
	if (place->inlined_count)
		put_count(sink, &column, place->inlined_count, " inlined");
	if (place->sites.count && !detailed)
		put_arguments(sink, &column, place->sites.items);
	if (place->refusal)
		put_remark(sink, &column,
			   place->countable ? "skipped: " : "cannot be counted: ", place->refusal);
	if (place->note)
		put_remark(sink, &column, "", place->note);
	sink_char(sink, '\n');
	if (detailed)
		vector_each(site, &place->sites)
			put_site(sink, site);
}

static void put_lines(struct sink *sink, const struct listing *listing)
{
	size_t width = 0;

	vector_each(line, &listing->lines)
		if (line->place && strlen(line->place) > width)
			width = strlen(line->place);
	vector_each(line, &listing->lines) {
		if (line == listing->lines.items || strcmp(line->file, line[-1].file) != 0) {
			put(sink, "\n# ", line->file);
			sink_char(sink, '\n');
		}
		pad(sink, put(sink, "", line->place ?: ""), width + 1);
		sink_text(sink, " # ");
		put_text(sink, line->text ?: "(no source)", TEXT_ESCAPE_LINES);
		if (line->refusal)
			put(sink, "  # skipped: ", line->refusal);
		sink_char(sink, '\n');
	}
}

static void put_listing(struct sink *sink, const struct listing *listing)
{
	put(sink, "# ", listing->search.module->path);
	sink_char(sink, '\n');
	vector_each(place, &listing->places)
		put_place(sink, place, listing->detailed);
	put_lines(sink, listing);
}

/* Writes a member if there is a value. `lead` is all that comes before the value. */
static void json_text(struct sink *sink, const char *lead, const char *value)
{
	if (!value)
		return;
	sink_text(sink, lead);
	sink_json(sink, value);
}

static void json_number(struct sink *sink, const char *lead, uint64_t value)
{
	sink_text(sink, lead);
	sink_integer(sink, value);
}

/* Writes the member `name`: an array, with an object for each item of a vector. */
#define json_array(sink, name, vector, write_members)                           \
	do {                                                                    \
		sink_text(sink, ", \"" name "\": [");                           \
		vector_each(item, vector) {                                     \
			sink_text(sink, item > (vector)->items ? ",\n{" : "{"); \
			write_members(sink, item);                              \
			sink_char(sink, '}');                                   \
		}                                                               \
		sink_char(sink, ']');                                           \
	} while (0)

static void json_variable(struct sink *sink, const struct listed_variable *variable)
{
	json_text(sink, "\"name\": ", variable->name);
	json_text(sink, ", \"type\": ", variable->type);
	json_text(sink, ", \"reason\": ", variable->refusal);
}

static void json_site(struct sink *sink, const struct listed_site *site)
{
	json_number(sink, "\"address\": ", site->address);
	json_text(sink, ", \"description\": ", site->description);
	json_text(sink, ", \"reason\": ", site->refusal);
	json_array(sink, "variables", &site->variables, json_variable);
}

static void json_place(struct sink *sink, const struct listed_place *place)
{
	json_text(sink, "\"place\": ", place->place);
	json_text(sink, ", \"kind\": ", place->kind);
	sink_text(sink, place->countable ? ", \"countable\": true" : ", \"countable\": false");
	json_text(sink, ", \"reason\": ", place->refusal);
	json_text(sink, ", \"note\": ", place->note);
	json_number(sink, ", \"site_count\": ", place->site_count);
	if (place->sites.count)
		json_array(sink, "sites", &place->sites, json_site);
}

static void json_line(struct sink *sink, const struct listed_line *line)
{
	json_text(sink, "\"file\": ", line->file);
	json_number(sink, ", \"line\": ", line->number);
	json_text(sink, ", \"text\": ", line->text);
	json_text(sink, ", \"place\": ", line->place);
	json_text(sink, ", \"reason\": ", line->refusal);
}

static void json_listing(struct sink *sink, const struct listing *listing)
{
	json_text(sink, "{\"path\": ", listing->search.module->path);
	json_array(sink, "places", &listing->places, json_place);
	json_array(sink, "lines", &listing->lines, json_line);
	sink_char(sink, '}');
}

int list_write(FILE *file, bool as_json, const struct listing *listings, size_t count)
{
	struct sink sink;

	sink_open(&sink, file);
	sink_text(&sink, as_json ? "{\"version\": 1, \"modules\": [\n" : "");
	for (size_t i = 0; i < count; i++) {
		sink_text(&sink, !i ? "" : as_json ? ",\n" : "\n");
		if (as_json)
			json_listing(&sink, &listings[i]);
		else
			put_listing(&sink, &listings[i]);
	}
	sink_text(&sink, as_json ? "]}\n" : "");
	return sink_close(&sink);
}
