/* A patch table that is still growing. All zeroes is an empty one. */
#pragma once

#include "abi/patches.h"
#include "util/vector.h"

struct table_builder {
	VECTOR(struct abi_patch) patches;
	VECTOR(struct abi_piece) pieces;
	VECTOR(struct abi_edit) edits;
	VECTOR(struct abi_point) points;
	VECTOR(struct abi_binding) bindings;
	VECTOR(struct abi_program) labels;
	VECTOR(struct abi_tracepoint) tracepoints;
	VECTOR(struct abi_symbol) symbols;
	VECTOR(struct abi_frame_row) frames;
	VECTOR(char) data;
	uint32_t flags;
};

/* These append to the data and give the offset. */
uint32_t table_builder_add_bytes(struct table_builder *builder, const void *bytes, size_t size);
uint32_t table_builder_add_string(struct table_builder *builder, const char *string);

/* A patch is made of the pieces and edits that are appended between these two. */
struct abi_patch table_builder_begin_patch(const struct table_builder *builder);
void table_builder_end_patch(struct table_builder *builder, struct abi_patch patch);

/* Ends the data with a zero and views the builder as a table, valid until it next changes. */
struct abi_table table_builder_view(struct table_builder *builder);

void table_builder_free(struct table_builder *builder);
