#include "probe/dwarf/location.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "probe/dwarf/arch/convention.h"

#define TOO_COMPLEX "is described in a way that is not supported"
#define WORD_BITS 64

struct translation {
	const struct reading *reading;
	Dwarf_Attribute *attribute;
	unsigned nesting;
	int depth; /* of the stack when the operations so far have run */
	int result;
};

static const struct {
	uint8_t atom;
	enum debug_opcode code;
} operators[] = {
	{ DW_OP_neg, DEBUG_OP_NEGATE },
	{ DW_OP_not, DEBUG_OP_NOT },
	{ DW_OP_plus, DEBUG_OP_ADD },
	{ DW_OP_minus, DEBUG_OP_SUBTRACT },
	{ DW_OP_mul, DEBUG_OP_MULTIPLY },
	{ DW_OP_and, DEBUG_OP_AND },
	{ DW_OP_or, DEBUG_OP_OR },
	{ DW_OP_xor, DEBUG_OP_XOR },
	{ DW_OP_shl, DEBUG_OP_SHIFT_LEFT },
	{ DW_OP_shr, DEBUG_OP_SHIFT_RIGHT },
	{ DW_OP_shra, DEBUG_OP_SHIFT_RIGHT_SIGNED },
};

int reading_fails(const struct reading *reading, int code, const char *why)
{
	return error_set(reading->error, code, "%s %s", reading->variable->name, why);
}

static void fail(struct translation *work, int code, const char *why)
{
	if (!work->result)
		work->result = reading_fails(work->reading, code, why);
}

static void emit(struct translation *work, enum debug_opcode code, uint64_t operand)
{
	struct debug_location *location = work->reading->location;
	int popped = code >= DEBUG_OP_ADD ? 2 : code >= DEBUG_OP_LOAD;

	if (location->count == DEBUG_MAX_OPS || work->depth < popped) {
		fail(work, -ENOTSUP, TOO_COMPLEX);
		return;
	}
	work->depth += 1 - popped;
	location->ops[location->count++] = (struct debug_op){ code, operand };
}

/* Folds into an addition just before, so that a frame slot is one register and one offset. */
static void emit_offset(struct translation *work, uint64_t offset)
{
	struct debug_location *location = work->reading->location;
	struct debug_op *end = location->ops + location->count;

	if (location->count >= 2 && end[-1].code == DEBUG_OP_ADD &&
	    end[-2].code == DEBUG_OP_CONSTANT) {
		end[-2].operand += offset;
	} else if (offset) {
		emit(work, DEBUG_OP_CONSTANT, offset);
		emit(work, DEBUG_OP_ADD, 0);
	}
}

static void emit_register(struct translation *work, uint64_t number, uint64_t offset)
{
	if (!register_is_general(number))
		fail(work, -ENOTSUP, "is in a floating-point or vector register");
	emit(work, DEBUG_OP_REGISTER, number);
	emit_offset(work, offset);
}

static void translate_ops(struct translation *work, const Dwarf_Op *ops, size_t count);

static void emit_frame_address(struct translation *work)
{
	struct debug_info *info = work->reading->info;
	uint64_t address = work->reading->variable->scope.address;
	Dwarf_Frame *frame = NULL;
	size_t count = 0;
	Dwarf_Op *ops;

	if ((dwarf_cfi_addrframe(module_cfi(info->module), address, &frame) &&
	     dwarf_cfi_addrframe(dwarf_getcfi(info->dwarf), address, &frame)) ||
	    dwarf_frame_cfa(frame, &ops, &count) || !count)
		fail(work, -ENOTSUP, "is on the stack, in a function that has no unwind table");
	else
		translate_ops(work, ops, count);
	free(frame);
}

static void emit_frame_slot(struct translation *work, uint64_t offset)
{
	const struct debug_scope *scope = &work->reading->variable->scope;
	size_t count;
	Dwarf_Op *ops;

	if (!scope->instance ||
	    !location_select(&scope->instance->host->die, DW_AT_frame_base, scope, &ops, &count))
		fail(work, -ENODATA, OPTIMIZED_OUT);
	else
		translate_ops(work, ops, count);
	emit_offset(work, offset);
}

/* Zero is where the linker puts a variable that it has discarded. */
static void emit_address(struct translation *work, uint64_t address)
{
	if (!address)
		fail(work, -ENODATA, OPTIMIZED_OUT);
	emit(work, DEBUG_OP_ADDRESS, address);
}

static void emit_indexed_address(struct translation *work, const Dwarf_Op *op)
{
	Dwarf_Attribute value;
	Dwarf_Addr address = 0;

	if (dwarf_getlocation_attr(work->attribute, op, &value) || dwarf_formaddr(&value, &address))
		fail(work, -ENOTSUP, TOO_COMPLEX);
	emit_address(work, address);
}

