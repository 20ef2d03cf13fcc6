/* Numbers as text. Each function writes under NUMBER_SIZE bytes, and returns their end. */
#pragma once

#include "report/snapshot.h"
#include "util/clock.h"

#define NUMBER_SIZE 80

struct scale {
	double factor;
	int places; /* the factor is ten to the minus this; or else -1 */
};

struct scale scale_of(double factor);

/* From a map's values to base units, such as seconds. */
struct scale scale_of_map(const struct snapshot_map *map);

/* Whether those units are seconds. */
bool map_holds_time(const struct snapshot_map *map);

char *number_integer(char *to, wide_int value);

/* With commas between the thousands. */
char *number_grouped(char *to, wide_int value);

/* Exact if the scale only moves the point. */
char *number_scaled(char *to, wide_int value, struct scale scale);

/* With as few digits as read back the same. */
char *number_real(char *to, double value);

/* For people, to three digits: 87ns, 1.25ms, 310s; 0.25, 12.3; +7.5%. */
char *number_three_digits(char *to, double value, const char *unit);
char *number_duration(char *to, double ns);
char *number_rounded(char *to, double value);
char *number_percent(char *to, double fraction);
