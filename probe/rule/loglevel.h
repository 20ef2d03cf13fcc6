/* The log levels of LTTng-UST tracepoints. A smaller number is more severe. */
#pragma once

#define LOGLEVEL_NAME "loglevel" /* in an expression, a tracepoint's own level */
#define LOGLEVEL_DEFAULT 13
#define LOGLEVEL_COUNT 15

/* Such as WARNING or DEBUG_LINE; NULL if there is no such level. */
const char *loglevel_name(int level);

/* Takes such a name, alone or after one of LTTng's prefixes. Gives -ENOENT for any other. */
int loglevel_from_name(const char *name);
