/*
 * Sites on LTTng-UST's tracepoints. They have no stubs: each is attached to its tracepoint by name,
 * beside those of LTTng's own sessions, while its rule is enabled and its provider is loaded.
 */
#pragma once

#include "runtime/patch/sites.h"

/* All of these need the control lock. */

/* Prepares for the unloading of providers: in new modules, or in all. The loader must be held. */
void ust_sites_watch(bool only_new);

/* Makes the sites of a table's tracepoints. Gives whether there are any new ones. */
bool ust_sites_add(struct site_set *set, const struct session *session);

/* Attaches those that are active, and detaches the rest. */
void ust_sites_switch(struct site_set *set);

void ust_sites_forget(struct site_set *set);
