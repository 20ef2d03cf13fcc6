#include "probe/dwarf/types.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "probe/dwarf/instances.h"
#include "probe/dwarf/lookup.h"
#include "probe/dwarf/type.h"

#define MAX_MEMBERS_SEARCHED 1000000

/* Goes past typedefs and qualifiers, and into a type unit. False for void. */
static bool peel(Dwarf_Die *die, Dwarf_Die *peeled)
{
	Dwarf_Die whole;

	for (unsigned steps = 0; die && steps < DEBUG_MAX_DEPTH; steps++, die = &whole) {
		if (dwarf_peel_type(die, peeled))
			return false;
		if (!die_follow(peeled, DW_AT_signature, &whole))
			return true;
	}
	return false;
}

static void read_encoding(struct debug_type *type, Dwarf_Die *die)
{
	uint64_t encoding = die_number(die, DW_AT_encoding, 0);

	type->is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
	type->is_character = encoding == DW_ATE_signed_char || encoding == DW_ATE_unsigned_char;
	if (encoding == DW_ATE_boolean)
		type->kind = DEBUG_TYPE_BOOL;
	else if (encoding == DW_ATE_float)
		type->kind = DEBUG_TYPE_FLOAT;
	else if (type->is_signed || type->is_character || encoding == DW_ATE_unsigned ||
		 encoding == DW_ATE_UTF)
		type->kind = DEBUG_TYPE_INTEGER;
}

static void read_enum(struct debug_type *type, Dwarf_Die *die)
{
	Dwarf_Die named, underlying;

	read_encoding(type, die_follow(die, DW_AT_type, &named) && peel(&named, &underlying)
				    ? &underlying
				    : die);
	type->kind = DEBUG_TYPE_ENUM;
	type->is_character = false;
}

uint64_t dimension_count(Dwarf_Die *subrange)
{
	return die_number(subrange, DW_AT_count,
			  die_number(subrange, DW_AT_upper_bound, UINT64_MAX) + 1);
}

static void read_array(struct type *type)
{
	Dwarf_Die element;
	Dwarf_Word size;
	unsigned index = 0;

	if (!die_follow(&type->die, DW_AT_type, &element) || dwarf_aggregate_size(&element, &size))
		size = 0;
	die_each_child(type->info, child, &type->die) {
		if (index == type->dimension)
			type->public.count = dimension_count(&child);
		if (index++ >= type->dimension)
			size *= dimension_count(&child);
	}
	type->dimensions = index;
	type->public.kind = DEBUG_TYPE_ARRAY;
	type->public.size = size;
}

static enum debug_type_kind kind_of_tag(int tag)
{
	switch (tag) {
	case DW_TAG_structure_type:
	case DW_TAG_class_type:
		return DEBUG_TYPE_STRUCT;
	case DW_TAG_union_type:
		return DEBUG_TYPE_UNION;
	case DW_TAG_subroutine_type:
		return DEBUG_TYPE_FUNCTION;
	case DW_TAG_pointer_type:
	case DW_TAG_unspecified_type:
		return DEBUG_TYPE_POINTER;
	case DW_TAG_reference_type:
	case DW_TAG_rvalue_reference_type:
		return DEBUG_TYPE_REFERENCE;
	default:
		return DEBUG_TYPE_OTHER;
	}
}

static void read_kind(struct type *type)
{
	int tag = dwarf_tag(&type->die);
	enum debug_type_kind kind = kind_of_tag(tag);
	bool is_address = kind == DEBUG_TYPE_POINTER || kind == DEBUG_TYPE_REFERENCE;

	type->public.kind = kind;
	type->public.size =
		is_address ? sizeof(void *) : die_number(&type->die, DW_AT_byte_size, 0);
	if (tag == DW_TAG_base_type)
		read_encoding(&type->public, &type->die);
	else if (tag == DW_TAG_enumeration_type)
		read_enum(&type->public, &type->die);
	else if (tag == DW_TAG_array_type)
		read_array(type);
}

static struct type *new_type(struct debug_info *info, char *name)
{
	struct type *type = debug_keep(info, xcalloc(1, sizeof(*type)));

	type->info = info;
	type->public.name = debug_keep(info, name);
	return type;
}

static const struct debug_type *intern(struct debug_info *info, Dwarf_Die *die, unsigned dimension)
{
	const uintptr_t key[] = { die ? (uintptr_t)die->addr : 0, dimension };
	struct dictionary_entry *entry = dictionary_add(&info->types, key, sizeof(key), NULL);
	struct type *type = entry->pointer;
	Dwarf_Die peeled;

	if (type)
		return &type->public;
	type = entry->pointer = new_type(info, type_spelling(info, die, dimension));
	type->dimension = dimension;
	if (peel(die, &peeled)) {
		type->die = peeled;
		read_kind(type);
	}
	return &type->public;
}

