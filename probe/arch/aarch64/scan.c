/* Every instruction is one aligned word, so only data can be mistaken for one. */
#include "probe/arch/scan.h"

#include "probe/arch/aarch64/veneer.h"

/* How many instructions before a system call its number may be loaded. */
#define NUMBER_REACH 64

static inline bool is_wanted(const struct scan *scan, uint64_t target)
{
	return target - scan->from < scan->to - scan->from;
}

static uint64_t first_word_from(uint64_t address)
{
	return address + -address % WORD_SIZE;
}

static void report(const struct code_span *code, const struct scan *scan, uint64_t at,
		   uint64_t target)
{
	uint32_t word = word_at(code->bytes + (at - code->start));

	if (is_bl(word))
		scan->report(scan->context, SIGHTING_CALL, at, target);
	else if (!is_control(word))
		scan->report(scan->context, SIGHTING_ADDRESS, at, target);
	else if (!leaves_veneer(code, at, target))
		scan->report(scan->context, SIGHTING_JUMP, at, target);
}

/* No instruction holds an absolute address. */
void scan_references(const struct code_span *code, const struct scan *scan, bool is_fixed)
{
	uint64_t pages[REGISTERS] = { 0 };

	(void)is_fixed;
	for (uint64_t at = first_word_from(code->start); at + WORD_SIZE <= code->end;
	     at += WORD_SIZE) {
		uint32_t word = word_at(code->bytes + (at - code->start));
		uint64_t target = follow_pages(pages, word, at);
		enum field field = field_of(word);

		if (field)
			target = at + (uint64_t)distance_in(word, field);
		if (is_wanted(scan, target))
			report(code, scan, at, target);
	}
}

/* scan_references() leaves none out. */
void scan_short_branches(const struct code_span *code, const struct scan *scan)
{
	(void)code;
	(void)scan;
}

bool sighting_is_real(enum sighting sighting, uint64_t field, uint64_t target,
		      const struct instruction *instruction)
{
	return field == instruction->address && instruction->field &&
	       instruction_target(instruction) == target &&
	       (sighting != SIGHTING_JUMP || instruction_jumps(instruction));
}

uint64_t scan_for_system_call(const struct code_span *code, uint64_t address)
{
	for (uint64_t at = first_word_from(address); at + WORD_SIZE <= code->end; at += WORD_SIZE)
		if (word_at(code->bytes + (at - code->start)) == 0xd4000001) /* SVC #0 */
			return at;
	return 0;
}

uint64_t scan_for_system_call_number(const struct code_span *code, uint64_t address,
				     uint32_t number)
{
	size_t offset = address - code->start;

	for (size_t back = WORD_SIZE; back / WORD_SIZE <= NUMBER_REACH && back <= offset;
	     back += WORD_SIZE)
		if (matches(word_at(code->bytes + offset - back), 0x7fffffff,
			    0x52800000 | number << 5 | X8)) /* MOVZ */
			return address - back;
	return 0;
}
