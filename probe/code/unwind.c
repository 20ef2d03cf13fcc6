/* libdw evaluates the rules of an entry, but tells neither its bounds nor its landing pads. */
#include "probe/code/unwind.h"

#include <dwarf.h>
#include <string.h>

#include "probe/arch/machine.h"

#define ENCODING_FORMAT 0x0f
#define ENCODING_BASE 0x70
/* Augmentations without data: return addresses are signed with key B, and the stack is tagged. */
#define FLAG_LETTERS "BG"

/* Reads loaded bytes. After a failure it gives zeroes. */
struct reader {
	const uint8_t *bytes;
	uint64_t address;
	uint64_t left;
	bool failed;
};

/* What a common information entry says about the entries that share it. */
struct common {
	uint8_t address_encoding;
	uint8_t lsda_encoding;
	bool signal_frame;
};

struct row {
	int32_t start;
	int32_t record;
};

static struct reader reader_at(const struct module *module, uint64_t address)
{
	const Elf64_Phdr *segment = module_segment_at(module, address);

	if (!segment)
		return (struct reader){ .failed = true };
	return (struct reader){
		.bytes = module->image + segment->p_offset + (address - segment->p_vaddr),
		.address = address,
		.left = segment->p_vaddr + segment->p_filesz - address,
	};
}

static uint64_t read_fixed(struct reader *reader, size_t size)
{
	uint64_t value = 0;

	if (reader->left < size) {
		reader->failed = true;
		return 0;
	}
	memcpy(&value, reader->bytes, size);
	reader->bytes += size;
	reader->address += size;
	reader->left -= size;
	return value;
}

static uint8_t read_byte(struct reader *reader)
{
	return (uint8_t)read_fixed(reader, 1);
}

static uint64_t read_leb128(struct reader *reader, bool is_signed)
{
	uint64_t value = 0;
	unsigned shift = 0;
	uint8_t byte;

	do {
		byte = read_byte(reader);
		value |= (uint64_t)(byte & 0x7f) << shift;
		shift += 7;
	} while ((byte & 0x80) && shift < 64);
	if (is_signed && (byte & 0x40) && shift < 64)
		value |= UINT64_MAX << shift;
	return value;
}

static uint64_t read_number(struct reader *reader, uint8_t encoding)
{
	switch (encoding & ENCODING_FORMAT) {
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return read_fixed(reader, 8);
	case DW_EH_PE_udata4:
		return read_fixed(reader, 4);
	case DW_EH_PE_sdata4:
		return (uint64_t)(int32_t)read_fixed(reader, 4);
	case DW_EH_PE_udata2:
		return read_fixed(reader, 2);
	case DW_EH_PE_sdata2:
		return (uint64_t)(int16_t)read_fixed(reader, 2);
	case DW_EH_PE_uleb128:
	case DW_EH_PE_sleb128:
		return read_leb128(reader, encoding & DW_EH_PE_signed);
	default:
		reader->failed = true;
		return 0;
	}
}

static uint64_t read_address(struct reader *reader, uint8_t encoding)
{
	uint64_t place = reader->address;
	uint64_t value = encoding == DW_EH_PE_omit ? 0 : read_number(reader, encoding);

	if (!value || !(encoding & ENCODING_BASE))
		return value;
	reader->failed |= (encoding & ENCODING_BASE) != DW_EH_PE_pcrel;
	return place + value;
}

static void read_augmentation(struct reader *reader, const char *letters, struct common *common)
{
	for (; *letters; letters++) {
		if (*letters == 'z')
			read_leb128(reader, false);
		else if (*letters == 'R')
			common->address_encoding = read_byte(reader);
		else if (*letters == 'L')
			common->lsda_encoding = read_byte(reader);
		else if (*letters == 'P')
			read_number(reader, read_byte(reader));
		else if (*letters == 'S')
			common->signal_frame = true;
		else if (!strchr(FLAG_LETTERS, *letters))
			reader->failed = true;
	}
}

static bool read_common(const struct module *module, uint64_t address, struct common *common)
{
	struct reader reader = reader_at(module, address + 2 * sizeof(uint32_t));
	uint8_t version = read_byte(&reader);
	const char *letters = (const char *)reader.bytes;

	while (read_byte(&reader))
		continue;
	read_leb128(&reader, false); /* the two alignment factors */
	read_leb128(&reader, true);
	if (version == 1) /* the return address's column */
		read_byte(&reader);
	else
		read_leb128(&reader, false);
	*common = (struct common){ .lsda_encoding = DW_EH_PE_omit };
	if (letters && !reader.failed)
		read_augmentation(&reader, letters, common);
	return !reader.failed;
}