const struct debug_type *type_from_die(struct debug_info *info, Dwarf_Die *die)
{
	return intern(info, die, 0);
}

const struct debug_type *type_of(struct debug_info *info, Dwarf_Die *die)
{
	Dwarf_Die type;

	return intern(info, die_follow(die, DW_AT_type, &type) ? &type : NULL, 0);
}

static bool is_record(int tag)
{
	return tag == DW_TAG_structure_type || tag == DW_TAG_class_type;
}

/* `wanted` is a tag, or zero for any type. */
static bool defines_type(Dwarf_Die *die, int wanted)
{
	int tag = dwarf_tag(die);

	if (dwarf_hasattr(die, DW_AT_declaration))
		return false;
	if (wanted)
		return tag == wanted || (is_record(tag) && is_record(wanted));
	return is_record(tag) || tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type ||
	       tag == DW_TAG_typedef || tag == DW_TAG_base_type;
}

static const struct debug_type *complete(const struct debug_type *public)
{
	struct type *type = (struct type *)public;
	struct lookup lookup = { .accepts = defines_type };

	if (!type->die.addr || !dwarf_hasattr(&type->die, DW_AT_declaration) || type->was_sought)
		return public;
	type->was_sought = true;
	lookup.name = dwarf_diename(&type->die);
	lookup.wanted = dwarf_tag(&type->die);
	if (lookup.name && lookup_in_module(type->info, &lookup)) {
		type->die = lookup.found;
		read_kind(type);
	}
	return public;
}

const struct debug_type *debug_type_target(const struct debug_type *public)
{
	struct type *type = (struct type *)public;

	if (type->target)
		return type->target;
	if (public->kind == DEBUG_TYPE_ARRAY && type->dimension + 1 < type->dimensions)
		type->target = intern(type->info, &type->die, type->dimension + 1);
	else if (public->kind == DEBUG_TYPE_ARRAY || public->kind == DEBUG_TYPE_POINTER ||
		 public->kind == DEBUG_TYPE_REFERENCE)
		type->target = complete(type_of(type->info, &type->die));
	return type->target;
}

bool die_constant(Dwarf_Die *die, uint64_t *value)
{
	Dwarf_Attribute attribute;

	if (!dwarf_attr_integrate(die, DW_AT_const_value, &attribute))
		return false;
	/* Compilers write a negative number as signed, so the fixed-size forms are unsigned. */
	if (dwarf_whatform(&attribute) == DW_FORM_sdata)
		return dwarf_formsdata(&attribute, (Dwarf_Sword *)value) == 0;
	return dwarf_formudata(&attribute, value) == 0;
}

static bool member_offset(Dwarf_Die *die, uint64_t *offset)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *ops;
	size_t count;

	*offset = 0;
	if (!dwarf_attr(die, DW_AT_data_member_location, &attribute))
		return !dwarf_hasattr(die, DW_AT_declaration);
	if (dwarf_formudata(&attribute, offset) == 0)
		return true;
	if (dwarf_getlocation(&attribute, &ops, &count) || count != 1 ||
	    ops->atom != DW_OP_plus_uconst)
		return false;
	*offset = ops->number;
	return true;
}

bool member_from_die(struct debug_info *info, Dwarf_Die *die, struct debug_member *member)
{
	uint64_t bits = die_number(die, DW_AT_data_bit_offset, 0);

	*member = (struct debug_member){
		.type = type_of(info, die),
		.bit_size = (unsigned)die_number(die, DW_AT_bit_size, 0),
	};
	if (!member_offset(die, &member->offset))
		return false;
	/* The older attribute counts from the top of a word, and may be negative. */
	if (dwarf_hasattr(die, DW_AT_bit_offset))
		bits = die_number(die, DW_AT_byte_size, member->type->size) * CHAR_BIT -
		       die_number(die, DW_AT_bit_offset, 0) - member->bit_size;
	member->offset += bits / CHAR_BIT;
	member->bit_offset = (unsigned)(bits % CHAR_BIT);
	return true;
}

/* A copy or move constructor takes `this` and a reference to its own class. */
static bool takes_own_class(struct type *class, Dwarf_Die *method)
{
	unsigned count = 0;
	bool takes = false;

	die_each_child(class->info, child, method) {
		const struct debug_type *parameter = type_of(class->info, &child);

		count++;
		takes = parameter->kind == DEBUG_TYPE_REFERENCE &&
			type_die(debug_type_target(parameter)).addr == class->die.addr;
	}
	return count == 2 && takes;
}

