/*
 * Maps for code that lives in someone else's program. Everything here is in
 * counter_guest_sources, as are these calls of <tally/tally.h>: tally_counter_str(), _int() and
 * _labels(), tally_histogram(), tally_add(), tally_add_slow(), tally_observe(), tally_map_options()
 * and tally_add_method(). All are lock-free, async-signal-safe and leave errno unchanged.
 *
 * For whoever emits the add as machine code (<tally/arch/x86_64.h> is the model):
 *
 * - The cell of CPU n is the 64-bit word at counter.cell + counter.row[n]. `cell` is below 2^16.
 * - row[n] is the address of that CPU's chunk, or zero for "call tally_add_slow()". It is private
 *   to the process, has been checked against the file, and changes only from zero.
 * - row[-1] is the number of entries; compare cpu_id with it unsigned. It is tally_row_length()
 *   in every handle of a map that is not NULL.
 * - An aborted sequence also calls tally_add_slow(), which bounds the retries, and chooses between
 *   rseq and the atomic lanes anew on each call. Those lanes are picked with sched_getcpu().
 * - A cell must not wrap: unless the amount is 1, take the slow path on signed overflow.
 */
#pragma once

#include <stdbool.h>
#include <tally/tally.h>

/*
 * Maps the file, for writing if the descriptor allows it. The caller may then close the
 * descriptor. Gives -EBADMSG for a damaged or foreign file, -EPROTONOSUPPORT for another version.
 */
int tally_map_attach(int fd, struct tally_map **map);

/* Unmaps it. Nobody may use its handles afterwards. */
void tally_map_detach(struct tally_map *map);

/* One part of a key: `length` bytes, none of them NUL. No terminator is needed. */
struct tally_part {
	const char *text;
	size_t length;
};

/* As tally_counter_labels() and tally_histogram(), for a caller that knows the lengths. */
struct tally_counter tally_counter_parts(struct tally_map *map, const struct tally_part *key,
					 size_t parts);
struct tally_histogram tally_histogram_parts(struct tally_map *map, const struct tally_part *key,
					     size_t parts);

/* As tally_add() and tally_observe(), but slower. They return false if it counted as dropped. */
bool tally_add_checked(struct tally_counter counter, int64_t amount);
bool tally_observe_checked(struct tally_histogram histogram, uint64_t value);

/* Non-zero if a byte is zero. Its lowest set bit is the top bit of the lowest such byte. */
static inline uint64_t zero_bytes(uint64_t word)
{
	return (word - 0x0101010101010101) & ~word & 0x8080808080808080;
}

#define TALLY_DECIMAL_SIZE 24

/* The part that stands for an integer. Its text is somewhere in `buffer`. */
struct tally_part tally_decimal(int64_t value, char buffer[TALLY_DECIMAL_SIZE]);
struct tally_part tally_unsigned_decimal(uint64_t value, char buffer[TALLY_DECIMAL_SIZE]);

/* The highest possible CPU number plus one. It never changes within a process. */
size_t tally_row_length(void);

/* Makes the process use the atomic lanes. Call it before any add. */
void tally_force_atomics(void);

/* Does that if the value of $TALLY_NO_RSEQ, which may be NULL, asks for it. */
static inline void tally_obey_no_rseq(const char *value)
{
	if (value && *value && (*value != '0' || value[1]))
		tally_force_atomics();
}

/* Whether the process adds through rseq, though the calling thread may have none. */
bool tally_uses_rseq(void);
