#include "agent/lttng/fields.h"

#include <string.h>

#include "abi/operand.h"
#include "agent/process.h"
#include "probe/compile/upstream_types.h"
#include "probe/elf/markers.h"
#include "probe/elf/providers.h"

static void list_event(struct field_check *check, const char *event, int loglevel)
{
	dictionary_add(&check->listed, event, strlen(event), NULL)->number = (uint64_t)loglevel;
}

static void list_field(struct dictionary *fields, const char *event, const char *name,
		       uint64_t number)
{
	char *key = xasprintf("%s %s", event, name);

	dictionary_add(fields, key, strlen(key), NULL)->number = number;
	free(key);
}

static const struct dictionary_entry *find_field(const struct dictionary *fields, const char *event,
						 const char *name)
{
	char *key = xasprintf("%s %s", event, name);
	const struct dictionary_entry *entry = dictionary_find(fields, key, strlen(key));

	free(key);
	return entry;
}

static void list_size(struct field_check *check, const char *event, const char *name, uint64_t size,
		      bool is_signed)
{
	list_field(&check->sizes, event, name, is_signed ? -size : size);
}

void field_check_add(struct field_check *check, const struct tally_abi_field *field)
{
	list_event(check, field->event, field->loglevel);
	list_field(&check->listed, field->event, field->name, field->type);
}

/* Its filters cannot name the length of a sequence. */
static void list_tracepoint(struct field_check *check, const struct tracepoint *tracepoint)
{
	static const uint32_t types[] = {
		[FIELD_INTEGER] = TALLY_ABI_FIELD_INTEGER, [FIELD_STRING] = TALLY_ABI_FIELD_STRING,
		[FIELD_TEXT] = TALLY_ABI_FIELD_STRING,	   [FIELD_FLOAT] = TALLY_ABI_FIELD_FLOAT,
		[FIELD_ARRAY] = TALLY_ABI_FIELD_OTHER,
	};
	char *event = xasprintf("%s:%s", tracepoint->provider, tracepoint->name);

	list_event(check, event, tracepoint->loglevel);
	vector_each(field, &tracepoint->fields) {
		if (!field->is_length)
			list_field(&check->listed, event, field->name, types[field->kind]);
		if (field->kind == FIELD_INTEGER)
			list_size(check, event, field->name, field->size, field->is_signed);
	}
	free(event);
}

static void list_marker(struct field_check *check, const struct marker *marker)
{
	char *event = xasprintf("%s:%s", marker->provider, marker->name);
	const char *cursor = marker->arguments;
	struct abi_operand_symbol symbol;
	struct abi_operand operand;

	for (unsigned i = 0; abi_operand_next(&cursor, &operand, &symbol); i++) {
		char *name = xasprintf("arg%u", i);

		list_size(check, event, name, operand.size, operand.flags & ABI_OPERAND_SIGNED);
		free(name);
	}
	free(event);
}

static void list_file(const char *path, void *context)
{
	struct field_check *check = context;
	tracepoints_t tracepoints = { 0 };
	markers_t markers = { 0 };
	struct module *module;
	struct error ignored;
	bool is_new;

	dictionary_add(&check->files, path, strlen(path), &is_new);
	if (!is_new || module_open_path(path, &module, &ignored) != 0)
		return;
	providers_read(module, &tracepoints);
	vector_each(tracepoint, &tracepoints)
		if (!tracepoint->refusal && !tracepoint->fields_refusal)
			list_tracepoint(check, tracepoint);
	tracepoints_free(&tracepoints);
	if (check->has_markers)
		markers_read(module, &markers, &ignored);
	vector_each(marker, &markers)
		list_marker(check, marker);
	vector_free(&markers);
	module_close(module);
}

/* What the tracepoint lacks, or NULL. */
static const char *misfit(const struct field_check *check, const char *event,
			  const struct upstream_field *field)
{
	const struct dictionary_entry *type = find_field(&check->listed, event, field->name);

	if (!type)
		return "field";
	if (type->number == TALLY_ABI_FIELD_STRING)
		return field->use == UPSTREAM_AS_NUMBER ? "number" : NULL;
	if (field->use == UPSTREAM_AS_STRING)
		return check->has_markers ? NULL : "string";
	return type->number == TALLY_ABI_FIELD_OTHER ? "number" : NULL;
}

