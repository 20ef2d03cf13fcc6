/* Every series on show, with its rate and its recent past. Start with all zeroes. */
#pragma once

#include "report/snapshot.h"

#define HISTORY_LENGTH 64

struct row {
	const struct snapshot_map *map;
	const struct series *total;
	const struct series *recent; /* of a histogram, what the last interval added; or NULL */
	double rate;		     /* a second, in the map's own unit */

	/* Private. */
	uint64_t reading; /* the last that had it */
	float *history;	  /* a ring; NULL while it is all zeroes */
};

struct board {
	VECTOR(struct row *) rows;
	struct snapshot *snapshot; /* that they point into */
	size_t active_rows;
	bool has_histograms;
	size_t intervals; /* in the history */

	/* Private. */
	uint64_t readings;
	struct dictionary by_name;
	struct arena arena;
};

/* Takes over an allocated snapshot of totals. Rows never move, but may drop out of the list. */
void board_update(struct board *board, struct snapshot *snapshot);
void board_free(struct board *board);

/* Its rate, or a gauge's value, that many intervals ago. */
double board_history(const struct board *board, const struct row *row, size_t age);

/* The highest in so many of the latest intervals; at least zero. */
double board_peak(const struct board *board, const struct row *row, size_t intervals);

/* Whether its whole history is zero. */
bool board_is_idle(const struct board *board, const struct row *row);
