#include "agent/lttng/fields.h"

#include <string.h>

#include "agent/process.h"
#include "probe/elf/providers.h"

static void list_event(struct field_check *check, const char *event, int loglevel)
{
	dictionary_add(&check->listed, event, strlen(event), NULL)->number = (uint64_t)loglevel;
}

static void list_field(struct field_check *check, const char *event, const char *name,
		       uint32_t type)
{
	char *key = xasprintf("%s %s", event, name);

	dictionary_add(&check->listed, key, strlen(key), NULL)->number = type;
	free(key);
}

void field_check_add(struct field_check *check, const struct tally_abi_field *field)
{
	list_event(check, field->event, field->loglevel);
	list_field(check, field->event, field->name, field->type);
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
	vector_each(field, &tracepoint->fields)
		if (!field->is_length)
			list_field(check, event, field->name, types[field->kind]);
	free(event);
}

static void list_file(const char *path, void *context)
{
	struct field_check *check = context;
	tracepoints_t tracepoints = { 0 };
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
	module_close(module);
}

/* What the tracepoint lacks, or NULL. */
static const char *misfit(const struct field_check *check, const char *event,
			  const struct upstream_field *field)
{
	char *key = xasprintf("%s %s", event, field->name);
	const struct dictionary_entry *type = dictionary_find(&check->listed, key, strlen(key));

	free(key);
	if (!type)
		return "field";
	if (type->number == TALLY_ABI_FIELD_STRING)
		return field->use == UPSTREAM_AS_NUMBER ? "number" : NULL;
	if (field->use == UPSTREAM_AS_STRING)
		return check->has_markers ? NULL : "string";
	return type->number == TALLY_ABI_FIELD_OTHER ? "number" : NULL;
}

static void judge(const struct field_check *check, struct feeds *feeds, size_t slot,
		  const char *program)
{
	struct feed_slot *state = &feeds->by_slot.items[slot];
	const char *event = slot_event(&feeds->slots, slot), *lacking;
	const struct dictionary_entry *level =
		dictionary_find(&check->listed, event, strlen(event));

	if (!level)
		return;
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
}

/* It is waiting for its key, so the provider is loaded. */
static void judge_from_files(struct field_check *check, struct feeds *feeds, size_t slot,
			     const struct program *program)
{
	const struct feed_slot *state = &feeds->by_slot.items[slot];
	const char *event = slot_event(&feeds->slots, slot);

	if (!dictionary_find(&check->listed, event, strlen(event)))
		process_each_code_file((pid_t)program->pid, list_file, check);
	judge(check, feeds, slot, program->path);
	if (!state->is_checked)
		feed_remark(
			feeds, state->feed, false, event,
			xasprintf(
				"the files of %s do not say whether it has the fields in 'if'; if not, nothing is counted",
				program->path));
}

void field_check_offer(struct field_check *check, struct feeds *feeds, size_t slot,
		       const struct program *program)
{
	const struct feed_slot *state = &feeds->by_slot.items[slot];
	bool names_fields = false;

	vector_each(enabler, &state->feed->compiled.enablers)
		names_fields |= enabler->fields.count > 0;
	if (!names_fields || state->is_checked)
		return;
	if (check->has_markers)
		vector_push(&check->waiting, slot);
	else
		judge_from_files(check, feeds, slot, program);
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
	dictionary_free(&check->listed);
}
