/* Faults of a trace that libbabeltrace2 2.0 would not name, not notice, or loop for ever on. */
#pragma once

#include "util/error.h"

/* That the metadata file is whole, and in a version of CTF that the library reads. */
int check_metadata(const char *directory, const char *path, struct error *error);

/* That each stream that LTTng has made an index of is there, and as long as that says. */
int check_streams(const char *directory, struct error *error);
