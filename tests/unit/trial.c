#include "tests/unit/trial.h"

#include <assert.h>
#include <string.h>
#include <sys/mman.h>

#include "util/alloc.h"

#define PAGE 4096u
#define LARGEST_PIECE 128
#define SEARCH_STEP (1u << 20)

#define EMIT(trial, text) emit(trial, text, sizeof(text) - 1)

static void emit(struct trial *trial, const void *bytes, size_t size)
{
	trial->next = mempcpy(trial->next, bytes, size);
}

static void store_distance(uint8_t *field, const uint8_t *origin, const void *target)
{
	intptr_t distance = (intptr_t)target - (intptr_t)origin;
	int32_t narrow = (int32_t)distance;

	assert(narrow == distance);
	memcpy(field, &narrow, sizeof(narrow));
}

static void emit_field(struct trial *trial, const void *target)
{
	store_distance(trial->next, trial->next + sizeof(int32_t), target);
	trial->next += sizeof(int32_t);
}

static void emit_point(struct trial *trial, uint32_t index)
{
	uint32_t live = trial->table->points[index].flags;

	EMIT(trial, "\x48\x89\x25"); /* mov %rsp,stack */
	emit_field(trial, &trial->points[index].stack);
	if (live & ABI_POINT_RED_ZONE_LIVE)
		EMIT(trial, "\x48\x8d\x64\x24\x80"); /* lea -128(%rsp),%rsp */
	for (int i = 0; i < 16; i++)
		EMIT(trial, "\x6a\xa5");     /* push $-91 */
	EMIT(trial, "\x9c\xf0\x48\xff\x05"); /* pushf; lock incq hits */
	emit_field(trial, &trial->points[index].hits);
	if (!(live & ABI_POINT_FLAGS_LIVE))
		EMIT(trial, "\x81\x34\x24\xd5\x08\x00\x00"); /* xorl $0x8d5,(%rsp) */
	EMIT(trial, "\x9d\x48\x8d\xa4\x24\x80\x00\x00\x00"); /* popf; lea 128(%rsp),%rsp */
	if (live & ABI_POINT_RED_ZONE_LIVE)
		EMIT(trial, "\x48\x8d\xa4\x24\x80\x00\x00\x00");
}

static void fix_up(const struct trial *trial, const struct abi_patch *patch,
		   const struct abi_code *code, uint8_t *at)
{
	if (code->fixup == ABI_FIXUP_MODULE) {
		store_distance(at + code->field, at + code->origin,
			       (void *)(trial->base + code->target));
	} else if (code->fixup == ABI_FIXUP_PIECE) {
		assert(code->target - patch->pieces.first < patch->pieces.count);
		store_distance(at + code->field, at + code->origin, trial->pieces[code->target]);
	}
}

static void write_stub(struct trial *trial, const struct abi_patch *patch)
{
	const struct abi_piece *pieces = trial->table->pieces;
	uint32_t end = patch->pieces.first + patch->pieces.count;

	for (uint32_t i = patch->pieces.first; i < end; i++) {
		trial->pieces[i] = trial->next;
		if (pieces[i].kind == ABI_PIECE_POINT)
			emit_point(trial, pieces[i].point);
		else if (pieces[i].kind == ABI_PIECE_SYSCALL)
			EMIT(trial, "\x0f\x05");
		else
			emit(trial, trial->table->data + pieces[i].code.bytes, pieces[i].code.size);
	}
	EMIT(trial, "\xcc"); /* nothing may run off the end */
	for (uint32_t i = patch->pieces.first; i < end; i++)
		fix_up(trial, patch, &pieces[i].code, trial->pieces[i]);
}

static uint8_t *writable_code(const struct trial *trial, const struct abi_edit *edit)
{
	uintptr_t start = trial->base + edit->address, page = start - start % PAGE;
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
	}
}

static uint8_t *map_near(uintptr_t address, size_t size)
{
	void *memory = MAP_FAILED;

	/* Clear of the heap, which follows a program. */
	address = address - address % SEARCH_STEP + (address >> 32 ? -size : 1u << 30);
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
}

void trial_undo(struct trial *trial)
{
	for (uint32_t i = 0; i < trial->table->counts[ABI_TABLE_EDITS]; i++) {
		const struct abi_edit *edit = &trial->table->edits[i];

		memcpy(writable_code(trial, edit), trial->table->data + edit->expected,
		       edit->code.size);
	}
	munmap(trial->memory, trial->size);
	free(trial->pieces);
}
