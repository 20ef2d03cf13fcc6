/* Reading back what the JSON format wrote. */
#pragma once

#include "report/snapshot.h"
#include "util/error.h"

/*
 * Fills an empty snapshot from a report, or from the sum of a stream of intervals; "-" is standard
 * input. Histograms get their count and sum, but no buckets. Free the snapshot after a failure too.
 */
int report_read(struct snapshot *snapshot, const char *path, struct error *error);
