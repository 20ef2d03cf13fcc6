/* Part of <tally/tally.h>: without a restartable sequence, the library does every add. */
#pragma once

TALLY_INLINE int tally_try_add(struct tally_counter counter, int64_t amount)
{
	(void)counter;
	(void)amount;
	return 0;
}
