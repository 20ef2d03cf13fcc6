#include "runtime/process/exports.h"

#include <stdbool.h>
#include <string.h>

struct gnu_hash {
	uint32_t bucket_count;
	uint32_t first_symbol;
	uint32_t filter_size;
	uint32_t filter_shift;
	ElfW(Addr) filter[]; /* the buckets follow, then a hash for each symbol */
};

ElfW(Dyn) * exports_dynamic_entry(const ElfW(Dyn) * dynamic, ElfW(Sxword) tag)
{
	for (; dynamic->d_tag != DT_NULL; dynamic++)
		if (dynamic->d_tag == tag)
			return (ElfW(Dyn) *)dynamic;
	return NULL;
}

/* The loader adds the bias to these entries, unless the dynamic section is read-only. */
const void *exports_dynamic_table(uintptr_t bias, const ElfW(Dyn) * dynamic, ElfW(Sxword) tag)
{
	const ElfW(Dyn) *entry = exports_dynamic_entry(dynamic, tag);

	if (!entry)
		return NULL;
	return (const void *)(entry->d_un.d_ptr < bias ? entry->d_un.d_ptr + bias
						       : entry->d_un.d_ptr);
}

static uint32_t hash_name(const char *name)
{
	uint32_t hash = 5381;

	while (*name)
		hash = hash * 33 + (unsigned char)*name++;
	return hash;
}

static bool defines(const ElfW(Sym) * symbol, const char *strings, const char *name)
{
	return symbol->st_shndx != SHN_UNDEF && strcmp(strings + symbol->st_name, name) == 0;
}

void *exports_find(uintptr_t bias, const ElfW(Dyn) * dynamic, const char *name)
{
	const struct gnu_hash *table = exports_dynamic_table(bias, dynamic, DT_GNU_HASH);
	const ElfW(Sym) *symbols = exports_dynamic_table(bias, dynamic, DT_SYMTAB);
	const char *strings = exports_dynamic_table(bias, dynamic, DT_STRTAB);
	const uint32_t *buckets, *hashes;

	if (!table || !symbols || !strings || !table->bucket_count)
		return NULL;
	buckets = (const uint32_t *)(table->filter + table->filter_size);
	hashes = buckets + table->bucket_count;
	for (uint32_t at = buckets[hash_name(name) % table->bucket_count]; at; at++) {
		if (defines(&symbols[at], strings, name))
			return (void *)(bias + symbols[at].st_value);
		/* The low bit marks the last symbol of a bucket. */
		if (hashes[at - table->first_symbol] & 1)
			break;
	}
	return NULL;
}

/* Some kernels give the vDSO only the older hash table, whose second word counts its symbols. */
static void *find_by_scanning(uintptr_t bias, const ElfW(Dyn) * dynamic, const char *name)
{
	const uint32_t *table = exports_dynamic_table(bias, dynamic, DT_HASH);
	const ElfW(Sym) *symbols = exports_dynamic_table(bias, dynamic, DT_SYMTAB);
	const char *strings = exports_dynamic_table(bias, dynamic, DT_STRTAB);

	for (uint32_t at = 0; table && at < table[1]; at++)
		if (defines(&symbols[at], strings, name))
			return (void *)(bias + symbols[at].st_value);
	return NULL;
}

bool exports_mention(uintptr_t bias, const ElfW(Dyn) * dynamic, const char *name)
{
	const char *strings = exports_dynamic_table(bias, dynamic, DT_STRTAB);
	const ElfW(Dyn) *size = exports_dynamic_entry(dynamic, DT_STRSZ);
	size_t length = strlen(name);

	for (size_t end = 0; strings && size && end < size->d_un.d_val; end++) {
		end += strlen(strings + end);
		if (end >= length && memcmp(strings + end - length, name, length) == 0)
			return true;
	}
	return false;
}

void *exports_find_in_image(const ElfW(Ehdr) * image, const char *name)
{
	const ElfW(Phdr) *segments = (const void *)((const char *)image + image->e_phoff);

	for (const ElfW(Phdr) *segment = segments; segment < segments + image->e_phnum; segment++) {
		uintptr_t address = (uintptr_t)image + segment->p_offset;
		uintptr_t bias = address - segment->p_vaddr;

		if (segment->p_type == PT_DYNAMIC)
			return exports_find(bias, (const void *)address, name)
				       ?: find_by_scanning(bias, (const void *)address, name);
	}
	return NULL;
}

/* From `link` on, in the first module that defines `sign`. Both are among those never unloaded. */
static void *find_in_list(const struct link_map *link, const char *sign, const char *name)
{
	while (link && !exports_find(link->l_addr, link->l_ld, sign))
		link = link->l_next;
	return link ? exports_find(link->l_addr, link->l_ld, name) : NULL;
}

void *exports_find_first(const char *name)
{
	return find_in_list(_r_debug.r_map, name, name);
}

static bool skips_to_libc;

void exports_skip_to_libc(void)
{
	skips_to_libc = true;
}

void *exports_find_after_runtime(const char *name)
{
	const struct link_map *link = _r_debug.r_map;

	if (skips_to_libc)
		return exports_find_in_libc(name);
	while (link->l_ld != _DYNAMIC)
		link = link->l_next;
	return find_in_list(link->l_next, name, name) ?: exports_find_in_libc(name);
}

void *exports_find_in_libc(const char *name)
{
	return find_in_list(_r_debug.r_map, "gnu_get_libc_version", name);
}
