#include "runtime/patch.h"

#include <errno.h>
#include <string.h>

#include "runtime/code.h"
#include "runtime/heap.h"
#include "runtime/peek.h"
#include "runtime/sites.h"
#include "runtime/syscalls.h"
#include "runtime/troubles.h"

#define for_each_in(item, array, range)                              \
	for (__typeof__ (&*(array))(item) = (array) + (range).first; \
	     (item) < (array) + (range).first + (range).count; (item)++)

struct patching {
	const struct session *session;
	struct module *module;
	struct site_set *sites;
	const struct abi_table *table;
	struct code_block *block;
	uint8_t **pieces; /* where each was put */
	bool *is_ready;	  /* for each patch, whether its stub has been written */
};

static void report(const struct patching *work, const struct abi_patch *patch, const char *reason)
{
	const struct abi_table *table = work->table;

	for_each_in(piece, table->pieces, patch->pieces) {
		if (piece->kind == ABI_PIECE_SYSCALL) {
			peek_distrust_cache();
			trouble(ABI_TROUBLE_NOTE, "",
				"a process could not watch its calls of vfork and exec");
		}
		if (piece->kind == ABI_PIECE_POINT)
			for_each_in(binding, table->bindings, table->points[piece->point].bindings)
				site_skip(work->sites, binding, work->session, reason);
	}
}

/* Copies code to where it will run, and fills in its field. */
static bool place_code(const struct patching *work, const struct abi_code *code, uint8_t *to,
		       uintptr_t address)
{
	uintptr_t target;

	memcpy(to, work->table->data + code->bytes, code->size);
	if (code->fixup == ABI_FIXUP_NONE)
		return true;
	target = code->fixup == ABI_FIXUP_PIECE ? (uintptr_t)work->pieces[code->target]
						: work->module->bias + code->target;
	return arch_fix(to + code->field, (intptr_t)(target - address - code->origin));
}

/* NULL, or why the patch cannot be applied. */
static const char *obstacle(const struct patching *work, const struct abi_patch *patch)
{
	if ((patch->flags & ABI_PATCH_UNPAIRED_CALL) && arch_has_shadow_stack())
		return "it starts with a call, which cannot be moved under a shadow stack";
	for_each_in(edit, work->table->edits, patch->edits) {
		uintptr_t address = work->module->bias + edit->address;

		if (!module_holds(work->module, address, edit->code.size, PF_X) ||
		    memcmp((void *)address, work->table->data + edit->expected, edit->code.size) !=
			    0)
			return "its code differs from the file's; a debugger or a tracer may have a breakpoint there";
	}
	return NULL;
}

static void write_point(const struct patching *work, const struct abi_point *point)
{
	for_each_in(binding, work->table->bindings, point->bindings)
		site_emit(work->sites, binding, work->session, &work->block->writer, point->flags);
}

static bool write_stub(const struct patching *work, const struct abi_patch *patch)
{
	const struct abi_table *table = work->table;
	struct stub_writer *writer = &work->block->writer;
	bool reaches = true;

	stub_begin(writer);
	for_each_in(piece, table->pieces, patch->pieces) {
		work->pieces[piece - table->pieces] = writer->hot;
		if (piece->kind == ABI_PIECE_POINT)
			write_point(work, &table->points[piece->point]);
		else if (piece->kind == ABI_PIECE_SYSCALL)
			stub_system_call(writer, &syscall_before, &syscall_after);
		else
			writer->hot += piece->code.size;
	}
	/* Only now is it known where forward branches lead. */
	for_each_in(piece, table->pieces, patch->pieces) {
		uint8_t *at = work->pieces[piece - table->pieces];

		if (piece->kind == ABI_PIECE_CODE)
			reaches &= place_code(work, &piece->code, at, (uintptr_t)at);
	}
	return reaches;
}

static void write_edits(const struct patching *work, const struct abi_patch *patch)
{
	for_each_in(edit, work->table->edits, patch->edits) {
		char *at = (char *)(work->module->bias + edit->address);

		place_code(work, &edit->code, (uint8_t *)at, (uintptr_t)at);
		__builtin___clear_cache(at, at + edit->code.size);
	}
}

static int make_block(struct patching *work)
{
	const struct abi_table *table = work->table;
	size_t code = 0, fragments = 0;

	for (uint32_t i = 0; i < table->counts[ABI_TABLE_PATCHES]; i++) {
		code += ARCH_STUB_ALIGNMENT;
		for_each_in(piece, table->pieces, table->patches[i].pieces) {
			if (piece->kind == ABI_PIECE_CODE)
				code += piece->code.size;
			else
				fragments += piece->kind == ABI_PIECE_POINT
						     ? table->points[piece->point].bindings.count
						     : 1;
		}
	}
	return code_block_new(
		work->module, code + fragments * ARCH_MAX_FRAGMENT, fragments * ARCH_MAX_FRAGMENT,
		table->counts[ABI_TABLE_BINDINGS] * sizeof(*work->sites->rows), &work->block);
}

/* No edit is made until every stub can run. */
static int apply(struct patching *work)
{
	const struct abi_patch *patches = work->table->patches;
	uint32_t count = work->table->counts[ABI_TABLE_PATCHES];
	int err = make_block(work);

	if (err)
		return err;
	work->sites->rows = work->block->data;
	for (uint32_t i = 0; i < count; i++) {
		const char *reason = obstacle(work, &patches[i]);

		if (!reason && !write_stub(work, &patches[i]))
			reason = code_failure(-ENOSPC);
		if (reason)
			report(work, &patches[i], reason);
		work->is_ready[i] = !reason;
	}
	err = code_block_seal(work->block);
	for (uint32_t i = 0; i < count && !err; i++)
		if (work->is_ready[i])
			write_edits(work, &patches[i]);
	return err;
}

static void apply_or_report(struct patching *work)
{
	uint32_t count = work->table->counts[ABI_TABLE_PATCHES];
	int err;

	work->pieces = heap_alloc(work->table->counts[ABI_TABLE_PIECES] * sizeof(*work->pieces));
	work->is_ready = heap_alloc(count * sizeof(*work->is_ready));
	err = work->pieces && work->is_ready ? code_unprotect(work->module) : -ENOMEM;
	if (!err) {
		err = apply(work);
		code_protect(work->module);
	}
	for (uint32_t i = 0; i < count && err; i++)
		report(work, &work->table->patches[i], code_failure(err));
	heap_free(work->pieces);
	heap_free(work->is_ready);
}

int patch_module(const struct session *session, const struct tally_abi_patch *patch, int fd)
{
	struct patching work = { .session = session, .module = module_by_id(patch->module) };
	int err;

	if (!work.module)
		return -ENOENT;
	err = sites_load(work.module, fd, patch->size, &work.sites);
	if (err)
		return err;
	work.table = &work.sites->table;
	if (work.table->counts[ABI_TABLE_PATCHES])
		apply_or_report(&work);
	if (work.table->flags & ABI_TABLE_UNMAPS_UNSEEN)
		peek_distrust_cache();
	if (work.table->flags & ABI_TABLE_WATCHES_UNMAPPING)
		peek_start_cache();
	sites_switch(work.sites);
	return 0;
}
