/* Choosing a reply by the Accept and Accept-Encoding headers, as in RFC 9110, section 12.5. */
#pragma once

#include "report/format/format.h"

/* The classic format, unless OpenMetrics is preferred; even if neither is acceptable. */
enum format negotiate_format(const char *accept);

bool negotiate_gzip(const char *accept_encoding);
