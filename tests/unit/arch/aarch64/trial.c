#include "tests/unit/trial.h"

#include <assert.h>

#include "probe/arch/aarch64/word.h"

#define EMIT(trial, ...)                                     \
	trial_emit(trial, (const uint32_t[]){ __VA_ARGS__ }, \
		   sizeof((const uint32_t[]){ __VA_ARGS__ }))

void trial_fill(uint8_t *field, const uint8_t *origin, const void *target)
{
	intptr_t distance = (intptr_t)target - (intptr_t)origin;
	uint32_t word = word_at(field);

	if (is_adrp(word)) {
		uint32_t pages =
			(uint32_t)((uintptr_t)target / ADRP_PAGE - (uintptr_t)origin / ADRP_PAGE);

		assert(distance_in(word, FIELD_ADR) == 0);
		word |= bits(pages, 1, 0) << 29 | bits(pages, 20, 2) << 5;
	} else {
		assert(field_of(word) == FIELD_IMM26 && distance_in(word, FIELD_IMM26) == 0);
		word |= bits((uint32_t)distance, 27, 2);
		assert(distance_in(word, FIELD_IMM26) == distance);
	}
	memcpy(field, &word, sizeof(word));
}

void trial_emit_point(struct trial *trial, uint32_t index)
{
	uint32_t flags = trial->table->points[index].flags;
	struct trial_point *point = &trial->points[index];

	EMIT(trial, 0xa9bf47f0, /* stp x16, x17, [sp, #-16]! */
	     0x90000010);	/* adrp x16, point */
	trial_fill(trial->next - WORD_SIZE, trial->next - WORD_SIZE, point);
	EMIT(trial, 0x91000210 | (uint32_t)((uintptr_t)point % ADRP_PAGE) << 10,
	     0x910043f1,  /* add x17, sp, #16 */
	     0xf9000611,  /* str x17, [x16, #stack] */
	     0xf9400211,  /* ldr x17, [x16, #hits] */
	     0x91000631,  /* add x17, x17, #1 */
	     0xf9000211,  /* str x17, [x16, #hits] */
	     0xd5033f5f); /* clrex */
	if (!(flags & ABI_POINT_FLAGS_LIVE))
		EMIT(trial, 0xd53b4211, /* mrs x17, nzcv */
		     0xd2640e31,	/* eor x17, x17, #0xf0000000 */
		     0xd51b4211);	/* msr nzcv, x17 */
	if (flags & ABI_POINT_SCRATCH_DEAD)
		EMIT(trial, 0x910043ff); /* add sp, sp, #16 */
	else
		EMIT(trial, 0xa8c147f0); /* ldp x16, x17, [sp], #16 */
}

void trial_emit_system_call(struct trial *trial)
{
	EMIT(trial, 0xd4000001);
}

void trial_emit_trap(struct trial *trial)
{
	EMIT(trial, 0xd4200000);
}
