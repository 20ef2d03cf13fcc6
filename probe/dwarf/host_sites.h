/* The sites within one host. They come without event names, and a note is only the reason. */
#pragma once

#include "probe/dwarf/instances.h"
#include "probe/dwarf/sites.h"

struct site_request {
	struct debug_info *info;
	debug_site_list *sites;
	/* Whether to give a function's entries, or a line's sites. */
	bool (*wants_function)(void *context, struct definition *function);
	bool (*wants_line)(void *context, struct source *source, unsigned line);
	void *context;
};

void host_function_sites(const struct site_request *request, struct instance *host);
void host_line_sites(const struct site_request *request, struct instance *host);
