/*
 * The runtime reads a page directly once it has seen that the page is readable, so it must also see
 * every system call that could change that.
 */
#pragma once

#include "probe/search/search.h"

/* Asks for the hooks that the module needs. In libc, the search must have its site on syscall(). */
int unmapping_request_hooks(struct search *search, bool follows_pointers,
			    point_requests_t *requests, struct table_builder *table,
			    struct error *error);

/* Once the planner has answered: says in the table's flags whether every hook is in place. */
void unmapping_settle(const struct search *search, const point_requests_t *requests,
		      struct table_builder *table);
