/* Finding the traces under a directory, and saying why one cannot be read. */
#pragma once

#include <babeltrace2/babeltrace.h>

#include "util/error.h"
#include "util/vector.h"

typedef VECTOR(const bt_port_output *) source_ports_t;

/* Adds a source to the graph for each trace, and appends a port for each of its streams. */
int sources_add(bt_graph *graph, const char *directory, source_ports_t *ports, struct error *error);

/* Takes the error that the library has just had in the trace at `path`. Returns -EBADMSG. */
int sources_explain(const char *path, struct error *error);
