#include "probe/patch/table_builder.h"

#include <string.h>

uint32_t table_builder_add_bytes(struct table_builder *builder, const void *bytes, size_t size)
{
	uint32_t offset = (uint32_t)builder->data.count;

	for (size_t i = 0; i < size; i++)
		vector_push(&builder->data, ((const char *)bytes)[i]);
	return offset;
}

uint32_t table_builder_add_string(struct table_builder *builder, const char *string)
{
	return table_builder_add_bytes(builder, string, strlen(string) + 1);
}

struct abi_patch table_builder_begin_patch(const struct table_builder *builder)
{
	return (struct abi_patch){ .pieces.first = (uint32_t)builder->pieces.count,
				   .edits.first = (uint32_t)builder->edits.count };
}

void table_builder_end_patch(struct table_builder *builder, struct abi_patch patch)
{
	patch.pieces.count = (uint32_t)builder->pieces.count - patch.pieces.first;
	patch.edits.count = (uint32_t)builder->edits.count - patch.edits.first;
	vector_push(&builder->patches, patch);
}

struct abi_table table_builder_view(struct table_builder *builder)
{
	if (!builder->data.count || builder->data.items[builder->data.count - 1])
		table_builder_add_string(builder, "");
	return (struct abi_table){
		.patches = builder->patches.items,
		.pieces = builder->pieces.items,
		.edits = builder->edits.items,
		.points = builder->points.items,
		.bindings = builder->bindings.items,
		.labels = builder->labels.items,
		.tracepoints = builder->tracepoints.items,
		.symbols = builder->symbols.items,
		.frames = builder->frames.items,
		.data = builder->data.items,
		.flags = builder->flags,
		.counts = {
			[ABI_TABLE_PATCHES] = (uint32_t)builder->patches.count,
			[ABI_TABLE_PIECES] = (uint32_t)builder->pieces.count,
			[ABI_TABLE_EDITS] = (uint32_t)builder->edits.count,
			[ABI_TABLE_POINTS] = (uint32_t)builder->points.count,
			[ABI_TABLE_BINDINGS] = (uint32_t)builder->bindings.count,
			[ABI_TABLE_LABELS] = (uint32_t)builder->labels.count,
			[ABI_TABLE_TRACEPOINTS] = (uint32_t)builder->tracepoints.count,
			[ABI_TABLE_SYMBOLS] = (uint32_t)builder->symbols.count,
			[ABI_TABLE_FRAMES] = (uint32_t)builder->frames.count,
			[ABI_TABLE_DATA] = (uint32_t)builder->data.count,
		},
	};
}

void table_builder_free(struct table_builder *builder)
{
	vector_free(&builder->patches);
	vector_free(&builder->pieces);
	vector_free(&builder->edits);
	vector_free(&builder->points);
	vector_free(&builder->bindings);
	vector_free(&builder->labels);
	vector_free(&builder->tracepoints);
	vector_free(&builder->symbols);
	vector_free(&builder->frames);
	vector_free(&builder->data);
}
