#include "tests/unit/trial.h"

#include <assert.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/alloc.h"

#define PAGE 65536u /* no processor has larger ones */
#define LARGEST_PIECE 128
#define HEAP_ROOM (96u << 20)
#define SEARCH_STEP (1u << 20)

void trial_emit(struct trial *trial, const void *bytes, size_t size)
{
	trial->next = mempcpy(trial->next, bytes, size);
}

static void fix_up(const struct trial *trial, const struct abi_patch *patch,
		   const struct abi_code *code, uint8_t *at)
{
	if (code->fixup == ABI_FIXUP_MODULE) {
		trial_fill(at + code->field, at + code->origin,
			   (void *)(trial->base + code->target));
	} else if (code->fixup == ABI_FIXUP_PIECE) {
		assert(code->target - patch->pieces.first < patch->pieces.count);
		trial_fill(at + code->field, at + code->origin, trial->pieces[code->target]);
	}
}

static void write_stub(struct trial *trial, const struct abi_patch *patch)
{
	const struct abi_piece *pieces = trial->table->pieces;
	uint32_t end = patch->pieces.first + patch->pieces.count;

	for (uint32_t i = patch->pieces.first; i < end; i++) {
		trial->pieces[i] = trial->next;
		if (pieces[i].kind == ABI_PIECE_POINT)
			trial_emit_point(trial, pieces[i].point);
		else if (pieces[i].kind == ABI_PIECE_SYSCALL)
			trial_emit_system_call(trial);
		else
			trial_emit(trial, trial->table->data + pieces[i].code.bytes,
				   pieces[i].code.size);
	}
	trial_emit_trap(trial); /* nothing may run off the end */
	for (uint32_t i = patch->pieces.first; i < end; i++)
		fix_up(trial, patch, &pieces[i].code, trial->pieces[i]);
}

static uint8_t *writable_code(const struct trial *trial, const struct abi_edit *edit)
{
	uintptr_t start = trial->base + edit->address,
		  page = start - start % (uintptr_t)getpagesize();
	int result = mprotect((void *)page, start + edit->code.size - page,
			      PROT_READ | PROT_WRITE | PROT_EXEC);

	assert(result == 0);
	return (uint8_t *)start;
}

static void write_edits(const struct trial *trial, const struct abi_patch *patch)
{
	for (uint32_t i = 0; i < patch->edits.count; i++) {
		const struct abi_edit *edit = &trial->table->edits[patch->edits.first + i];
		uint8_t *at = writable_code(trial, edit);

		assert(memcmp(at, trial->table->data + edit->expected, edit->code.size) == 0);
		memcpy(at, trial->table->data + edit->code.bytes, edit->code.size);
		fix_up(trial, patch, &edit->code, at);
		__builtin___clear_cache((char *)at, (char *)at + edit->code.size);
	}
}

static uint8_t *map_near(uintptr_t address, size_t size)
{
	void *memory = MAP_FAILED;

	/* Clear of the heap, which follows a program. */
	address = address - address % SEARCH_STEP + (address >> 32 ? -size : HEAP_ROOM);
	for (; memory == MAP_FAILED; address -= SEARCH_STEP)
		memory = mmap((void *)address, size, PROT_READ | PROT_WRITE | PROT_EXEC,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	return memory;
}

void trial_apply(struct trial *trial, const struct abi_table *table, uintptr_t base)
{
	size_t code = ((size_t)table->counts[ABI_TABLE_PIECES] * LARGEST_PIECE / PAGE + 1) * PAGE;

	*trial = (struct trial){
		.table = table,
		.base = base,
		.size = code + (table->counts[ABI_TABLE_POINTS] * sizeof(*trial->points) / PAGE +
				1) * PAGE,
		.pieces = xcalloc(table->counts[ABI_TABLE_PIECES], sizeof(*trial->pieces)),
	};
	trial->next = trial->memory = map_near(
		base + (table->counts[ABI_TABLE_EDITS] ? table->edits->address : 0), trial->size);
	trial->points = (struct trial_point *)(trial->memory + code);
	for (uint32_t i = 0; i < table->counts[ABI_TABLE_PATCHES]; i++) {
		write_stub(trial, &table->patches[i]);
		write_edits(trial, &table->patches[i]);
	}
	__builtin___clear_cache((char *)trial->memory, (char *)trial->next);
}

void trial_undo(struct trial *trial)
{
	for (uint32_t i = 0; i < trial->table->counts[ABI_TABLE_EDITS]; i++) {
		const struct abi_edit *edit = &trial->table->edits[i];
		char *at = (char *)writable_code(trial, edit);

		memcpy(at, trial->table->data + edit->expected, edit->code.size);
		__builtin___clear_cache(at, at + edit->code.size);
	}
	munmap(trial->memory, trial->size);
	free(trial->pieces);
}
