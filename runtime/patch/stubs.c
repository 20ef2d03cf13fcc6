#include "runtime/patch/stubs.h"

#include <errno.h>
#include <string.h>

#include "runtime/heap.h"
#include "runtime/process/syscalls.h"

/* What a stub or an addition to one needs beyond its pieces, and what a slot does. */
#define STUB_OVERHEAD (ARCH_STUB_ALIGNMENT + ARCH_JUMP_SIZE)
#define SLOT_SIZE ((size_t)2 * ARCH_JUMP_SIZE)

static bool is_extensible(const struct stubs *stubs)
{
	return stubs->table->flags & ABI_TABLE_EXTENSIBLE;
}

struct needs {
	size_t code, fragments, slots;
};

static void add_needs_of_piece(const struct abi_table *table, const struct abi_piece *piece,
			       struct needs *needs)
{
	if (piece->kind == ABI_PIECE_CODE) {
		needs->code += piece->code.size;
	} else if (piece->kind == ABI_PIECE_POINT) {
		needs->fragments += table->points[piece->point].bindings.count;
		needs->slots += !!(table->flags & ABI_TABLE_EXTENSIBLE);
	} else {
		needs->fragments++;
	}
}

static struct needs needs_of(const struct stubs *stubs)
{
	const struct abi_table *table = stubs->table;
	struct needs needs = { .code = (size_t)table->counts[ABI_TABLE_PATCHES] * STUB_OVERHEAD };

	for (uint32_t i = 0; i < table->counts[ABI_TABLE_PATCHES]; i++)
		for_each_in(piece, table->pieces, table->patches[i].pieces)
			add_needs_of_piece(table, piece, &needs);
	for (uint32_t i = 0; stubs->module->history && i < table->counts[ABI_TABLE_POINTS]; i++) {
		needs.fragments += table->points[i].bindings.count;
		needs.code += table->points[i].bindings.count ? STUB_OVERHEAD + SLOT_SIZE : 0;
	}
	needs.code += needs.slots * SLOT_SIZE;
	return needs;
}

int stubs_start(struct stubs *stubs)
{
	const struct abi_table *table = stubs->table;
	size_t rows = table->counts[ABI_TABLE_BINDINGS];
	struct needs needs = needs_of(stubs);
	size_t cold_size = needs.fragments * ARCH_MAX_FRAGMENT;
	int err;

	stubs->pieces =
		heap_alloc((table->counts[ABI_TABLE_PIECES] + 1ul) * sizeof(*stubs->pieces));
	if (!stubs->pieces)
		return -ENOMEM;
	err = code_block_new(stubs->module, needs.code + cold_size, cold_size,
			     rows * sizeof(*stubs->sites->rows) + needs.slots * sizeof(struct slot),
			     &stubs->block);
	if (err)
		return err;
	stubs->sites->rows = stubs->block->data;
	stubs->slots = (struct slot *)(stubs->sites->rows + rows);
	return 0;
}

void stubs_end(struct stubs *stubs)
{
	heap_free(stubs->pieces);
}

uintptr_t stubs_next(struct stubs *stubs)
{
	stub_begin(&stubs->block->writer);
	return (uintptr_t)stubs->block->writer.hot;
}

bool stubs_place_code(const struct stubs *stubs, const struct abi_code *code, uint8_t *to)
{
	uintptr_t target;

	memcpy(to, stubs->table->data + code->bytes, code->size);
	if (code->fixup == ABI_FIXUP_NONE)
		return true;
	target = code->fixup == ABI_FIXUP_PIECE ? (uintptr_t)stubs->pieces[code->target]
						: stubs->module->bias + code->target;
	return arch_fix(to + code->field, (uintptr_t)to + code->origin, target);
}

/* Writes the bindings that are new to the slot, and gives its list of sites with theirs added. */
static const struct site *write_bindings(struct stubs *stubs, const struct abi_point *point,
					 const struct site *earlier)
{
	const struct site *all = earlier;

	for_each_in(binding, stubs->table->bindings, point->bindings) {
		struct site *site = &stubs->sites->sites[binding - stubs->table->bindings];
		bool is_listed = site->binding;

		if (!site_is_new(earlier, binding, stubs->session))
			continue;
		site_emit(stubs->sites, binding, stubs->session, &stubs->block->writer,
			  point->flags);
		if (!is_listed) {
			site->next_at_point = all;
			all = site;
		}
	}
	return all;
}

static void write_point(struct stubs *stubs, const struct abi_point *point)
{
	const struct site *sites = write_bindings(stubs, point, NULL);
	uintptr_t nop;

	if (!is_extensible(stubs))
		return;
	nop = stub_slot(&stubs->block->writer);
	stubs->slots[stubs->slot_count++] = (struct slot){ .point = point,
							   .nop = nop,
							   .block = stubs->block,
							   .resume = nop + ARCH_JUMP_SIZE,
							   .sites = sites };
}

bool stubs_write(struct stubs *stubs, struct abi_range pieces)
{
	const struct abi_table *table = stubs->table;
	struct stub_writer *writer = &stubs->block->writer;
	bool reaches = true;

	stub_begin(writer);
	stubs->slots_before = stubs->slot_count;
	for_each_in(piece, table->pieces, pieces) {
		stubs->pieces[piece - table->pieces] = writer->hot;
		if (piece->kind == ABI_PIECE_POINT)
			write_point(stubs, &table->points[piece->point]);
		else if (piece->kind == ABI_PIECE_SYSCALL)
			stub_system_call(writer, &syscall_before, &syscall_after);
		else
			writer->hot += piece->code.size;
	}
	if (table->flags & ABI_TABLE_LIVE)
		stubs->pieces[pieces.first + pieces.count] = writer->hot;
	/* Only now is it known where forward branches lead. */
	for_each_in(piece, table->pieces, pieces)
		if (piece->kind == ABI_PIECE_CODE)
			reaches &= stubs_place_code(stubs, &piece->code,
						    stubs->pieces[piece - table->pieces]);
	return reaches;
}

void stubs_discard(struct stubs *stubs)
{
	stubs->slot_count = stubs->slots_before;
}

void stubs_publish(struct stubs *stubs)
{
	stubs->slots_before = 0;
	for (; stubs->slot_count; stubs->slot_count--)
		history_add_slot(stubs->module, stubs->slots++);
}

bool stubs_have_news(const struct stubs *stubs, const struct abi_point *point,
		     const struct slot *slot)
{
	for_each_in(binding, stubs->table->bindings, point->bindings)
		if (site_is_new(slot ? slot->sites : NULL, binding, stubs->session))
			return true;
	return false;
}

struct jump slot_jump(struct slot *slot, uintptr_t target)
{
	return code_block_open(slot->block) ? (struct jump){ 0 } : arch_jump(slot->nop, target);
}

int stubs_extend(struct stubs *stubs, const struct abi_point *point, struct slot *slot)
{
	struct stub_writer *writer = &stubs->block->writer;
	struct jump jump = slot_jump(slot, stubs_next(stubs));
	int err = code_block_open(stubs->block);
	const struct site *sites;
	uintptr_t nop;

	if (err || !jump.size)
		return err ? err : -ENOSPC;
	sites = write_bindings(stubs, point, slot->sites);
	nop = stub_slot(writer);
	if (!stub_jump(writer, slot->resume))
		return -ENOSPC;
	code_queue(stubs->module, &jump);
	slot->nop = nop;
	slot->block = stubs->block;
	slot->sites = sites;
	return 0;
}
