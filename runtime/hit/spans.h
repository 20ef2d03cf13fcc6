/*
 * Pairing beginnings with their ends, for `time` and `retval`.
 *
 * A call is known by its stack pointer, which is the same at the entry and at every exit, and
 * which no other live call has. So return addresses are never touched, an exception or a longjmp
 * needs no notice, and a coroutine may end on another thread than it began on. A span counts as
 * unfinished from its beginning, and its end takes that back.
 */
#pragma once

#include "runtime/patch/sites.h"

/* Sets the hook of a site whose action is about spans. Needs the control lock. */
int spans_prepare(struct site *site);
