#include "probe/compile/frames.h"

#include <dwarf.h>
#include <string.h>

#include "abi/arch/registers.h"
#include "probe/arch/convention.h"
#include "probe/code/unwind.h"

/* Where a register is saved, from the caller's stack pointer; zero if it has not been. */
static bool saved_at(Dwarf_Frame *frame, int number, int32_t *offset)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	*offset = 0;
	if (dwarf_frame_register(frame, number, room, &ops, &count) != 0)
		return false;
	if (count != 2 || ops[0].atom != DW_OP_call_frame_cfa || ops[1].atom != DW_OP_plus_uconst)
		return count == 0;
	*offset = (int32_t)ops[1].number;
	return *offset == (int64_t)ops[1].number;
}

/* A thread's outermost frame says that it has none. */
static bool has_return_address(Dwarf_Frame *frame, int column)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	return dwarf_frame_register(frame, column, room, &ops, &count) == 0 &&
	       (count || (!ops && column < ABI_REGISTER_COUNT &&
			  column == CONVENTION_RETURN_ADDRESS_REGISTER));
}

static bool describe(Dwarf_Frame *frame, int return_column, struct abi_frame_row *row)
{
	Dwarf_Op *cfa;
	size_t count;

	if (dwarf_frame_cfa(frame, &cfa, &count) != 0 || count != 1 || cfa->atom != DW_OP_bregx)
		return false;
	row->size = (int32_t)cfa->number2;
	row->base = cfa->number == ABI_REGISTER_STACK_POINTER	? ABI_FRAME_STACK_POINTER
		    : cfa->number == ABI_REGISTER_FRAME_POINTER ? ABI_FRAME_FRAME_POINTER
								: ABI_FRAME_UNKNOWN;
	return row->base != ABI_FRAME_UNKNOWN && row->size == (int64_t)cfa->number2 &&
	       saved_at(frame, return_column, &row->return_address) &&
	       has_return_address(frame, return_column) &&
	       saved_at(frame, ABI_REGISTER_FRAME_POINTER, &row->frame_pointer);
}

/* Leaves the row's address zero. Sets `end` to where it stops holding, if that is known. */
static struct abi_frame_row read_row(struct module *module, uint64_t address, uint64_t *end)
{
	struct abi_frame_row row = { 0 };
	Dwarf_Frame *frame;

	if (dwarf_cfi_addrframe(module_cfi(module), address, &frame) != 0)
		return row;
	if (!describe(frame, dwarf_frame_info(frame, NULL, end, NULL), &row))
		row = (struct abi_frame_row){ 0 };
	free(frame);
	return row;
}

struct abi_frame_row frame_row_at(struct module *module, uint64_t address)
{
	uint64_t end;

	return read_row(module, address, &end);
}

static void add_row(struct table_builder *table, uint64_t address, struct abi_frame_row row)
{
	if (table->frames.count) {
		const struct abi_frame_row *last = &table->frames.items[table->frames.count - 1];

		row.address = last->address;
		if (memcmp(&row, last, sizeof(row)) == 0)
			return;
	}
	row.address = (uint32_t)address;
	vector_push(&table->frames, row);
}

void frames_add_all(struct module *module, struct table_builder *table)
{
	struct unwind_index index;
	struct unwind_entry entry;

	unwind_index_open(&index, module);
	for (uint64_t address = 0, end = 0; address < UINT32_MAX; address = end) {
		struct abi_frame_row row = read_row(module, address, &end);

		/* The runtime steps out of calls, which have overwritten a link register. */
		add_row(table, address, row.return_address ? row : (struct abi_frame_row){ 0 });
		/* Between functions, only the index knows where the next one starts. */
		if (end <= address)
			unwind_entry_before(&index, address, &entry, &end);
		if (end <= address)
			break;
	}
}
