/* Decides what each rule does at each of its sites in a module, and what else the table needs. */
#pragma once

#include "probe/compile/compile.h"
#include "probe/compile/needs.h"
#include "probe/search/search.h"

struct binder {
	struct search *search;
	struct site_module module;
	struct program_store store;
	uint32_t span_count;
	struct rule_needs needs; /* of all the rules so far, whether or not they matched here */
};

void binder_init(struct binder *binder, struct search *search, struct table_builder *table);

/* Adds a rule's sites to the search, each with its binding. Sets its matches and its verdict. */
int binder_add_rule(struct binder *binder, struct plan *plan, size_t index, struct error *error);

/* After the last rule: adds symbols, frame rows and hooks, if any rule needs them. */
int binder_add_extras(struct binder *binder, point_requests_t *requests, struct error *error);

/* After the planner has answered. */
void binder_settle(struct binder *binder, const point_requests_t *requests);

void binder_free(struct binder *binder);
