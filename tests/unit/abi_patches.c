#include <errno.h>
#include <string.h>

#include "abi/bytecode.h"
#include "abi/patches.h"
#include "tests/unit/unit.h"

#define PROGRAM 8 /* where it is in the data */
#define DATA_SIZE 12

/* A valid table, which each case damages in one place. */
static const struct records {
	struct abi_patch patches[2];
	struct abi_piece pieces[3];
	struct abi_edit edit;
	struct abi_point point;
	struct abi_binding binding;
	struct abi_program label;
	struct abi_tracepoint tracepoint;
	struct abi_symbol symbols[2];
	struct abi_frame_row frames[2];
	uint8_t data[DATA_SIZE];
} valid = {
	.patches = { { .pieces = { 0, 2 }, .edits = { 0, 1 } }, { .pieces = { 2, 1 } } },
	.pieces = {
		{ .kind = ABI_PIECE_POINT },
		{ ABI_PIECE_CODE, .code = { 0x1005, 0, 5, ABI_FIXUP_MODULE, 1, 5 } },
		{ .kind = ABI_PIECE_SYSCALL },
	},
	.edit = { 0x1000, .expected = 3, .code = { 0, 0, 5, ABI_FIXUP_PIECE, 1, 5 } },
	.point = { 0x1000, .bindings = { 0, 1 } },
	.binding = { .name = 5, .weight = 1, .filter = { PROGRAM, 2, 0 }, .labels = { 0, 1 } },
	.label = { PROGRAM, 2, ABI_VALUE_SIGNED },
	.tracepoint = { .signature = 5, .fields.count = 1 },
	.symbols = { { 0x1000, 16, 5 }, { 0x1010, 16, 5 } },
	.frames = { { .address = 0x1000 }, { .address = 0x1010 } },
	.data = { 0xe9, [5] = 'f', [PROGRAM] = ABI_OP_LOAD_PID, ABI_OP_RETURN },
};

static uint64_t file[256];

static size_t encode(const struct records *records)
{
	struct abi_table table = {
		.patches = records->patches,
		.pieces = records->pieces,
		.edits = &records->edit,
		.points = &records->point,
		.bindings = &records->binding,
		.labels = &records->label,
		.tracepoints = &records->tracepoint,
		.symbols = records->symbols,
		.frames = records->frames,
		.data = (const char *)records->data,
		.flags = ABI_TABLE_WATCHES_UNMAPPING,
		.counts = { 2, 3, 1, 1, 1, 1, 1, 2, 2, DATA_SIZE },
	};

	ck_assert_uint_le(abi_table_encoded_size(&table), sizeof(file));
	abi_table_encode(&table, file);
	return abi_table_encoded_size(&table);
}

START_TEST(a_table_decodes_to_what_was_encoded)
{
	size_t size = encode(&valid);
	struct abi_table table;

	ck_assert_int_eq(abi_table_decode(file, size, &table), 0);
	ck_assert_uint_eq(table.flags, ABI_TABLE_WATCHES_UNMAPPING);
	ck_assert_mem_eq(table.pieces, valid.pieces, sizeof(valid.pieces));
	ck_assert_mem_eq(table.frames, valid.frames, sizeof(valid.frames));
	ck_assert_str_eq(table.data + table.bindings->name, "f");
	for (size_t cut = 0; cut < (size_t)(table.data + DATA_SIZE - (char *)file); cut++)
		ck_assert_int_eq(abi_table_decode(file, cut, &table), -EBADMSG);

	abi_table_encode(&(struct abi_table){ 0 }, file);
	ck_assert_int_eq(abi_table_decode(file, sizeof(struct abi_table_header), &table), 0);
}
END_TEST

/* clang-format off */
#define DAMAGE(member, value) { offsetof(struct records, member), sizeof(valid.member), value }
/* clang-format on */

