/* A signal's whole history, reduced to the columns of a picture. */
#pragma once

#include "timeline/rows.h"

#define PROFILE_COLUMNS 800
#define PROFILE_STATES "zxuw-10" /* the first is the idle one */

union profile_column {
	char state; /* the longest, but idle only if there was no other: short ones must show */
	struct {
		double low, high;
	};
	char *text; /* the last that was set in this column, or NULL */
};

struct profile {
	enum waveform_kind kind;
	bool shows_idling; /* then the longest state wins, whichever it is */
	union profile_column columns[PROFILE_COLUMNS];
	double number; /* the last one */

	/* Private. */
	char state;
	size_t column;
	uint64_t since_ns;
	uint64_t state_ns[sizeof(PROFILE_STATES) - 1];
};

/*
 * Reads a VCD that we have finished, in one pass. `profiles` has an entry for each signal: NULL, or
 * all zeroes but for its first two members.
 */
int profiles_read(struct profile **profiles, size_t count, const char *vcd_path, uint64_t end_ns,
		  struct error *error);

void profile_free(struct profile *profile);
