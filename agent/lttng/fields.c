#include "agent/lttng/fields.h"

#include <string.h>

void field_check_offer(struct field_check *check, const struct feeds *feeds, size_t slot)
{
	const struct feed_slot *state = &feeds->by_slot.items[slot];
	bool names_fields = false;

	vector_each(enabler, &state->feed->compiled.enablers)
		names_fields |= enabler->fields.count > 0;
	if (names_fields && !state->is_checked)
		vector_push(&check->waiting, slot);
}

void field_check_add(struct field_check *check, const struct tally_abi_field *field)
{
	char *key = xasprintf("%s %s", field->event, field->name);

	dictionary_add(&check->listed, key, strlen(field->event), NULL)->number =
		(uint64_t)field->loglevel;
	dictionary_add(&check->listed, key, strlen(key), NULL)->number = field->type;
	free(key);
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
						"in %s: it has no %s %s, and LTTng-UST tests only fields; for more, " LTTNG_ADVICE,
						program, lacking, field->name));
	}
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
	dictionary_free(&check->listed);
}
