#pragma once

#include "libcounter/view.h"

/* A macro's number as a string literal, for a message about a limit. */
#define TALLY_SPELL(number) TALLY_SPELL_AS_IS(number)
#define TALLY_SPELL_AS_IS(number) #number

/* Which number in the description is outside the format's limits, or NULL. */
const char *tally_description_problem(const struct tally_description *description);

/* Converts to the file's byte order, or from it. */
void tally_description_convert(struct tally_description *description);
void tally_bounds_convert(uint64_t *to, const uint64_t *from, size_t count);

/* The bounds are in the file's byte order, and the description in the processor's. */
uint64_t tally_description_checksum(const struct tally_description *description,
				    const uint64_t *bounds, const char *labels, const char *help);

/* Splits a list at its commas and trims the names. Returns how many, or -EINVAL. */
int tally_split_labels(const char *list, struct tally_part labels[TALLY_LABELS_MAX]);

bool tally_bounds_rise(const uint64_t *bounds, size_t count);
