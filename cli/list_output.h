/* Listings as text and as JSON. */
#pragma once

#include <stdio.h>

#include "probe/search/listing.h"

int list_write(FILE *file, bool as_json, const struct listing *listings, size_t count);