static void emit_entry_value(struct translation *work, const Dwarf_Op *op)
{
	Dwarf_Attribute value;
	size_t count;
	Dwarf_Op *ops;

	if (!work->reading->variable->scope.at_entry ||
	    dwarf_getlocation_attr(work->attribute, op, &value) ||
	    dwarf_getlocation(&value, &ops, &count))
		fail(work, -ENODATA, OPTIMIZED_OUT);
	else
		translate_ops(work, ops, count);
}

static bool translate_plain(struct translation *work, const Dwarf_Op *op)
{
	if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
		emit(work, DEBUG_OP_CONSTANT, op->atom - (unsigned)DW_OP_lit0);
	else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
		emit(work, DEBUG_OP_CONSTANT, op->number);
	else if (op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31)
		emit_register(work, op->atom - (unsigned)DW_OP_reg0, 0);
	else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
		emit_register(work, op->atom - (unsigned)DW_OP_breg0, op->number);
	else
		return false;
	return true;
}

static void translate_operator(struct translation *work, const Dwarf_Op *op)
{
	for (size_t i = 0; i < ARRAY_SIZE(operators); i++) {
		if (operators[i].atom == op->atom) {
			emit(work, operators[i].code, 0);
			return;
		}
	}
	fail(work, -ENOTSUP, TOO_COMPLEX);
}

static void emit_load(struct translation *work, uint64_t size)
{
	if (size != 1 && size != 2 && size != 4 && size != 8)
		fail(work, -ENOTSUP, TOO_COMPLEX);
	emit(work, DEBUG_OP_LOAD, size);
}

/* Between integer types, a conversion cuts the value to the type and extends it again. */
static void emit_conversion(struct translation *work, const Dwarf_Op *op)
{
	uint64_t encoding, bits;
	Dwarf_Die type;

	if (!op->number)
		return;
	if (dwarf_getlocation_die(work->attribute, op, &type))
		return fail(work, -ENOTSUP, TOO_COMPLEX);
	encoding = die_number(&type, DW_AT_encoding, 0);
	/* clang gives its one-bit type no bytes. */
	bits = die_number(&type, DW_AT_byte_size, 0) * CHAR_BIT ?: 1;
	if ((encoding != DW_ATE_signed && encoding != DW_ATE_unsigned) || bits > WORD_BITS)
		return fail(work, -ENOTSUP, TOO_COMPLEX);
	emit(work, DEBUG_OP_CONSTANT, WORD_BITS - bits);
	emit(work, DEBUG_OP_SHIFT_LEFT, 0);
	emit(work, DEBUG_OP_CONSTANT, WORD_BITS - bits);
	emit(work, encoding == DW_ATE_signed ? DEBUG_OP_SHIFT_RIGHT_SIGNED : DEBUG_OP_SHIFT_RIGHT,
	     0);
}

static void translate_op(struct translation *work, const Dwarf_Op *op)
{
	switch (op->atom) {
	case DW_OP_regx:
		return emit_register(work, op->number, 0);
	case DW_OP_bregx:
		return emit_register(work, op->number, op->number2);
	case DW_OP_fbreg:
		return emit_frame_slot(work, op->number);
	case DW_OP_call_frame_cfa:
		return emit_frame_address(work);
	case DW_OP_addr:
		return emit_address(work, op->number);
	case DW_OP_addrx:
	case DW_OP_GNU_addr_index:
		return emit_indexed_address(work, op);
	case DW_OP_plus_uconst:
		return emit_offset(work, op->number);
	case DW_OP_deref:
		return emit_load(work, sizeof(uint64_t));
	case DW_OP_deref_size:
		return emit_load(work, op->number);
	case DW_OP_convert:
	case DW_OP_GNU_convert:
		return emit_conversion(work, op);
	case DW_OP_entry_value:
	case DW_OP_GNU_entry_value:
		return emit_entry_value(work, op);
	case DW_OP_implicit_pointer:
	case DW_OP_GNU_implicit_pointer:
	case DW_OP_GNU_parameter_ref:
		return fail(work, -ENODATA, OPTIMIZED_OUT);
	case DW_OP_stack_value:
	case DW_OP_GNU_uninit:
		return;
	default:
		if (!translate_plain(work, op))
			translate_operator(work, op);
	}
}

static void translate_ops(struct translation *work, const Dwarf_Op *ops, size_t count)
{
	if (++work->nesting > DEBUG_MAX_OPS)
		fail(work, -ENOTSUP, TOO_COMPLEX);
	for (size_t i = 0; i < count && !work->result; i++)
		translate_op(work, &ops[i]);
}

/* Goes from the whole, which the operations so far give, to the part that was asked for. */
static int finish(struct translation *work, bool in_memory)
{
	const struct reading *reading = work->reading;

	reading->location->in_memory = in_memory;
	if (in_memory) {
		emit_offset(work, reading->offset);
	} else if (reading->offset >= sizeof(uint64_t) ||
		   reading->size > sizeof(uint64_t) - reading->offset) {
		fail(work, -ENOTSUP, "is not in memory here, and is larger than a register");
	} else if (reading->offset) {
		emit(work, DEBUG_OP_CONSTANT, reading->offset * CHAR_BIT);
		emit(work, DEBUG_OP_SHIFT_RIGHT, 0);
	}
	if (work->depth != 1)
		fail(work, -ENOTSUP, TOO_COMPLEX);
	return work->result;
}

