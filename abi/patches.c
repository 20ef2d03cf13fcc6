#include "abi/patches.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "abi/bytecode.h"

#define ALIGNMENT 8u
#define FIELD_SIZE sizeof(int32_t)

/* clang-format off */
#define ARRAY(member) { offsetof(struct abi_table, member), sizeof(*((struct abi_table *)0)->member) }
/* clang-format on */

static const struct array {
	size_t member; /* the offset of its pointer in struct abi_table */
	uint32_t elem_len;
} arrays[ABI_TABLE_ARRAYS] = {
	[ABI_TABLE_PATCHES] = ARRAY(patches),
	[ABI_TABLE_PIECES] = ARRAY(pieces),
	[ABI_TABLE_EDITS] = ARRAY(edits),
	[ABI_TABLE_POINTS] = ARRAY(points),
	[ABI_TABLE_BINDINGS] = ARRAY(bindings),
	[ABI_TABLE_LABELS] = ARRAY(labels),
	[ABI_TABLE_SYMBOLS] = ARRAY(symbols),
	[ABI_TABLE_FRAMES] = ARRAY(frames),
	[ABI_TABLE_TRACEPOINTS] = ARRAY(tracepoints),
	[ABI_TABLE_DATA] = ARRAY(data),
};

static bool has_range(const struct abi_table *table, enum abi_table_array array,
		      struct abi_range range)
{
	return (uint64_t)range.first + range.count <= table->counts[array];
}

static bool has_bytes(const struct abi_table *table, uint32_t offset, uint32_t size)
{
	return has_range(table, ABI_TABLE_DATA, (struct abi_range){ offset, size });
}

static bool has_string(const struct abi_table *table, uint32_t offset)
{
	return has_bytes(table, offset, 1);
}

static bool has_piece(const struct abi_patch *patch, uint64_t piece)
{
	return piece - patch->pieces.first < patch->pieces.count;
}

static bool is_code(const struct abi_table *table, const struct abi_patch *patch,
		    const struct abi_code *code)
{
	if (!has_bytes(table, code->bytes, code->size) || code->fixup > ABI_FIXUP_PIECE)
		return false;
	if (code->fixup == ABI_FIXUP_PIECE && !has_piece(patch, code->target))
		return false;
	return code->fixup == ABI_FIXUP_NONE ||
	       (code->field + FIELD_SIZE <= code->size && code->origin <= code->size);
}

static bool is_piece(const struct abi_table *table, const struct abi_patch *patch,
		     const struct abi_piece *piece)
{
	if (piece->kind == ABI_PIECE_CODE)
		return is_code(table, patch, &piece->code);
	if (piece->kind == ABI_PIECE_POINT)
		return piece->point < table->counts[ABI_TABLE_POINTS];
	return piece->kind == ABI_PIECE_SYSCALL;
}

static bool is_edit(const struct abi_table *table, const struct abi_patch *patch,
		    const struct abi_edit *edit)
{
	if (!has_bytes(table, edit->expected, edit->code.size) ||
	    edit->address > UINT64_MAX - edit->code.size)
		return false;
	if (!(table->flags & ABI_TABLE_LIVE))
		return edit->kind == ABI_EDIT_CODE && is_code(table, patch, &edit->code);
	return edit->kind != ABI_EDIT_CODE && edit->kind <= ABI_EDIT_LOOP &&
	       has_piece(patch, edit->code.target);
}

static bool has_door(const struct abi_table *table, const struct abi_patch *patch)
{
	for_each_in(edit, table->edits, patch->edits)
		if (edit->kind == ABI_EDIT_DOOR)
			return true;
	return false;
}

static bool is_patch(const struct abi_table *table, const struct abi_patch *patch)
{
	if (!has_range(table, ABI_TABLE_PIECES, patch->pieces) ||
	    !has_range(table, ABI_TABLE_EDITS, patch->edits) ||
	    ((table->flags & ABI_TABLE_LIVE) && !has_door(table, patch)))
		return false;
	for (uint32_t i = 0; i < patch->pieces.count; i++)
		if (!is_piece(table, patch, &table->pieces[patch->pieces.first + i]))
			return false;
	for (uint32_t i = 0; i < patch->edits.count; i++)
		if (!is_edit(table, patch, &table->edits[patch->edits.first + i]))
			return false;
	return true;
}

/* Patches share no pieces or edits, which also keeps the work linear in the table's size. */
static bool are_patches(const struct abi_table *table)
{
	uint64_t pieces = 0, edits = 0;

	for (uint32_t i = 0; i < table->counts[ABI_TABLE_PATCHES]; i++) {
		pieces += table->patches[i].pieces.count;
		edits += table->patches[i].edits.count;
		if (pieces > table->counts[ABI_TABLE_PIECES] ||
		    edits > table->counts[ABI_TABLE_EDITS] || !is_patch(table, &table->patches[i]))
			return false;
	}
	return true;
}

static bool is_program(const struct abi_table *table, const struct abi_program *program)
{
	if (program->type > ABI_VALUE_SYMBOL || !has_bytes(table, program->code, program->size))
		return false;
	return program->size == 0 ||
	       abi_bytecode_check((const uint8_t *)table->data + program->code, program->size) == 0;
}