/* Gives whether the tracepoint is among those that were listed. */
static bool judge(const struct field_check *check, struct feeds *feeds, size_t slot,
		  const char *program)
{
	struct feed_slot *state = &feeds->by_slot.items[slot];
	const char *event = slot_event(&feeds->slots, slot), *lacking;
	const struct dictionary_entry *level =
		dictionary_find(&check->listed, event, strlen(event));

	if (!level)
		return false;
	state->is_checked = true;
	vector_each(enabler, &state->feed->compiled.enablers) {
		if (enabler->loglevel >= 0 && (uint64_t)enabler->loglevel != level->number)
			continue;
		vector_each(field, &enabler->fields)
			if ((lacking = misfit(check, event, field)))
				feed_remark(
					feeds, state->feed, true, event,
					xasprintf(
						"in %s: it has no %s %s that LTTng-UST can test; for more, " LTTNG_ADVICE,
						program, lacking, field->name));
	}
	return true;
}

struct event_fields {
	const struct field_check *check;
	const char *event;
};

static struct upstream_integer type_of_field(const char *name, const void *context)
{
	const struct event_fields *fields = context;
	const struct dictionary_entry *entry =
		find_field(&fields->check->sizes, fields->event, name);
	int size = entry ? (int)entry->number : 0;

	return (struct upstream_integer){ (unsigned)abs(size), size < 0 };
}

static void judge_types(const struct field_check *check, struct feeds *feeds, size_t slot,
			const char *program)
{
	const struct feed *feed = feeds->by_slot.items[slot].feed;
	const struct event_fields fields = { check, slot_event(&feeds->slots, slot) };
	const struct expression *part =
		upstream_find_difference(feed->rule, type_of_field, &fields);

	if (part)
		feed_remark(
			feeds, feed, false, fields.event,
			xasprintf(
				"in %s: LTTng-UST works out '%.*s' in signed 64 bits, so the count may differ from that by C's types; " LTTNG_ADVICE,
				program, (int)(part->span.end - part->span.start),
				feed->rule->text + part->span.start));
}

static bool is_first_offer(struct feeds *feeds, size_t slot, const char *program)
{
	char *key = xasprintf("%zu %s", slot, program);
	bool is_first;

	dictionary_add(&feeds->judged, key, strlen(key), &is_first);
	free(key);
	return is_first;
}

void field_check_offer(struct field_check *check, struct feeds *feeds, size_t slot,
		       const struct program *program)
{
	const struct feed_slot *state = &feeds->by_slot.items[slot];
	const char *event = slot_event(&feeds->slots, slot);
	bool names_fields = false;

	vector_each(enabler, &state->feed->compiled.enablers)
		names_fields |= enabler->fields.count > 0;
	if (names_fields && check->has_markers && !state->is_checked)
		vector_push(&check->waiting, slot);
	if (!state->feed->rule->filter || !is_first_offer(feeds, slot, program->path))
		return;
	/* It is waiting for its key, so the provider is loaded. */
	if (names_fields && !dictionary_find(&check->listed, event, strlen(event)))
		process_each_code_file((pid_t)program->pid, list_file, check);
	judge_types(check, feeds, slot, program->path);
	if (names_fields && !check->has_markers && !judge(check, feeds, slot, program->path))
		feed_remark(
			feeds, state->feed, false, event,
			xasprintf(
				"the files of %s do not say whether it has the fields in 'if'; if not, nothing is counted",
				program->path));
}

void field_check_judge(struct field_check *check, struct feeds *feeds, const char *program)
{
	size_t *slots = check->waiting.items;

	for (size_t i = 0; i < check->covered; i++)
		judge(check, feeds, slots[i], program);
	check->waiting.count -= check->covered;
	memmove(slots, slots + check->covered, check->waiting.count * sizeof(*slots));
	check->covered = 0;
	dictionary_free(&check->listed);
}

void field_check_end(struct field_check *check, struct feeds *feeds, const char *program)
{
	vector_each(slot, &check->waiting)
		if (!feeds->by_slot.items[*slot].is_checked)
			feed_remark(
				feeds, feeds->by_slot.items[*slot].feed, false,
				slot_event(&feeds->slots, *slot),
				xasprintf(
					"%s ended too soon to say whether it has the fields in 'if'; if not, nothing was counted",
					program));
	vector_free(&check->waiting);
	dictionary_free(&check->files);
	dictionary_free(&check->sizes);
	dictionary_free(&check->listed);
}
