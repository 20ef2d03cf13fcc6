/*
 * A provider's symbols are hidden, and gone from a stripped file. But it is a record that each of
 * its events points back to, which nothing else looks like.
 */
#include "probe/elf/providers.h"

#include <string.h>

#include "probe/code/relocations.h"
#include "probe/rule/loglevel.h"
#include "util/text.h"

#define OLDEST_MAJOR 3 /* LTTng-UST 2.13 to 2.15 */
#define NEWEST_MAJOR 4 /* 2.16 */
#define MAX_RECORD_SIZE 256
#define MAX_NAME_SIZE 256
#define MAX_SIGNATURE_SIZE 65536
#define MAX_FIELDS 4096

/* Offsets in the records of <lttng/ust-events.h>. Later releases add only to their ends. */
enum {
	PROVIDER_NAME = 8,
	PROVIDER_EVENTS = 16,
	PROVIDER_COUNT = 24,
	PROVIDER_MAJOR = 28,
	PROVIDER_SIZE = 40
};
enum {
	EVENT_NAME = 8,
	EVENT_PROVIDER = 16,
	EVENT_CLASS = 24,
	EVENT_LOGLEVEL = 32
};
enum {
	CLASS_FIELDS = 8,
	CLASS_COUNT = 16,
	CLASS_PROBE = 24,
	CLASS_SIGNATURE = 32
};
enum {
	MEMBER_NAME = 8,
	MEMBER_TYPE = 16,
	MEMBER_FLAGS = 24
};
enum {
	INTEGER_BITS = 8,
	INTEGER_FLAGS = 14,
	ENUM_CONTAINER = 16,
	ARRAY_ENCODING = 24,
	SEQUENCE_ENCODING = 28
};

#define MEMBER_IS_LENGTH 0x2u /* of the next field, whose words it shares */
#define INTEGER_IS_SIGNED 0x1u

enum upstream_type {
	UST_INTEGER,
	UST_STRING,
	UST_FLOAT,
	UST_ENUM = 4,
	UST_ARRAY,
	UST_SEQUENCE,
	UST_FIXED_BLOB = 8,
	UST_VARIABLE_BLOB,
};

struct pointer {
	uint64_t address;
	uint64_t target; /* zero if that is outside the module */
};

struct reader {
	const struct module *module;
	VECTOR(struct pointer) relocated; /* in order of address */
};

static int compare_pointers(const void *left, const void *right)
{
	return COMPARE(((const struct pointer *)left)->address,
		       ((const struct pointer *)right)->address);
}

static void read_relocations(struct reader *reader)
{
	struct relocations relocations = module_relocations(reader->module, 0);

	for (size_t i = 0; i < relocations.count; i++) {
		const Elf64_Rela *item = &relocations.items[i];

		vector_push(&reader->relocated,
			    (struct pointer){ item->r_offset, ELF64_R_SYM(item->r_info)
								      ? 0
								      : (uint64_t)item->r_addend });
	}
	vector_sort(&reader->relocated, compare_pointers);
}

/* What is not in the file reads as zero. */
static uint32_t number_at(const struct reader *reader, uint64_t address)
{
	const void *bytes = module_bytes(reader->module, address, sizeof(uint32_t));
	uint32_t number = 0;

	if (bytes)
		memcpy(&number, bytes, sizeof(number));
	return number;
}

/* Packed relocations leave the target in place, as does a program with a fixed address. */
static uint64_t pointer_at(const struct reader *reader, uint64_t address)
{
	const void *bytes = module_bytes(reader->module, address, sizeof(uint64_t));
	struct pointer wanted = { .address = address };
	const struct pointer *found =
		reader->relocated.count
			? bsearch(&wanted, reader->relocated.items, reader->relocated.count,
				  sizeof(wanted), compare_pointers)
			: NULL;

	if (bytes)
		memcpy(&wanted.target, bytes, sizeof(wanted.target));
	return found ? found->target : wanted.target;
}

static uint64_t element_at(const struct reader *reader, uint64_t address, uint32_t index)
{
	uint64_t array = pointer_at(reader, address);

	return array ? pointer_at(reader, array + index * sizeof(uint64_t)) : 0;
}

/* The string that the pointer at `address` leads to, or NULL. */
static const char *string_at(const struct reader *reader, uint64_t address, uint64_t max_size)
{
	uint64_t start = pointer_at(reader, address);
	const Elf64_Phdr *segment = start ? module_segment_at(reader->module, start) : NULL;
	uint64_t left = segment ? segment->p_vaddr + segment->p_filesz - start : 0;
	uint64_t size = left < max_size ? left : max_size;
	const char *text = size ? module_bytes(reader->module, start, size) : NULL;

	return text && memchr(text, '\0', size) ? text : NULL;
}

static bool read_integer(const struct reader *reader, uint64_t type, struct tracepoint_field *field)
{
	field->kind = FIELD_INTEGER;
	field->size = number_at(reader, type + INTEGER_BITS) / 8;
	field->is_signed = number_at(reader, type + INTEGER_FLAGS) & INTEGER_IS_SIGNED;
	return type && number_at(reader, type) == UST_INTEGER && field->size &&
	       field->size <= sizeof(uint64_t);
}

