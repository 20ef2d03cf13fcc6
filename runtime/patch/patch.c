#include "runtime/patch/patch.h"

#include <errno.h>

#include "runtime/heap.h"
#include "runtime/hit/addresses.h"
#include "runtime/hit/peek.h"
#include "runtime/patch/doors.h"
#include "runtime/patch/stubs.h"
#include "runtime/process/syscalls.h"
#include "runtime/ust/sites.h"

#define ON_RESTART "; a restart of the program would take it"

static const char differs[] =
	"its code differs from the file's; a debugger or a tracer may have a breakpoint there";
static const char in_the_way[] = "the patch of an earlier rule is in its way" ON_RESTART;
static const char no_door[] = "no jump to it can be written while the program runs" ON_RESTART;
static const char no_barrier[] =
	"the process may not call membarrier, which changing running code needs" ON_RESTART;

static bool is_cache_wanted;
static bool is_table_owed; /* one was refused as its module had begun; a live one will follow */

struct patching {
	struct stubs stubs;
	struct reserves reserves;
	/* For each patch: NULL if it is applied, or else why not. */
	const char **refusals;
	bool is_used; /* the table has added something, and must stay */
};

static const char *check_call(const struct abi_patch *patch)
{
	return (patch->flags & ABI_PATCH_UNPAIRED_CALL) && arch_has_shadow_stack()
		       ? "it starts with a call, which cannot be moved under a shadow stack"
		       : NULL;
}

static const char *write_cold_stub(struct stubs *stubs, const struct abi_patch *patch)
{
	const struct abi_table *table = stubs->table;

	if (check_call(patch))
		return check_call(patch);
	for_each_in(edit, table->edits, patch->edits) {
		if (!history_is_free(stubs->module, edit->address, edit->code.size))
			return in_the_way;
		if (!edit_is_intact(stubs->module, table, edit))
			return differs;
	}
	if (stubs_write(stubs, patch->pieces))
		return NULL;
	stubs_discard(stubs);
	return code_failure(-ENOSPC);
}

static void write_edits(struct stubs *stubs, const struct abi_patch *patch)
{
	for_each_in(edit, stubs->table->edits, patch->edits) {
		char *at = (char *)(stubs->module->bias + edit->address);

		stubs_place_code(stubs, &edit->code, (uint8_t *)at);
		__builtin___clear_cache(at, at + edit->code.size);
		history_claim(stubs->module, edit->address, edit->code.size, CLAIM_MOVED);
	}
}

/* No edit is made, and no slot is published, until every stub can run. */
static int apply_cold(struct patching *work)
{
	struct stubs *stubs = &work->stubs;
	const struct abi_patch *patches = stubs->table->patches;
	uint32_t count = stubs->table->counts[ABI_TABLE_PATCHES];
	int err;

	for (uint32_t i = 0; i < count; i++)
		work->refusals[i] = write_cold_stub(stubs, &patches[i]);
	err = code_block_seal(stubs->block);
	if (err)
		return err;
	stubs_publish(stubs);
	for (uint32_t i = 0; i < count; i++) {
		if (!work->refusals[i])
			write_edits(stubs, &patches[i]);
		work->is_used |= !work->refusals[i];
	}
	return 0;
}

static struct slot *slot_of_loop(const struct stubs *stubs, const struct abi_edit *loop)
{
	return history_slot(stubs->module, loop->address, ABI_POINT_EXIT);
}

static struct jump jump_of_loop(const struct stubs *stubs, const struct abi_edit *loop)
{
	return slot_jump(slot_of_loop(stubs, loop), (uintptr_t)stubs->pieces[loop->code.target]);
}

/* All or none, and before the door opens: else a turn of a loop would count as a call. */
static bool divert_loops(const struct stubs *stubs, const struct abi_patch *patch)
{
	for_each_in(edit, stubs->table->edits, patch->edits)
		if (edit->kind == ABI_EDIT_LOOP && !jump_of_loop(stubs, edit).size)
			return false;
	for_each_in(edit, stubs->table->edits, patch->edits) {
		struct jump jump;

		if (edit->kind != ABI_EDIT_LOOP)
			continue;
		jump = jump_of_loop(stubs, edit);
		slot_of_loop(stubs, edit)->resume = (uintptr_t)stubs->pieces[edit->code.target];
		code_queue(stubs->module, &jump);
		code_flush(stubs->module);
	}
	return true;
}

static const char *check_live(const struct stubs *stubs, const struct abi_patch *patch)
{
	const struct abi_edit *site = door_site(stubs->table, patch);

	if (history_has(stubs->module, site->address, site->code.size, CLAIM_MOVED))
		return in_the_way;
	if (!edit_is_intact(stubs->module, stubs->table, site))
		return differs;
	for_each_in(edit, stubs->table->edits, patch->edits)
		if (edit->kind == ABI_EDIT_LOOP && !slot_of_loop(stubs, edit))
			return no_door;
	return check_call(patch);
}

static bool write_live_stub(struct stubs *stubs, const struct abi_patch *patch,
			    const struct door *door)
{
	uint32_t end = door->next ? (uint32_t)door->next->code.target
				  : patch->pieces.first + patch->pieces.count;

	return end > door->piece &&
	       stubs_write(stubs, (struct abi_range){ door->piece, end - door->piece }) &&
	       (!door->next ||
		stub_jump(&stubs->block->writer, stubs->module->bias + door->next->address));
}

