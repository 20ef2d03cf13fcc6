/*
 * A value of up to 63 bits lies in its cell. A larger one is written into a spare box, which then
 * takes the place of the cell's own. Each use of a box has a word of its own, so whoever finds the
 * same word in a cell, or on top of the spares, knows that its box has not been reused meanwhile.
 * A writer that dies costs one box.
 *
 * tests/models/wide.pml checks this protocol.
 */
#include "libcounter/wide.h"

#define NEXT_USE 2u

static struct tally_box *box_of(struct tally_map *map, uint64_t word)
{
	return tally_at(map, (tally_ref)(word >> 32), sizeof(struct tally_box));
}

int tally_boxed_load(struct tally_map *map, const tally_wide *cell, struct tally_wide_state *state)
{
	uint64_t word = le_acquire(cell);

	while (word & TALLY_IS_BOXED) {
		const struct tally_box *box = box_of(map, word);

		if (!box)
			return -EBADMSG;
		/* [reuse] If these see a later use of the box, the next load sees another word. */
		*state = (struct tally_wide_state){
			word, { le_acquire(&box->low), le_acquire(&box->high) }
		};
		word = le_acquire(cell);
		if (word == state->word)
			return 0;
	}
	*state = tally_unboxed(word);
	return 0;
}

/* The word for the next use of a box that nobody else has; or 0. */
static uint64_t take_box(struct tally_map *map)
{
	uint64_t *spares = &map->header->spare_boxes;
	uint64_t top = le_acquire(spares);
	tally_ref ref;

	for (const struct tally_box *box; (box = box_of(map, top));)
		if (le_exchange(spares, &top, le_acquire(&box->low)))
			return top >> 32 << 32 | (uint32_t)(top + NEXT_USE) | TALLY_IS_BOXED;
	ref = tally_allocate(map, sizeof(struct tally_box), TALLY_REF_UNIT);
	return ref ? (uint64_t)ref << 32 | TALLY_IS_BOXED : 0;
}

static void give_up_box(struct tally_map *map, uint64_t word)
{
	struct tally_box *box = word & TALLY_IS_BOXED ? box_of(map, word) : NULL;
	uint64_t *spares = &map->header->spare_boxes;
	uint64_t top;

	if (!box)
		return;
	top = le_relaxed(spares);
	/* [reuse] Pairs with the loads in tally_boxed_load() and take_box(). */
	do
		le_release(&box->low, top);
	while (!le_exchange(spares, &top, word));
}

static int encode(struct tally_map *map, tally_sum value, uint64_t *word)
{
	struct tally_box *box;

	*word = value.low << 1;
	if (!tally_needs_box(value))
		return 0;
	*word = take_box(map);
	box = box_of(map, *word);
	if (!box)
		return -ENOSPC;
	/* [reuse] Likewise. */
	le_release(&box->low, value.low);
	le_release(&box->high, value.high);
	return 0;
}

/* The cell may be seen through another window than the box. */
static bool lies_on(const struct tally_map *map, uint64_t word, const tally_wide *cell)
{
	for (int i = 0; i < TALLY_WINDOWS; i++) {
		uintptr_t base = (uintptr_t)tally_acquire(&map->windows[i].base);
		uintptr_t box = base + (uintptr_t)tally_offset((tally_ref)(word >> 32));

		if (base && box - base < map->windows[i].size &&
		    (uintptr_t)cell - box < sizeof(struct tally_box))
			return true;
	}
	return false;
}

int tally_boxed_replace(struct tally_map *map, tally_wide *cell, uint64_t old, tally_sum value)
{
	uint64_t expected = old, word;
	int err = encode(map, value, &word);

	if (err)
		return err;
	if (le_exchange(cell, &expected, word)) {
		give_up_box(map, old);
		return 0;
	}
	/* Only damage puts a box on its cell, and every further attempt would fail likewise. */
	if (word & TALLY_IS_BOXED && lies_on(map, word, cell))
		return -EBADMSG;
	give_up_box(map, word);
	return -EAGAIN;
}

int tally_wide_add(struct tally_map *map, tally_wide *cell, tally_sum amount)
{
	struct tally_wide_state old;
	int err;

	do {
		err = tally_wide_load(map, cell, &old);
		if (!err)
			err = tally_wide_replace(map, cell, &old,
						 tally_sum_plus(old.value, amount));
	} while (err == -EAGAIN);
	return err;
}
