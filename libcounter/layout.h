/*
 * The map file, as docs/map-format.md describes it. After the header, the file is a heap that only
 * grows and starts out as zeroes. Anything in it may be garbage: read a field once, check the copy.
 * Integers are little-endian, and each lies at a multiple of its size.
 */
#pragma once

#include <stdint.h>

#define TALLY_MAGIC "TALLYMAP"
#define TALLY_FORMAT_VERSION 1
#define TALLY_CPUS_MAX 8192
#define TALLY_CACHE_LINE 64

/* A place in the file, in units of TALLY_REF_UNIT bytes. Zero is none. Each is set once. */
typedef uint32_t tally_ref;

#define TALLY_REF_UNIT 8
#define TALLY_FILE_MAX ((uint64_t)TALLY_REF_UNIT << 32)

/* Never changes. The bounds, labels and help that it measures follow the header, in that order. */
struct tally_description {
	char magic[8];
	uint32_t version;
	uint32_t cpus;
	uint64_t checksum; /* of this struct with zero here, then the bounds, labels and help */
	uint64_t file_size;
	uint64_t seed;
	uint64_t capacity;
	uint64_t sum_step;
	uint64_t scale; /* the bits of an IEEE 754 double */
	uint32_t kind;
	uint32_t arithmetic;
	uint32_t width;
	uint32_t reserve;
	uint32_t bound_count;
	uint32_t labels_size; /* with the terminator */
	uint32_t help_size;   /* likewise */
	uint32_t traits;      /* readers ignore those that they do not know */
	uint32_t unused[8];
};

/* Keys form a list, oldest first. `length` bytes follow: the parts, each ended by NUL. */
struct tally_key {
	tally_ref next;
	uint32_t number;   /* from 1; the key's cells are in slot number - 1 */
	uint32_t position; /* of that slot, to spare lookups the arithmetic: see shape.h */
	uint32_t length;
};

/*
 * The index is a hash table of 2^bits entries, each a key's ref above the low half of its hash.
 * Its alignment leaves room for `bits` in the low end of its own ref.
 */
#define TALLY_INDEX_FIRST_BITS 5
#define TALLY_INDEX_BITS_MASK 31u
#define TALLY_INDEX_ALIGNMENT 256

/*
 * A sheet finds the cells of a chunk of slots. Block b is an array of refs: one for each group of
 * each of the 2^b chunks from 2^b - 1 on. They lead to lane tables, whose refs lead to cells.
 */
#define TALLY_SHEET_BLOCKS 24

struct tally_sheet {
	tally_ref blocks[TALLY_SHEET_BLOCKS];
};

/* A lane table has an rseq lane for each CPU, then an atomic lane for each CPU, then these. */
enum tally_shared_lane {
	TALLY_LANE_GLOBAL,    /* wide: what fitted no other cell, and what sets a gauge */
	TALLY_LANE_ESTIMATE,  /* wide: the sum when a writer last crossed the sum step */
	TALLY_LANE_CROSSINGS, /* a word that each of those writers changes */
	TALLY_SHARED_LANES
};

/* Bit n modulo this is set before lane n of any table is. */
#define TALLY_LANE_BITS 256

/*
 * A cell of a wide lane. If it is even, it is twice a signed value. If it is odd, it has the ref of
 * a box in its high half, and counts the uses of that box in the 31 bits below.
 */
typedef uint64_t tally_wide;

/* A value of 128 bits. In a spare box, `low` leads to the next one, as a wide cell would. */
struct tally_box {
	_Alignas(TALLY_REF_UNIT) uint64_t low;
	uint64_t high;
};

/* The memory that is set aside for a CPU: how many units are left, above the ref of the first. */
typedef uint64_t tally_arena;

/* A histogram's slot has, in each group, the cells of 16 buckets and the sum of their values. */
#define TALLY_GROUP_BUCKETS 16
#define TALLY_GROUP_CELLS (TALLY_GROUP_BUCKETS + 1)

/* One process's part of a live gauge. Shares form a list, newest first. */
struct tally_share {
	struct tally_sheet cells;
	tally_ref next;
	uint32_t number; /* from 1 */
};

#define TALLY_DROPPED_STRIPES 16

struct tally_stripe {
	_Alignas(TALLY_CACHE_LINE) uint64_t count;
};

struct tally_header {
	struct tally_description description;

	/* Every lookup reads this line, so it holds what seldom changes. */
	_Alignas(TALLY_CACHE_LINE) uint32_t index;
	tally_ref shares;
	uint64_t reserved; /* bytes from the start that are backed by memory */
	uint64_t dropped_baseline;
	uint64_t lanes_in_use[TALLY_LANE_BITS / 64];

	_Alignas(TALLY_CACHE_LINE) uint64_t used;
	tally_ref newest; /* every key up to this one is in the index */
	tally_ref arenas; /* one for each CPU */
	struct tally_key before_first;
	tally_wide spare_boxes;

	_Alignas(TALLY_CACHE_LINE) tally_ref indexes[TALLY_INDEX_BITS_MASK + 1];
	struct tally_sheet cells;
	struct tally_sheet baselines; /* each cell's value at the last reset */
	struct tally_stripe dropped[TALLY_DROPPED_STRIPES];
};

_Static_assert(sizeof(struct tally_description) == 128, "format 1");
_Static_assert(sizeof(struct tally_key) == 16, "format 1");
_Static_assert(sizeof(struct tally_share) == 104, "format 1");
_Static_assert(sizeof(struct tally_header) == 1600, "format 1");

#define TALLY_HEADER_REF(member) \
	((tally_ref)(__builtin_offsetof(struct tally_header, member) / TALLY_REF_UNIT))
