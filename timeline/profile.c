#include "timeline/profile.h"

#include <math.h>
#include <string.h>

#include "timeline/vcd.h"

struct moment {
	uint64_t ns, end_ns;
	size_t column;
};

static void move_to(struct moment *now, uint64_t ns)
{
	now->ns = ns;
	now->column = ns >= now->end_ns
			      ? PROFILE_COLUMNS - 1
			      : (size_t)((unsigned __int128)ns * PROFILE_COLUMNS / now->end_ns);
}

static uint64_t column_start(size_t column, uint64_t end_ns)
{
	return (uint64_t)(((unsigned __int128)column * end_ns + PROFILE_COLUMNS - 1) /
			  PROFILE_COLUMNS);
}

static void spend_state(struct profile *profile, uint64_t until_ns)
{
	const char *state = strchr(PROFILE_STATES, profile->state ?: WAVEFORM_IDLE);
	size_t longest = 0;

	if (state)
		profile->state_ns[state - PROFILE_STATES] += until_ns - profile->since_ns;
	profile->since_ns = until_ns;
	for (size_t i = 1; i < ARRAY_SIZE(profile->state_ns); i++)
		if (profile->state_ns[i] >
		    (longest || profile->shows_idling ? profile->state_ns[longest] : 0))
			longest = i;
	/* A column may be shorter than a nanosecond. */
	if (!longest && !profile->state_ns[0] && state)
		longest = (size_t)(state - PROFILE_STATES);
	profile->columns[profile->column].state = PROFILE_STATES[longest];
}

static void hold_state(struct profile *profile, const struct moment *now)
{
	for (; profile->column < now->column; profile->column++) {
		spend_state(profile, column_start(profile->column + 1, now->end_ns));
		memset(profile->state_ns, 0, sizeof(profile->state_ns));
	}
	spend_state(profile, now->ns);
}

static void set_number(struct profile *profile, const struct moment *now, double number)
{
	union profile_column *column = &profile->columns[now->column];

	while (profile->column < now->column) {
		union profile_column *passed = &profile->columns[++profile->column];

		passed->low = passed->high = profile->number;
	}
	if (!isfinite(number))
		return;
	profile->number = number;
	column->low = now->ns ? fmin(column->low, number) : number;
	column->high = now->ns ? fmax(column->high, number) : number;
}

static void set_value(struct profile *profile, const struct moment *now, char *value)
{
	union profile_column *column = &profile->columns[now->column];

	switch (profile->kind) {
	case WAVEFORM_STATES:
		hold_state(profile, now);
		profile->state = *value;
		break;
	case WAVEFORM_INTEGER:
		set_number(profile, now, (double)strtoull(value + 1, NULL, 2));
		break;
	case WAVEFORM_SIGNED:
		set_number(profile, now, (double)(int64_t)strtoull(value + 1, NULL, 2));
		break;
	case WAVEFORM_ANALOG:
		set_number(profile, now, strtod(value + 1, NULL));
		break;
	case WAVEFORM_TEXT:
		free(column->text);
		column->text = vcd_read_text(value);
		break;
	}
}

int profiles_read(struct profile **profiles, size_t count, const char *vcd_path, uint64_t end_ns,
		  struct error *error)
{
	FILE *file = fopen(vcd_path, "re");
	struct moment now = { .end_ns = end_ns };
	char line[VCD_LINE_MOST];
	int err;

	if (!file)
		return error_from_errno(error, "cannot read %s", vcd_path);
	while (fgets_unlocked(line, sizeof(line), file)) {
		size_t index = strchr("$# \n", *line) ? count : vcd_read_index(line);

		if (*line == '#')
			move_to(&now, strtoull(line + 1, NULL, 10));
		else if (index < count && profiles[index])
			set_value(profiles[index], &now, line);
	}
	err = ferror(file) ? error_from_errno(error, "cannot read %s", vcd_path) : 0;
	fclose(file);
	move_to(&now, end_ns);
	for (size_t i = 0; i < count; i++) {
		if (profiles[i] && profiles[i]->kind == WAVEFORM_STATES)
			hold_state(profiles[i], &now);
		else if (profiles[i] && profiles[i]->kind != WAVEFORM_TEXT)
			set_number(profiles[i], &now, profiles[i]->number);
	}
	return err;
}

void profile_free(struct profile *profile)
{
	for (size_t i = 0; profile && profile->kind == WAVEFORM_TEXT && i < PROFILE_COLUMNS; i++)
		free(profile->columns[i].text);
	free(profile);
}