static bool is_own_copying(struct type *class, Dwarf_Die *method)
{
	const char *name = dwarf_diename(method) ?: "", *own = dwarf_diename(&class->die) ?: "";
	size_t length = strcspn(own, "<");

	if (dwarf_tag(method) != DW_TAG_subprogram || die_flag(method, DW_AT_artificial) ||
	    die_flag(method, DW_AT_deleted) ||
	    die_number(method, DW_AT_defaulted, 0) == DW_DEFAULTED_in_class)
		return false;
	return name[0] == '~' ||
	       (strncmp(name, own, length) == 0 && !name[length] && takes_own_class(class, method));
}

bool type_has_own_copying(const struct debug_type *public)
{
	struct type *type = (struct type *)public;

	/* clang says so, and gcc leaves it to be worked out. */
	if (dwarf_hasattr(&type->die, DW_AT_calling_convention))
		return die_number(&type->die, DW_AT_calling_convention, 0) ==
		       DW_CC_pass_by_reference;
	die_each_child(type->info, child, &type->die)
		if (die_number(&child, DW_AT_virtuality, 0) || is_own_copying(type, &child))
			return true;
	return false;
}

struct member_search {
	const char *name;
	struct debug_member *found;
	struct error *error;
	unsigned listed;
	unsigned steps;
};

/* A type's own members hide those of its bases, so they are searched first. */
static bool search_members(struct member_search *search, const struct debug_type *public,
			   bool nested, unsigned depth)
{
	struct type *type = (struct type *)complete(public);

	if (!type->die.addr || depth == DEBUG_MAX_DEPTH)
		return false;
	die_each_child(type->info, child, &type->die) {
		int tag = dwarf_tag(&child);
		const char *name = dwarf_diename(&child);
		struct debug_member member;

		if (++search->steps > MAX_MEMBERS_SEARCHED)
			return false;
		if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || nested != !name ||
		    !member_from_die(type->info, &child, &member))
			continue;
		if (name && strcmp(name, search->name) == 0) {
			*search->found = member;
			return true;
		}
		if (name) {
			error_list_item(search->error, &search->listed, "; it has", name);
		} else if (search_members(search, member.type, false, depth + 1)) {
			search->found->offset += member.offset;
			return true;
		}
	}
	return !nested && search_members(search, public, true, depth);
}

int debug_type_member(const struct debug_type *type, const char *name, struct debug_member *member,
		      struct error *error)
{
	struct member_search search = { .name = name, .found = member, .error = error };
	int result = error_set(error, -ENOENT, "%s has no member %s", type->name, name);

	if ((type->kind == DEBUG_TYPE_STRUCT || type->kind == DEBUG_TYPE_UNION) &&
	    search_members(&search, type, false, 0))
		result = 0;
	return debug_outcome(((const struct type *)type)->info, result, error);
}

/* Steps over a keyword such as `struct`, and gives its tag; zero if there is none. */
static int take_keyword(const char **name)
{
	static const struct {
		const char *word;
		int tag;
	} keywords[] = { { "struct ", DW_TAG_structure_type },
			 { "class ", DW_TAG_class_type },
			 { "union ", DW_TAG_union_type },
			 { "enum ", DW_TAG_enumeration_type } };

	for (size_t i = 0; i < ARRAY_SIZE(keywords); i++) {
		if (strncmp(*name, keywords[i].word, strlen(keywords[i].word)) == 0) {
			*name += strlen(keywords[i].word);
			return keywords[i].tag;
		}
	}
	return 0;
}

int debug_find_type(struct debug_info *info, const struct debug_scope *scope, const char *name,
		    const struct debug_type **type, struct error *error)
{
	struct lookup lookup = { .name = name, .accepts = defines_type };
	int result = units_load(info, error);
	struct instance *instance;

	if (result)
		return result;
	lookup.wanted = take_keyword(&lookup.name);
	instance = scope->instance ?: host_at(info, scope->address);
	if ((instance && (lookup_in(info, &instance->function->die, &lookup) ||
			  lookup_in(info, &instance->unit->die, &lookup))) ||
	    lookup_in_module(info, &lookup))
		*type = complete(type_from_die(info, &lookup.found));
	else
		result = error_set(error, -ENOENT, "%s has no type %s", info->module->path, name);
	return debug_outcome(info, result, error);
}