static bool read_type(const struct reader *reader, uint64_t type, struct tracepoint_field *field)
{
	switch (number_at(reader, type)) {
	case UST_INTEGER:
		return read_integer(reader, type, field);
	case UST_ENUM:
		return read_integer(reader, pointer_at(reader, type + ENUM_CONTAINER), field);
	case UST_STRING:
		field->kind = FIELD_STRING;
		return true;
	case UST_FLOAT:
		field->kind = FIELD_FLOAT;
		return true;
	case UST_ARRAY:
		field->kind = number_at(reader, type + ARRAY_ENCODING) ? FIELD_TEXT : FIELD_ARRAY;
		return true;
	case UST_SEQUENCE:
		field->kind =
			number_at(reader, type + SEQUENCE_ENCODING) ? FIELD_TEXT : FIELD_ARRAY;
		return true;
	case UST_FIXED_BLOB:
	case UST_VARIABLE_BLOB:
		field->kind = FIELD_ARRAY;
		return true;
	default:
		return false;
	}
}

/* Gives NULL, or why they cannot be known. */
static const char *read_fields(const struct reader *reader, uint64_t class,
			       struct tracepoint *tracepoint)
{
	uint32_t count = number_at(reader, class + CLASS_COUNT), word = 0;

	if (count > MAX_FIELDS)
		return "there are more than " SPELL(MAX_FIELDS);
	for (uint32_t i = 0; i < count; i++) {
		uint64_t member = element_at(reader, class + CLASS_FIELDS, i);
		struct tracepoint_field field = {
			.name = string_at(reader, member + MEMBER_NAME, MAX_NAME_SIZE), .word = word
		};

		if (!member)
			return "its provider describes them only once it runs";
		if (!field.name ||
		    !read_type(reader, pointer_at(reader, member + MEMBER_TYPE), &field))
			return "one has a type that Tally does not know";
		field.is_length = number_at(reader, member + MEMBER_FLAGS) & MEMBER_IS_LENGTH;
		if (!field.is_length)
			word += field.kind == FIELD_TEXT || field.kind == FIELD_ARRAY ? 2 : 1;
		vector_push(&tracepoint->fields, field);
	}
	return NULL;
}

static void read_event(const struct reader *reader, struct tracepoint *tracepoint)
{
	uint64_t class = pointer_at(reader, tracepoint->address + EVENT_CLASS);
	uint64_t level = element_at(reader, tracepoint->address + EVENT_LOGLEVEL, 0);

	tracepoint->loglevel = level ? (int)number_at(reader, level) : LOGLEVEL_DEFAULT;
	tracepoint->signature = string_at(reader, class + CLASS_SIGNATURE, MAX_SIGNATURE_SIZE);
	tracepoint->probe = pointer_at(reader, class + CLASS_PROBE);
	if (!class || !tracepoint->signature || !tracepoint->probe)
		tracepoint->refusal = "its description is not in the file of its provider";
	else
		tracepoint->fields_refusal = read_fields(reader, class, tracepoint);
	if (tracepoint->fields_refusal)
		vector_free(&tracepoint->fields);
}

/* Adds nothing if the record is not a provider. */
static void read_provider(const struct reader *reader, uint64_t address, tracepoints_t *tracepoints)
{
	const char *provider = string_at(reader, address + PROVIDER_NAME, MAX_NAME_SIZE);
	uint32_t major = number_at(reader, address + PROVIDER_MAJOR);

	for (uint32_t i = 0; provider && i < number_at(reader, address + PROVIDER_COUNT); i++) {
		uint64_t event = element_at(reader, address + PROVIDER_EVENTS, i);
		struct tracepoint tracepoint = {
			.provider = provider,
			.name = string_at(reader, event + EVENT_NAME, MAX_NAME_SIZE),
			.address = event,
		};

		if (!tracepoint.name || pointer_at(reader, event + EVENT_PROVIDER) != address)
			return;
		if (major < OLDEST_MAJOR || major > NEWEST_MAJOR)
			tracepoint.refusal =
				"its provider has a version that Tally does not know; those of LTTng-UST 2.13 to 2.16 are read";
		else
			read_event(reader, &tracepoint);
		vector_push(tracepoints, tracepoint);
	}
}

/* Every record begins with its own size. */
static void scan_segment(const struct reader *reader, const Elf64_Phdr *segment,
			 tracepoints_t *tracepoints)
{
	const uint8_t *bytes = module_bytes(reader->module, segment->p_vaddr, segment->p_filesz);
	uint64_t size;

	for (uint64_t at = -segment->p_vaddr % sizeof(size);
	     bytes && at + PROVIDER_SIZE <= segment->p_filesz; at += sizeof(size)) {
		memcpy(&size, bytes + at, sizeof(size));
		if (size >= PROVIDER_SIZE && size <= MAX_RECORD_SIZE)
			read_provider(reader, segment->p_vaddr + at, tracepoints);
	}
}

#define mentions(module, symbol)                                                   \
	((module)->dynamic_strings &&                                              \
	 memmem((module)->dynamic_strings, (module)->dynamic_strings_size, symbol, \
		sizeof(symbol)))

void providers_read(const struct module *module, tracepoints_t *tracepoints)
{
	struct reader reader = { .module = module };

	if (!mentions(module, "lttng_ust_probe_register"))
		return;
	read_relocations(&reader);
	for (size_t i = 0; i < module->segment_count; i++)
		if (module->segments[i].p_type == PT_LOAD)
			scan_segment(&reader, &module->segments[i], tracepoints);
	vector_free(&reader.relocated);
}

bool providers_are_obsolete(const struct module *module)
{
	return mentions(module, "lttng_probe_register");
}

void tracepoints_free(tracepoints_t *tracepoints)
{
	vector_each(tracepoint, tracepoints)
		vector_free(&tracepoint->fields);
	vector_free(tracepoints);
}
