/* `caller` and `user_caller`. Each is an address within the calling instruction. */
#include "abi/arch/registers.h"
#include "probe/arch/convention.h"
#include "probe/compile/frames.h"
#include "probe/compile/nodes.h"

/* The calling function's registers, as they will be when it resumes. */
struct caller_frame {
	const struct term *return_address;
	const struct term *stack_pointer;
	const struct term *frame_pointer;
};

static const struct term *load(struct arena *arena, unsigned number)
{
	return term_leaf(arena, ABI_OP_LOAD_REGISTER, number);
}

static const struct term *plus(struct arena *arena, const struct term *term, int64_t offset)
{
	return term_with_number(arena, ABI_OP_ADD, term, (uint64_t)offset);
}

static struct caller_frame step_out(struct arena *arena, struct abi_frame_row row)
{
	const struct term *frame_pointer = load(arena, ABI_REGISTER_FRAME_POINTER);
	const struct term *base = row.base == ABI_FRAME_FRAME_POINTER
					  ? frame_pointer
					  : load(arena, ABI_REGISTER_STACK_POINTER);
	const struct term *stack = plus(arena, base, row.size);
	const struct term *return_address =
		row.return_address
			? term_read(arena, plus(arena, stack, row.return_address), sizeof(uint64_t))
			: load(arena, CONVENTION_RETURN_ADDRESS_REGISTER);

	if (row.frame_pointer)
		frame_pointer =
			term_read(arena, plus(arena, stack, row.frame_pointer), sizeof(uint64_t));
	return (struct caller_frame){
		term_extend(arena, return_address, convention_return_address_bits(), false),
		stack,
		frame_pointer,
	};
}

/* Returns false if the frame cannot be found. */
static bool find_caller(struct compilation *compilation, struct caller_frame *frame)
{
	const struct expression_site *site = compilation->site;
	struct arena *arena = compilation->arena;
	struct abi_frame_row row = {
		.base = ABI_FRAME_STACK_POINTER,
		.size = CONVENTION_CALL_FRAME_SIZE,
		.return_address = CONVENTION_RETURN_ADDRESS_OFFSET,
	};

	/* An inlined copy runs in the frame of the function that called it. */
	if (site->kind == SITE_INLINED) {
		*frame = (struct caller_frame){
			term_leaf(arena, ABI_OP_LOAD_ADDRESS, site->scope.address + 1),
			load(arena, ABI_REGISTER_STACK_POINTER),
			load(arena, ABI_REGISTER_FRAME_POINTER),
		};
		return true;
	}
	if (!site_is_at_call(site))
		row = frame_row_at(site->module->module, site->scope.address);
	if (row.base == ABI_FRAME_UNKNOWN)
		return false;
	*frame = step_out(arena, row);
	return true;
}

struct value compile_caller(struct compilation *compilation, struct span span, bool user)
{
	struct arena *arena = compilation->arena;
	const struct term *address;
	struct caller_frame frame;

	if (compilation->rule->place.kind == PLACE_TRACEPOINT)
		return value_mistake(compilation, span, "the caller of a tracepoint is not known");
	if (!compilation->site)
		address = term_leaf(arena, ABI_OP_FAIL, 0);
	else if (!find_caller(compilation, &frame))
		address = term_unavailable(compilation, span,
					   "the unwind tables do not lead to the caller from here");
	else if (user)
		address = term_new(arena,
				   (struct term){
					   .opcode = ABI_OP_USER_CALLER,
					   .inputs = { frame.return_address, frame.stack_pointer,
						       frame.frame_pointer },
				   });
	else
		address = frame.return_address;
	/* After a call that never returns, the next address is already another function's. */
	return value_computed(compilation, TYPE_SYMBOL, plus(arena, address, -1));
}
