/*
 * The control lock: whoever changes objects, modules or the heap holds it. Counting never takes it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Fails in a child that was forked while the lock was held. What it guards may be half changed
 * there, so that process keeps counting as it was and takes no further changes.
 */
bool control_lock(void);
bool control_lock_within(int timeout_ms);
void control_unlock(void);

/* Sleeps while `*word` is `value`, for at most `timeout_ms` unless that is -1. May wake early. */
void futex_wait(const uint32_t *word, uint32_t value, int timeout_ms);
void futex_wake(const uint32_t *word);
