#include "probe/arch/x86_64/pieces.h"

struct abi_code store_code(struct table_builder *table, const struct encoding *code,
			   enum abi_fixup_kind fixup, uint64_t target)
{
	return (struct abi_code){
		.target = code->field ? target : 0,
		.bytes = table_builder_add_bytes(table, code->bytes, code->size),
		.size = code->size,
		.fixup = (uint8_t)(code->field ? fixup : ABI_FIXUP_NONE),
		.field = code->field,
		.origin = code->origin,
	};
}

void pieces_add_code(struct table_builder *table, struct encoding code, enum abi_fixup_kind fixup,
		     uint64_t target)
{
	vector_push(&table->pieces,
		    (struct abi_piece){ .kind = ABI_PIECE_CODE,
					.code = store_code(table, &code, fixup, target) });
}

void pieces_add_instruction(struct table_builder *table, const struct layout *layout,
			    const struct region *region, const struct instruction *instruction,
			    const struct patch_site *exit)
{
	const uint8_t *bytes = region_bytes(region, instruction->address);
	bool is_conditional_exit = exit && instruction->flow == FLOW_BRANCH;

	if (is_conditional_exit) /* skips itself, the point and the jump */
		pieces_add_code(table, encode_opposite_branch(instruction, bytes), ABI_FIXUP_PIECE,
				table->pieces.count + 3);
	if (exit)
		pieces_add_point(table, exit);
	if (instruction_calls(instruction))
		pieces_add_code(table, encode_push_return_address(), ABI_FIXUP_MODULE,
				instruction_end(instruction));
	if (marks_at(layout, instruction->address) & MARK_SYSCALL)
		vector_push(&table->pieces,
			    (struct abi_piece){ .kind = ABI_PIECE_SYSCALL,
						.code.target = instruction->address });
	else if (!(instruction->traits & TRAIT_FILLER))
		pieces_add_code(table,
				is_conditional_exit ? encode_jump()
						    : encode_moved(instruction, bytes),
				ABI_FIXUP_MODULE, instruction_target(instruction));
}

void pieces_add_return(struct table_builder *table, const struct instruction *last)
{
	if (instruction_goes_on(last) && !instruction_calls(last))
		pieces_add_code(table, encode_jump(), ABI_FIXUP_MODULE, instruction_end(last));
}
