#include "tests/unit/trial.h"

#include <assert.h>
#include <string.h>

#define EMIT(trial, text) trial_emit(trial, text, sizeof(text) - 1)

void trial_fill(uint8_t *field, const uint8_t *origin, const void *target)
{
	intptr_t distance = (intptr_t)target - (intptr_t)origin;
	int32_t narrow = (int32_t)distance;

	assert(narrow == distance);
	memcpy(field, &narrow, sizeof(narrow));
}

static void emit_field(struct trial *trial, const void *target)
{
	trial_fill(trial->next, trial->next + sizeof(int32_t), target);
	trial->next += sizeof(int32_t);
}

void trial_emit_point(struct trial *trial, uint32_t index)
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

void trial_emit_system_call(struct trial *trial)
{
	EMIT(trial, "\x0f\x05");
}

void trial_emit_trap(struct trial *trial)
{
	EMIT(trial, "\xcc");
}