static const struct damage {
	size_t offset, size;
	uint64_t value;
} damages[] = {
	DAMAGE(patches[1].pieces.first, 3),
	DAMAGE(patches[1].pieces.first, UINT32_MAX),
	DAMAGE(patches[0].pieces.count, 3),
	DAMAGE(patches[0].edits.first, 1),
	DAMAGE(pieces[0].point, 1),
	DAMAGE(pieces[2].kind, 99),
	DAMAGE(pieces[1].code.bytes, DATA_SIZE - 4),
	DAMAGE(pieces[1].code.fixup, 99),
	DAMAGE(pieces[1].code.field, 2),
	DAMAGE(pieces[1].code.origin, 6),
	DAMAGE(edit.kind, ABI_EDIT_DOOR),
	DAMAGE(edit.code.target, 2),
	DAMAGE(edit.expected, DATA_SIZE - 4),
	DAMAGE(edit.address, UINT64_MAX),
	DAMAGE(point.bindings.count, 2),
	DAMAGE(binding.provider, DATA_SIZE),
	DAMAGE(binding.name, DATA_SIZE),
	DAMAGE(binding.action, 99),
	DAMAGE(binding.weight, 2),
	DAMAGE(binding.filter.size, 1),
	DAMAGE(binding.amount.size, DATA_SIZE + 1),
	DAMAGE(binding.labels.first, 1),
	DAMAGE(label.type, 99),
	DAMAGE(label.size, 0),
	DAMAGE(tracepoint.binding, 1),
	DAMAGE(tracepoint.signature, DATA_SIZE),
	DAMAGE(tracepoint.fields.count, ABI_MAX_FIELDS + 1),
	DAMAGE(symbols[0].size, 17),
	DAMAGE(symbols[1].name, DATA_SIZE),
	DAMAGE(frames[1].address, 1),
	DAMAGE(frames[0].base, 99),
	DAMAGE(data[DATA_SIZE - 1], 'x'),
};

START_TEST(damaged_records_are_refused)
{
	struct records records = valid;
	struct abi_table table;

	memcpy((char *)&records + damages[_i].offset, &damages[_i].value, damages[_i].size);
	ck_assert_int_eq(abi_table_decode(file, encode(&records), &table), -EBADMSG);
}
END_TEST

static int decode_live(uint32_t flags, enum abi_edit_kind kind, uint64_t piece)
{
	struct abi_table_header *header = (struct abi_table_header *)file;
	struct records records = valid;
	struct abi_table table;
	size_t size;

	records.edit.kind = kind;
	records.edit.code = (struct abi_code){ .target = piece, .size = 1 };
	size = encode(&records);
	header->flags = ABI_TABLE_LIVE | flags;
	header->arrays[ABI_TABLE_PATCHES].count = 1;
	return abi_table_decode(file, size, &table);
}

START_TEST(a_live_patch_needs_a_door_to_one_of_its_pieces)
{
	ck_assert_int_eq(decode_live(ABI_TABLE_EXTENSIBLE, ABI_EDIT_DOOR, 1), 0);
	ck_assert_int_eq(decode_live(ABI_TABLE_EXTENSIBLE, ABI_EDIT_DOOR, 2), -EBADMSG);
	ck_assert_int_eq(decode_live(ABI_TABLE_EXTENSIBLE, ABI_EDIT_TAIL, 1), -EBADMSG);
	ck_assert_int_eq(decode_live(ABI_TABLE_EXTENSIBLE, ABI_EDIT_CODE, 1), -EBADMSG);
	ck_assert_int_eq(decode_live(0, ABI_EDIT_DOOR, 1), -EBADMSG);
}
END_TEST

START_TEST(damaged_headers_are_refused)
{
	struct abi_table_header *header = (struct abi_table_header *)file;
	size_t size = encode(&valid);
	struct abi_table table;

	header->arrays[_i].offset -= 4;
	ck_assert_int_eq(abi_table_decode(file, size, &table), -EBADMSG);
	header->arrays[_i].offset = UINT64_MAX - 7;
	ck_assert_int_eq(abi_table_decode(file, size, &table), -EBADMSG);
	encode(&valid);
	header->arrays[_i].count = UINT32_MAX;
	ck_assert_int_eq(abi_table_decode(file, size, &table), -EBADMSG);
	header->arrays[_i].elem_len += 8;
	ck_assert_int_eq(abi_table_decode(file, size, &table), -EPROTONOSUPPORT);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_table_decodes_to_what_was_encoded);
	tcase_add_loop_test(tests, damaged_records_are_refused, 0,
			    sizeof(damages) / sizeof(*damages));
	tcase_add_test(tests, a_live_patch_needs_a_door_to_one_of_its_pieces);
	tcase_add_loop_test(tests, damaged_headers_are_refused, 0, ABI_TABLE_ARRAYS);
}
