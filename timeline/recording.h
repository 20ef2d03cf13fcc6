/* Snapshots, one after another, as the rows of a waveform: a scope for each map. */
#pragma once

#include "report/snapshot.h"
#include "timeline/waveform.h"

/* Start with all zeroes but for the waveform, which stays the caller's. */
struct recording {
	struct waveform *waveform;
	bool has_series;

	/* Private. */
	struct dictionary maps;		       /* by name */
	VECTOR(struct recorded_map *) present; /* for each map of the latest sample */
	struct arena arena; /* keeps side by side what each sample goes through */
	uint64_t samples;
	uint64_t last_ns;
};

/*
 * Takes totals as they were at snapshot->elapsed_ns. Events of rules get their rows once they are
 * hit, or else with the last sample.
 */
void recording_add(struct recording *recording, const struct snapshot *snapshot, bool is_last);

/* Adds a note for each way in which a map's rows are not the whole truth. */
void recording_note_caveats(const struct recording *recording, struct snapshot *snapshot);

void recording_free(struct recording *recording);
