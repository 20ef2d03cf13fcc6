#include "probe/arch/scan.h"

#include <emmintrin.h>
#include <stdbool.h>
#include <string.h>

#include "probe/arch/machine.h"

#define OPCODE_TWO_BYTES 0x0f
#define OPCODE_SYSCALL 0x05 /* the second byte, as is the next */
#define OPCODE_JCC 0x80
#define OPCODE_SHORT_JCC 0x70
#define OPCODE_LEA 0x8d
#define OPCODE_MOV_EAX 0xb8
#define OPCODE_LOOP 0xe0 /* and its three relatives */
#define OPCODE_CALL 0xe8
#define OPCODE_JMP 0xe9
#define OPCODE_SHORT_JMP 0xeb
#define MODRM_ADDRESSING 0xc7
#define MODRM_RIP 0x05

/* How far before a system call its number may be loaded. */
#define NUMBER_REACH 32

/* Each search takes a block at a time, with one bit for each of its bytes. */
#define BLOCK 64
#define BLOCK_MARGIN 4

typedef uint8_t bytes_t __attribute__((vector_size(16)));
typedef uint32_t words_t __attribute__((vector_size(16)));

static inline bytes_t load(const uint8_t *bytes)
{
	return (bytes_t)_mm_loadu_si128((const __m128i *)bytes);
}

static inline uint32_t load_word(const uint8_t *bytes)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/*
 * Gives the bits of the block at an offset for which a test holds. The test may look BLOCK_MARGIN
 * bytes to either side; what lies outside the span reads as zero.
 */
static inline __attribute__((always_inline)) uint64_t
test_block(const struct code_span *code, size_t offset,
	   bytes_t (*test)(const uint8_t *bytes, const struct scan *scan), const struct scan *scan)
{
	size_t size = code->end - code->start;
	const uint8_t *bytes = code->bytes + offset;
	uint8_t copy[BLOCK + 2 * BLOCK_MARGIN];
	uint64_t bits = 0;

	if (__builtin_expect(offset < BLOCK_MARGIN || size - offset < BLOCK + BLOCK_MARGIN, 0)) {
		for (size_t i = 0, at = offset - BLOCK_MARGIN; i < sizeof(copy); i++, at++)
			copy[i] = at < size ? code->bytes[at] : 0;
		bytes = copy + BLOCK_MARGIN;
	}
#pragma GCC unroll 4
	for (unsigned i = 0; i < BLOCK; i += sizeof(bytes_t))
		bits |= (uint64_t)(unsigned)_mm_movemask_epi8((__m128i)test(bytes + i, scan)) << i;
	return bits;
}

static inline size_t take_bit(uint64_t *bits)
{
	size_t index = (size_t)__builtin_ctzll(*bits);

	*bits &= *bits - 1;
	return index;
}

static inline bool is_wanted(const struct scan *scan, uint64_t target)
{
	return target - scan->from < scan->to - scan->from;
}

/* The third byte of a distance rules most branches out. `distances` holds those of interest. */
static inline bytes_t is_branch_field(const uint8_t *bytes, const struct scan *distances)
{
	bytes_t last = load(bytes - 1), before = load(bytes - 2);
	uint64_t spread = ((distances->to - distances->from) >> 16) + 1;

	return (bytes_t)((((last & 0xfe) == OPCODE_CALL) |
			  ((before == OPCODE_TWO_BYTES) & ((last & 0xf0) == OPCODE_JCC))) &
			 (load(bytes + 2) - (uint8_t)(distances->from >> 16) <=
			  (uint8_t)(spread < UINT8_MAX ? spread : UINT8_MAX)));
}

static inline bytes_t is_lea_field(const uint8_t *bytes, const struct scan *scan)
{
	(void)scan;
	return (bytes_t)((load(bytes - 2) == OPCODE_LEA) &
			 ((load(bytes - 1) & MODRM_ADDRESSING) == MODRM_RIP));
}

static inline uint64_t far_target(const struct code_span *code, size_t field)
{
	return code->start + field + sizeof(uint32_t) +
	       (uint64_t)(int64_t)(int32_t)load_word(code->bytes + field);
}

