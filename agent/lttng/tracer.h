/* A *tracer* is the liblttng-ust of one program, which we set up by the plain ABI's commands. */
#pragma once

#include "agent/lttng/feeds.h"

struct tracer;

/* Takes over the application, or gives NULL and frees it. `since` is when we began to listen. */
struct tracer *tracer_new(struct feeds *feeds, struct tally_abi_app *app, uint64_t since);

/* Hangs up on it. */
void tracer_free(struct tracer *tracer);

/* Follows feeds_follow_rules(). */
void tracer_update(struct tracer *tracer);

int64_t tracer_key(struct tracer *tracer, const struct tally_abi_key *key);