static const char *apply_live_patch(struct patching *work, const struct abi_patch *patch)
{
	struct stubs *stubs = &work->stubs;
	const char *refusal = check_live(stubs, patch);
	struct door_search search = { stubs->module, stubs->table, patch, &work->reserves,
				      stubs_next(stubs) };
	struct door door;

	if (refusal)
		return refusal;
	if (!door_find(&search, &door))
		return no_door;
	if (!write_live_stub(stubs, patch, &door) || !divert_loops(stubs, patch)) {
		stubs_discard(stubs);
		return code_failure(-ENOSPC);
	}
	stubs_publish(stubs);
	history_claim(stubs->module, door.start, door.end - door.start, CLAIM_MOVED);
	code_queue(stubs->module, &door.jump);
	work->is_used = true;
	return NULL;
}

static int apply_live(struct patching *work)
{
	const struct abi_table *table = work->stubs.table;
	int err = code_block_open(work->stubs.block);
	bool has_barrier = code_synchronize() == 0;

	work->reserves = code_reserves();
	for (uint32_t i = 0; !err && i < table->counts[ABI_TABLE_PATCHES]; i++)
		work->refusals[i] =
			has_barrier ? apply_live_patch(work, &table->patches[i]) : no_barrier;
	return err;
}

/* For a point whose own patch was not applied. Another may have moved its instruction. */
static void settle_point(struct patching *work, const struct abi_point *point, const char *refusal,
			 bool may_extend)
{
	struct stubs *stubs = &work->stubs;
	struct slot *slot = history_slot(stubs->module, point->address, point->kind);

	if (!stubs_have_news(stubs, point, slot))
		return;
	if (slot && may_extend) {
		int err = stubs_extend(stubs, point, slot);

		work->is_used |= !err;
		refusal = err ? code_failure(err) : NULL;
	}
	for_each_in(binding, stubs->table->bindings, point->bindings)
		if (refusal && site_is_new(slot ? slot->sites : NULL, binding, stubs->session))
			site_skip(stubs->sites, binding, stubs->session, refusal);
}

static void settle_patch(struct patching *work, const struct abi_patch *patch, const char *refusal,
			 bool may_extend)
{
	const struct abi_table *table = work->stubs.table;

	for_each_in(piece, table->pieces, patch->pieces) {
		if (piece->kind == ABI_PIECE_POINT)
			settle_point(work, &table->points[piece->point], refusal, may_extend);
		/* A system call is never moved but to be hooked. */
		if (piece->kind == ABI_PIECE_SYSCALL &&
		    !history_has(work->stubs.module, piece->code.target, 1, CLAIM_MOVED))
			syscalls_unwatched();
	}
}

static int apply_unprotected(struct patching *work)
{
	struct stubs *stubs = &work->stubs;
	const struct abi_table *table = stubs->table;
	int err = stubs_start(stubs);

	if (!err)
		err = table->flags & ABI_TABLE_LIVE ? apply_live(work) : apply_cold(work);
	for (uint32_t i = 0; !err && i < table->counts[ABI_TABLE_PATCHES]; i++)
		if (work->refusals[i])
			settle_patch(work, &table->patches[i], work->refusals[i],
				     work->refusals[i] != no_barrier);
	code_flush(stubs->module);
	if (stubs->block && !work->is_used)
		code_block_free(stubs->module, stubs->block);
	stubs_end(stubs);
	return err;
}

static void apply(struct patching *work)
{
	struct module *module = work->stubs.module;
	const struct abi_table *table = work->stubs.table;
	uint32_t count = table->counts[ABI_TABLE_PATCHES];
	int err = table->flags & ABI_TABLE_EXTENSIBLE ? history_start(module) : 0;

	work->refusals = heap_alloc(count * sizeof(*work->refusals));
	if (!err)
		err = work->refusals ? code_unprotect(module) : -ENOMEM;
	if (!err) {
		err = apply_unprotected(work);
		code_protect(module);
	}
	for (uint32_t i = 0; i < count && err; i++)
		settle_patch(work, &table->patches[i], code_failure(err), false);
	heap_free(work->refusals);
}

int patch_module(const struct session *session, const struct tally_abi_patch *patch, int fd)
{
	struct patching work = { .stubs = { .session = session,
					    .module = module_by_id(patch->module) } };
	struct stubs *stubs = &work.stubs;
	int err =
		stubs->module ? sites_load(stubs->module, fd, patch->size, &stubs->sites) : -ENOENT;

	is_table_owed |= err == -EBUSY;
	if (err && err != -EBUSY && err != -ENOENT)
		peek_distrust_cache();
	if (err)
		return err;
	stubs->table = &stubs->sites->table;
	/* A rule may come before the hooks that it needs in another module. */
	if (stubs->table->flags & ABI_TABLE_LIVE)
		peek_pause_cache();
	/* A hooked call must not begin without the cache and end with it. */
	if (stubs->table->flags & ABI_TABLE_WATCHES_UNMAPPING)
		peek_start();
	work.is_used = addresses_learn(stubs->module, stubs->table);
	work.is_used |= ust_sites_add(stubs->sites, session);
	if (stubs->table->counts[ABI_TABLE_PATCHES])
		apply(&work);
	if (stubs->table->flags & ABI_TABLE_UNMAPS_UNSEEN)
		peek_distrust_cache();
	is_cache_wanted |= !!(stubs->table->flags & ABI_TABLE_WATCHES_UNMAPPING);
	if (work.is_used)
		sites_switch(stubs->sites);
	else
		sites_forget_latest(stubs->module);
	return 0;
}

void patch_end_of_tables(void)
{
	if (is_cache_wanted && !is_table_owed)
		peek_start_cache();
	is_table_owed = false;
}