int location_from_number(const struct reading *reading, uint64_t value)
{
	struct translation work = { .reading = reading };

	emit(&work, DEBUG_OP_CONSTANT, value);
	return finish(&work, false);
}

int location_from_block(const struct reading *reading, const Dwarf_Block *block)
{
	struct reading part = *reading;
	uint64_t value = 0;

	if (reading->offset > block->length || reading->size > block->length - reading->offset)
		return reading_fails(reading, -ENODATA, OPTIMIZED_OUT);
	if (reading->size <= sizeof(value))
		memcpy(&value, block->data + reading->offset, reading->size);
	part.offset = 0;
	return location_from_number(&part, value);
}

static int translate_piece(const struct reading *reading, Dwarf_Attribute *attribute,
			   const Dwarf_Op *ops, size_t count)
{
	struct translation work = { .reading = reading, .attribute = attribute };
	bool is_register;
	Dwarf_Block block;

	if (!count)
		return reading_fails(reading, -ENODATA, OPTIMIZED_OUT);
	if (ops[count - 1].atom == DW_OP_form_tls_address ||
	    ops[count - 1].atom == DW_OP_GNU_push_tls_address)
		return reading_fails(reading, -ENOTSUP, "is thread-local, which is not supported");
	if (ops->atom == DW_OP_implicit_value &&
	    dwarf_getlocation_implicit_value(attribute, ops, &block) == 0)
		return location_from_block(reading, &block);
	is_register =
		ops->atom == DW_OP_regx || (ops->atom >= DW_OP_reg0 && ops->atom <= DW_OP_reg31);
	translate_ops(&work, ops, count);
	return finish(&work, !is_register && ops[count - 1].atom != DW_OP_stack_value);
}

int location_translate(const struct reading *reading, Dwarf_Attribute *attribute,
		       const Dwarf_Op *ops, size_t count)
{
	struct reading part = *reading;
	size_t first = 0;

	for (size_t i = 0; i < count; i++) {
		if (ops[i].atom != DW_OP_piece)
			continue;
		if (part.offset < ops[i].number) {
			if (part.size > ops[i].number - part.offset)
				return reading_fails(reading, -ENOTSUP,
						     "is in several pieces here");
			return translate_piece(&part, attribute, ops + first, i - first);
		}
		part.offset -= ops[i].number;
		first = i + 1;
	}
	return translate_piece(&part, attribute, ops + first, count - first);
}

bool location_is_list(Dwarf_Attribute *attribute)
{
	Dwarf_Block block;

	return dwarf_formblock(attribute, &block) != 0;
}

static uint64_t take_uleb128(struct bytes *bytes, uint64_t fallback)
{
	uint64_t value = 0;

	for (unsigned shift = 0; bytes->size && shift < 64; shift += 7) {
		uint8_t byte = *bytes->start++;

		bytes->size--;
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return value;
	}
	return fallback;
}

/* gcc keeps two numbers for each entry of a list: the views at which it starts and ends. */
static struct bytes views_of(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	struct bytes section;
	Dwarf_Half version;
	uint32_t offset;
	uint8_t size;

	/* libdw 0.188 does not know which section this attribute points into. */
	if (!dwarf_attr(die, DW_AT_GNU_locviews, &attribute) ||
	    dwarf_whatform(&attribute) != DW_FORM_sec_offset ||
	    dwarf_cu_info(die->cu, &version, NULL, NULL, NULL, NULL, NULL, &size) ||
	    size != sizeof(offset))
		return (struct bytes){ 0 };
	memcpy(&offset, attribute.valp, sizeof(offset));
	section = debug_section(dwarf_cu_getdwarf(die->cu), version >= 5 ? "loclists" : "loc");
	if (offset >= section.size)
		return (struct bytes){ 0 };
	return (struct bytes){ section.start + offset, section.size - offset };
}

bool location_select(Dwarf_Die *die, unsigned name, const struct debug_scope *scope, Dwarf_Op **ops,
		     size_t *count)
{
	struct bytes views = views_of(die);
	Dwarf_Addr base, start, end, at = scope->address;
	Dwarf_Attribute attribute;
	ptrdiff_t next = 0;

	if (!dwarf_attr_integrate(die, name, &attribute))
		return false;
	while ((next = dwarf_getlocations(&attribute, next, &base, &start, &end, ops, count)) > 0) {
		uint64_t start_view = take_uleb128(&views, 0), end_view = take_uleb128(&views, 0);

		if ((start < at || (start == at && start_view <= scope->view)) &&
		    (at < end || (at == end && scope->view < end_view)))
			return true;
	}
	return false;
}
