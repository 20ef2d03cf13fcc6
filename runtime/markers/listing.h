/* Telling a control daemon of the tracepoints, one at a time. Needs the control lock. */
#pragma once

#include "runtime/control/objects.h"

/* TRACEPOINT_LIST and FIELD_LIST: gives a handle. */
int listing_new(struct controller *owner, uint32_t command);

/* TRACEPOINT_LIST_GET and FIELD_LIST_GET: -ENOENT after the last. */
int listing_next(struct object *listing, uint32_t command, struct tally_abi_reply *reply);
