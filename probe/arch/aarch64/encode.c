#include "probe/arch/aarch64/encode.h"

#include "probe/arch/aarch64/word.h"

#define B 0x14000000u
#define BL 0x94000000u
#define ADRP 0x90000000u
#define ADD 0x91000000u
#define PUSH_X16 0xf81f0ff0u /* STR x16, [sp, #-16]! */
#define POP_X16 0xf84107f0u  /* LDR x16, [sp], #16 */
#define BLR_TO_BR 0x00200000u

static struct abi_code store_word(struct table_builder *table, uint32_t word,
				  enum abi_fixup_kind fixup, uint64_t target)
{
	return (struct abi_code){ .target = target,
				  .bytes = table_builder_add_bytes(table, &word, sizeof(word)),
				  .size = sizeof(word),
				  .fixup = (uint8_t)fixup };
}

struct abi_code encode_door(struct table_builder *table, bool calls, uint32_t piece)
{
	return store_word(table, calls ? BL : B, ABI_FIXUP_PIECE, piece);
}

static void add_word(struct table_builder *table, uint32_t word)
{
	vector_push(&table->pieces,
		    (struct abi_piece){ .code = store_word(table, word, ABI_FIXUP_NONE, 0) });
}

static void add_relative(struct table_builder *table, uint32_t word, uint64_t target)
{
	vector_push(
		&table->pieces,
		(struct abi_piece){ .code = store_word(table, word, ABI_FIXUP_MODULE, target) });
}

/* No ADRP of ours is followed by a load or a store, which erratum 843419 would need. */
static void add_address(struct table_builder *table, unsigned number, uint64_t address)
{
	if (number == SP) /* the zero register, which ADD would take for the stack pointer */
		return;
	add_relative(table, ADRP | number, address);
	add_word(table, ADD | (uint32_t)(address % ADRP_PAGE) << 10 | number << 5 | number);
}

static void add_literal_load(struct table_builder *table, uint32_t word, uint64_t address)
{
	static const uint32_t general[] = { 0xb9400000, 0xf9400000, 0xb9800000 }; /* W, X, SW */
	static const uint32_t vector[] = { 0xbd400000, 0xfd400000, 0x3dc00000 };  /* S, D, Q */
	unsigned size = bits(word, 31, 30), loaded = rd(word);

	if (bit(word, 26)) {
		add_word(table, PUSH_X16);
		add_address(table, X16, address);
		add_word(table, vector[size] | X16 << 5 | loaded);
		add_word(table, POP_X16);
	} else if (size < ARRAY_SIZE(general) && loaded != SP) { /* else it has no result */
		add_address(table, loaded, address);
		add_word(table, general[size] | loaded << 5 | loaded);
	}
}

/* Its own field would not reach, so it skips the way back instead. */
static void add_branch(struct table_builder *table, const struct move *move)
{
	uint32_t field = move->instruction->field == FIELD_IMM14 ? 0x0007ffe0 : 0x00ffffe0;

	add_word(table, (move->word & ~field) | 2 << 5);
	add_relative(table, B, instruction_end(move->instruction));
}

static void add_instruction(struct table_builder *table, const struct move *move)
{
	const struct instruction *instruction = move->instruction;
	uint64_t target = instruction_target(instruction);

	if (move->is_hooked)
		vector_push(&table->pieces,
			    (struct abi_piece){ .kind = ABI_PIECE_SYSCALL,
						.code.target = instruction->address });
	else if (instruction->flow == FLOW_INDIRECT_CALL)
		add_word(table, move->word & ~BLR_TO_BR);
	else if (instruction->field == FIELD_IMM26 || instruction_jumps(instruction))
		add_relative(table, B, target);
	else if (instruction->field == FIELD_ADR)
		add_address(table, rd(move->word), target);
	else if (instruction->field == FIELD_LITERAL)
		add_literal_load(table, move->word, target);
	else if (is_adrp(move->word))
		add_relative(table, ADRP | rd(move->word),
			     adrp_target(move->word, instruction->address));
	else if (!(instruction->traits & TRAIT_FILLER))
		add_word(table, move->word);
}

void pieces_add_move(struct table_builder *table, const struct move *move)
{
	const struct instruction *instruction = move->instruction;

	if (instruction->flow == FLOW_BRANCH)
		add_branch(table, move);
	if (move->exit)
		pieces_add_point(table, move->exit);
	if (instruction_calls(instruction) && !move->door_calls)
		add_address(table, LR, instruction_end(instruction));
	add_instruction(table, move);
	/* A veneer finds its own way back. */
	if (instruction->flow <= FLOW_SYSTEM_CALL && instruction->field != FIELD_IMM26)
		add_relative(table, B, instruction_end(instruction));
}
