/* What an enabler means: which tracepoints it matches, and under which keys it counts them. */
#pragma once

#include <stdbool.h>
#include <tally/abi.h>

/* `*` stands for any text, and a backslash escapes. Takes at most length times length steps. */
bool abi_pattern_matches(const char *pattern, const char *name);

/* Whether some name fits both patterns, which have no backslash. */
bool abi_patterns_meet(const char *a, const char *b);

/* By name, which is provider:event, and log level. TALLY_ABI_SITE matches no tracepoint. */
bool abi_event_matches(const struct tally_abi_event *event, const char *name, int32_t loglevel);

/* Whether an exclusion takes the name away from the enabler. */
bool abi_event_excludes(const struct tally_abi_event *event,
			const struct tally_abi_exclusion *exclusion, const char *name);

/* Whether it has a key dimension of the right type for each dimension of the counter. */
bool abi_event_fits(const struct tally_abi_event *event, const struct tally_abi_counter *counter);

/* The argument, counting from 0, that indexes an integer dimension. */
uint32_t abi_event_argument(const struct tally_abi_event *event, uint32_t dimension);

/* Joins the tokens and a NUL. Returns the length, or -ENAMETOOLONG. */
int abi_key_expand(const struct tally_abi_key_dimension *key, const char *provider,
		   const char *name, char *text, size_t size);

/* A received event points into the buffer. To keep it, copy it with this much room for text. */
size_t abi_event_text_size(const struct tally_abi_event *event);
void abi_event_copy(struct tally_abi_event *copy, char *text, const struct tally_abi_event *event);
