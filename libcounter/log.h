#pragma once

/* Says that counts for the map `name` are being lost. Async-signal-safe; keeps errno. */
void tally_log_failure(const char *name, int error);