static bool is_binding(const struct abi_table *table, const struct abi_binding *binding)
{
	return has_string(table, binding->provider) && has_string(table, binding->name) &&
	       binding->action <= ABI_ACTION_WATCH_SYSCALL && binding->weight >= -1 &&
	       binding->weight <= 1 && is_program(table, &binding->filter) &&
	       is_program(table, &binding->amount) &&
	       binding->labels.count <= ABI_MAX_LABEL_PROGRAMS &&
	       has_range(table, ABI_TABLE_LABELS, binding->labels);
}

static bool are_points(const struct abi_table *table)
{
	for (uint32_t i = 0; i < table->counts[ABI_TABLE_POINTS]; i++)
		if (!has_range(table, ABI_TABLE_BINDINGS, table->points[i].bindings))
			return false;
	for (uint32_t i = 0; i < table->counts[ABI_TABLE_BINDINGS]; i++)
		if (!is_binding(table, &table->bindings[i]))
			return false;
	for (uint32_t i = 0; i < table->counts[ABI_TABLE_LABELS]; i++)
		if (!table->labels[i].size || !is_program(table, &table->labels[i]))
			return false;
	return true;
}

static bool are_tracepoints(const struct abi_table *table)
{
	for (uint32_t i = 0; i < table->counts[ABI_TABLE_TRACEPOINTS]; i++) {
		const struct abi_tracepoint *tracepoint = &table->tracepoints[i];

		if (tracepoint->binding >= table->counts[ABI_TABLE_BINDINGS] ||
		    !has_string(table, tracepoint->signature) ||
		    tracepoint->fields.count > ABI_MAX_FIELDS)
			return false;
	}
	return true;
}

static bool are_symbols(const struct abi_table *table)
{
	uint64_t end = 0;

	for (uint32_t i = 0; i < table->counts[ABI_TABLE_SYMBOLS]; i++) {
		const struct abi_symbol *symbol = &table->symbols[i];

		if (symbol->address < end || !has_string(table, symbol->name) ||
		    __builtin_add_overflow(symbol->address, symbol->size, &end))
			return false;
	}
	return true;
}

static bool are_frames(const struct abi_table *table)
{
	for (uint32_t i = 0; i < table->counts[ABI_TABLE_FRAMES]; i++)
		if (table->frames[i].base > ABI_FRAME_FRAME_POINTER ||
		    (i > 0 && table->frames[i].address < table->frames[i - 1].address))
			return false;
	return true;
}

static bool is_table(const struct abi_table *table)
{
	uint32_t data_size = table->counts[ABI_TABLE_DATA];

	if ((table->flags & ABI_TABLE_LIVE) && !(table->flags & ABI_TABLE_EXTENSIBLE))
		return false;
	return (data_size == 0 || table->data[data_size - 1] == '\0') && are_patches(table) &&
	       are_points(table) && are_tracepoints(table) && are_symbols(table) &&
	       are_frames(table);
}

int abi_table_decode(const void *file, size_t size, struct abi_table *table)
{
	const struct abi_table_header *header = file;
	struct abi_table view;

	if (size < sizeof(*header) || (uintptr_t)file % ALIGNMENT != 0)
		return -EBADMSG;
	if (header->len != sizeof(*header))
		return -EPROTONOSUPPORT;
	view.flags = header->flags;
	for (int i = 0; i < ABI_TABLE_ARRAYS; i++) {
		uint64_t offset = header->arrays[i].offset;
		const char *start;

		/* Records are used in place, so their size must be exactly ours. */
		if (header->arrays[i].elem_len != arrays[i].elem_len)
			return -EPROTONOSUPPORT;
		view.counts[i] = header->arrays[i].count;
		if (offset % ALIGNMENT != 0 || offset > size ||
		    (uint64_t)view.counts[i] * arrays[i].elem_len > size - offset)
			return -EBADMSG;
		start = (const char *)file + offset;
		memcpy((char *)&view + arrays[i].member, &start, sizeof(start));
	}
	if (!is_table(&view))
		return -EBADMSG;
	*table = view;
	return 0;
}

static size_t array_size(const struct abi_table *table, int array)
{
	return (size_t)table->counts[array] * arrays[array].elem_len;
}

static size_t padded(size_t size)
{
	return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

size_t abi_table_encoded_size(const struct abi_table *table)
{
	size_t size = sizeof(struct abi_table_header);

	for (int i = 0; i < ABI_TABLE_ARRAYS; i++)
		size += padded(array_size(table, i));
	return size;
}

void abi_table_encode(const struct abi_table *table, void *file)
{
	struct abi_table_header header = { .len = sizeof(header), .flags = table->flags };
	size_t offset = sizeof(header);

	for (int i = 0; i < ABI_TABLE_ARRAYS; i++) {
		size_t size = array_size(table, i);
		const void *records;

		header.arrays[i].offset = offset;
		header.arrays[i].count = table->counts[i];
		header.arrays[i].elem_len = arrays[i].elem_len;
		memcpy(&records, (const char *)table + arrays[i].member, sizeof(records));
		if (size > 0)
			memcpy((char *)file + offset, records, size);
		memset((char *)file + offset + size, 0, padded(size) - size);
		offset += padded(size);
	}
	memcpy(file, &header, sizeof(header));
}