static void scan_far_references(const struct code_span *code, const struct scan *scan)
{
	size_t size = code->end - code->start;

	for (size_t offset = 0; offset < size; offset += BLOCK) {
		uint64_t origin = code->start + offset + sizeof(uint32_t);
		const struct scan distances = { .from = scan->from - origin - BLOCK,
						.to = scan->to - origin };
		uint64_t addresses = test_block(code, offset, is_lea_field, scan);
		uint64_t fields = addresses | test_block(code, offset, is_branch_field, &distances);

		while (fields) {
			size_t bit = take_bit(&fields), field = offset + bit;
			uint64_t target;

			if (field + sizeof(uint32_t) > size)
				return;
			target = far_target(code, field);
			if (addresses >> bit & 1)
				scan->report(scan->context, SIGHTING_ADDRESS, code->start + field,
					     target);
			else if (is_wanted(scan, target))
				scan->report(scan->context,
					     code->bytes[field - 1] == OPCODE_CALL ? SIGHTING_CALL
										   : SIGHTING_JUMP,
					     code->start + field, target);
		}
	}
}

static inline bytes_t is_short_field(const uint8_t *bytes, const struct scan *scan)
{
	bytes_t opcode = load(bytes - 1);

	(void)scan;
	return (bytes_t)(((opcode & 0xf0) == OPCODE_SHORT_JCC) | (opcode == OPCODE_SHORT_JMP) |
			 ((opcode & 0xfc) == OPCODE_LOOP));
}

void scan_short_branches(const struct code_span *code, const struct scan *scan)
{
	uint64_t first = scan->from - code->start, last = scan->to - code->start;
	size_t size = code->end - code->start;

	first = first > MACHINE_SHORT_REACH ? first - MACHINE_SHORT_REACH : 0;
	last = last + MACHINE_SHORT_REACH < size ? last + MACHINE_SHORT_REACH : size;
	for (size_t offset = first; offset < last; offset += BLOCK) {
		for (uint64_t fields = test_block(code, offset, is_short_field, scan); fields;) {
			size_t field = offset + take_bit(&fields);
			uint64_t target;

			if (field >= size)
				return;
			target = code->start + field + 1 + (uint64_t)(int8_t)code->bytes[field];
			if (is_wanted(scan, target))
				scan->report(scan->context, SIGHTING_JUMP, code->start + field,
					     target);
		}
	}
}

static inline bytes_t is_wanted_word(const uint8_t *bytes, const struct scan *scan)
{
	words_t found = { 0 };

#pragma GCC unroll 4
	for (unsigned i = 0; i < sizeof(uint32_t); i++)
		found |= (words_t)((words_t)load(bytes + i) - (uint32_t)scan->from <
				   (uint32_t)(scan->to - scan->from)) &
			 (0xffu << 8 * i);
	return (bytes_t)found;
}

static void scan_constants(const struct code_span *code, const struct scan *scan)
{
	size_t size = code->end - code->start;

	for (size_t offset = 0; offset < size; offset += BLOCK) {
		for (uint64_t fields = test_block(code, offset, is_wanted_word, scan); fields;) {
			size_t field = offset + take_bit(&fields);

			/* Above 4 GiB, the low half of an address stands for all of it. */
			if (field + sizeof(uint32_t) <= size)
				scan->report(scan->context, SIGHTING_CONSTANT, code->start + field,
					     scan->from +
						     (uint32_t)(load_word(code->bytes + field) -
								scan->from));
		}
	}
}

void scan_references(const struct code_span *code, const struct scan *scan, bool is_fixed)
{
	scan_far_references(code, scan);
	if (is_fixed)
		scan_constants(code, scan);
}

bool sighting_is_real(enum sighting sighting, uint64_t field, uint64_t target,
		      const struct instruction *instruction)
{
	uint64_t offset = field - instruction->address;

	if (sighting != SIGHTING_CONSTANT)
		return offset && offset == instruction->field &&
		       instruction_target(instruction) == target;
	return offset && offset != instruction->field &&
	       (offset + sizeof(uint32_t) == instruction->length ||
		offset + sizeof(uint64_t) == instruction->length);
}

static inline bytes_t is_system_call(const uint8_t *bytes, const struct scan *scan)
{
	(void)scan;
	return (bytes_t)((load(bytes) == OPCODE_TWO_BYTES) & (load(bytes + 1) == OPCODE_SYSCALL));
}

uint64_t scan_for_system_call(const struct code_span *code, uint64_t address)
{
	for (; address < code->end; address += BLOCK) {
		uint64_t found = test_block(code, address - code->start, is_system_call, NULL);

		if (found)
			return address + take_bit(&found);
	}
	return 0;
}

uint64_t scan_for_system_call_number(const struct code_span *code, uint64_t address,
				     uint32_t number)
{
	size_t offset = address - code->start;

	for (size_t back = 1 + sizeof(number); back <= NUMBER_REACH && back <= offset; back++)
		if (code->bytes[offset - back] == OPCODE_MOV_EAX &&
		    load_word(code->bytes + offset - back + 1) == number)
			return address - back;
	return 0;
}