/* Sets `successor` even for a record that is not a function's. */
static bool read_entry(const struct module *module, uint64_t record, struct unwind_entry *entry)
{
	struct reader reader = reader_at(module, record);
	uint64_t length = read_fixed(&reader, sizeof(uint32_t));
	uint64_t body = reader.address;
	uint64_t back = read_fixed(&reader, sizeof(uint32_t));
	struct common common;

	*entry = (struct unwind_entry){ .successor = length ? body + length : 0 };
	if (!length || !back || !read_common(module, body - back, &common))
		return false;
	entry->start = read_address(&reader, common.address_encoding);
	entry->end = entry->start + read_number(&reader, common.address_encoding);
	if (common.lsda_encoding != DW_EH_PE_omit) {
		read_leb128(&reader, false);
		entry->lsda = read_address(&reader, common.lsda_encoding);
	}
	entry->start += common.signal_frame ? MACHINE_SIGNAL_ENTRY_LEAD : 0;
	return !reader.failed && entry->start < entry->end;
}

void unwind_index_open(struct unwind_index *index, struct module *module)
{
	const Elf64_Phdr *segment = module_segment(module, PT_GNU_EH_FRAME);
	struct reader reader;
	uint8_t version, frames_encoding, count_encoding, row_encoding;
	uint64_t count;

	*index = (struct unwind_index){ .module = module };
	if (!segment)
		return;
	reader = reader_at(module, segment->p_vaddr);
	version = read_byte(&reader);
	frames_encoding = read_byte(&reader);
	count_encoding = read_byte(&reader);
	row_encoding = read_byte(&reader);
	read_number(&reader, frames_encoding);
	count = read_number(&reader, count_encoding);
	if (reader.failed || version != 1 || row_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
	    count > reader.left / sizeof(struct row))
		return;
	index->base = segment->p_vaddr;
	index->rows = reader.bytes;
	index->count = count;
}

static struct row row_at(const struct unwind_index *index, size_t number)
{
	struct row row;

	memcpy(&row, index->rows + number * sizeof(row), sizeof(row));
	return row;
}

static uint64_t row_start(const struct unwind_index *index, size_t number)
{
	return index->base + (uint64_t)row_at(index, number).start;
}

bool unwind_entry_before(const struct unwind_index *index, uint64_t address,
			 struct unwind_entry *entry, uint64_t *next_start)
{
	size_t next = PARTITION(index->count, i, row_start(index, i) <= address);

	*next_start = next < index->count ? row_start(index, next) : UINT64_MAX;
	return next &&
	       read_entry(index->module, index->base + (uint64_t)row_at(index, next - 1).record,
			  entry) &&
	       entry->start - row_start(index, next - 1) <= MACHINE_SIGNAL_ENTRY_LEAD &&
	       entry->start <= address;
}

bool unwind_entry_successor(const struct unwind_index *index, const struct unwind_entry *entry,
			    struct unwind_entry *successor)
{
	/* The successor may come after a common entry of its own. */
	return entry->successor && (read_entry(index->module, entry->successor, successor) ||
				    (successor->successor &&
				     read_entry(index->module, successor->successor, successor)));
}

bool unwind_landing_pads(const struct unwind_index *index, const struct unwind_entry *entry,
			 addresses_t *pads)
{
	struct reader reader = reader_at(index->module, entry->lsda);
	uint64_t base = read_address(&reader, read_byte(&reader)) ?: entry->start;
	uint64_t size;
	uint8_t encoding;

	if (read_byte(&reader) != DW_EH_PE_omit)
		read_leb128(&reader, false); /* where the table of types is */
	encoding = read_byte(&reader);
	size = read_leb128(&reader, false);
	if (size > reader.left)
		return false;
	for (reader.left = size; reader.left && !reader.failed;) {
		uint64_t pad;

		read_number(&reader, encoding); /* the start and length of the calls */
		read_number(&reader, encoding);
		pad = read_number(&reader, encoding);
		read_leb128(&reader, false); /* the action */
		if (pad)
			vector_push(pads, base + pad);
	}
	return !reader.failed;
}

static const struct frame empty_frame = { MACHINE_DWARF_STACK_POINTER, MACHINE_EMPTY_FRAME_SIZE };

struct frame unwind_frame_at(struct unwind_index *index, uint64_t address)
{
	struct frame frame = empty_frame;
	Dwarf_Frame *rules;
	Dwarf_Op *steps;
	size_t count;

	if (!index->count || dwarf_cfi_addrframe(module_cfi(index->module), address, &rules))
		return frame;
	if (!dwarf_frame_cfa(rules, &steps, &count) && count) {
		if (count == 1 && steps->atom == DW_OP_bregx)
			frame = (struct frame){ steps->number, steps->number2 };
		else
			frame = (struct frame){ .base = UINT64_MAX };
	}
	free(rules);
	return frame;
}

bool unwind_frame_is_empty(struct unwind_index *index, uint64_t address)
{
	struct frame frame = unwind_frame_at(index, address);

	return frame.base == empty_frame.base && frame.offset == empty_frame.offset;
}
