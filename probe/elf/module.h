/*
 * A module: one program or shared library, as a file.
 *
 * Opening maps the file and checks its headers; symbols are read when first asked for. Addresses
 * are link-time ones. Every pointer handed out is valid until the module is closed.
 */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

#include "probe/elf/function_index.h"
#include "util/error.h"
#include "util/vector.h"

/* How the file name of glibc's dynamic loader begins. */
#define LOADER_PREFIX "ld-linux"
#define LIBC_NAME "libc.so.6"

struct module_function {
	const char *name;    /* without its version */
	const char *version; /* or NULL */
	const char *file;    /* the source file of a static function, or NULL */
	uint64_t address;
	uint64_t size;	     /* zero if unknown */
	uint8_t binding;     /* STB_GLOBAL, STB_WEAK, STB_LOCAL ... */
	bool hidden_version; /* NAME@VERSION, not the default NAME@@VERSION */
	bool ifunc;	     /* the address is that of a resolver */
	bool exported;	     /* from the dynamic symbol table */
};

/* An undefined dynamic symbol that is, or may be, a function. */
struct module_import {
	const char *name;
	const char *version; /* or NULL */
	const char *library; /* the file that the version is needed from, or NULL */
	bool weak;
};

struct module_section {
	const char *name;
	const Elf64_Shdr *header;
	Elf_Scn *section;
	const uint8_t *bytes; /* header->sh_size of them as stored, or NULL if none are */
};

typedef VECTOR(struct module_function) module_functions_t;
typedef VECTOR(struct module_import) module_imports_t;

struct module {
	char *path;
	Elf *elf;
	const uint8_t *image; /* the whole file */
	size_t image_size;
	const Elf64_Ehdr *header;
	const Elf64_Phdr *segments;
	size_t segment_count;
	VECTOR(struct module_section) sections; /* by index; may be empty */
	const Elf64_Dyn *dynamic;
	size_t dynamic_count;
	const char *dynamic_strings;
	size_t dynamic_strings_size;

	/* Each of these is NULL or empty if the file has none. */
	const char *interpreter;
	const char *soname;
	const char *rpath; /* as stored: separated by colons, $ORIGIN not expanded */
	const char *runpath;
	VECTOR(const char *) needed;
	const uint8_t *build_id;
	size_t build_id_size;

	bool is_static; /* a program that runs without the dynamic loader */
	bool is_loader;
	bool is_libc;
	bool is_go;
	bool has_text_relocations;

	/* Filled in by module_read_symbols(). */
	module_functions_t functions; /* exported ones first; a function may be there twice */
	module_imports_t imports;
	bool has_symtab; /* not stripped */
	bool symbols_read;
	VECTOR(char *) strings;

	Dwarf_CFI *cfi;		       /* use module_cfi() */
	struct function_index by_name; /* use module_functions_named() */
	size_t name_searches;

	/* What the analysis of code has learnt, and how to free it. */
	struct code_map *code_map;
	void (*free_code_map)(struct code_map *map);

	/* Likewise its debug information, once a search has opened that. */
	struct debug_info *debug_info;
	void (*close_debug_info)(struct debug_info *info);
};

/*
 * Opens the file behind a descriptor, which the caller may close afterwards. The path is for
 * messages. Fails with -ENOEXEC if the file is not an ELF program or library, -EOPNOTSUPP if it is
 * one for another processor or word size, and -EBADMSG if it is damaged.
 */
int module_open(int fd, const char *path, struct module **out, struct error *error);
int module_open_path(const char *path, struct module **out, struct error *error);
void module_close(struct module *module);

/* Reads `functions` and `imports`, once. */
int module_read_symbols(struct module *module, struct error *error);

/*
 * Appends the functions in the symbol table of the module's separate debug file, which must stay
 * open as long as the module. This may move `functions.items`.
 */
int module_add_debug_symbols(struct module *module, Elf *debug_file, struct error *error);

/* Indexes into `functions`: of all that the pattern may match. */
struct function_walk module_functions_named(struct module *module,
					    const struct name_matcher *matcher);

/* The loaded segment whose part in the file holds the address, or NULL. */
const Elf64_Phdr *module_segment_at(const struct module *module, uint64_t address);

/* The file's bytes at an address, or NULL unless all `size` of them are there. */
const void *module_bytes(const struct module *module, uint64_t address, uint64_t size);

/* The first segment of a type, or the first section of a name, or NULL. */
const Elf64_Phdr *module_segment(const struct module *module, uint32_t type);
const struct module_section *module_section(const struct module *module, const char *name);

/* The value of a dynamic tag, or zero. */
uint64_t module_dynamic_value(const struct module *module, int64_t tag);

/* A string of the dynamic string table, or NULL if the offset is bad. */
const char *module_dynamic_string(const struct module *module, uint64_t offset);

/* The dynamic symbol table, or NULL if there is none or it is damaged. */
const Elf64_Sym *module_dynamic_symbols(const struct module *module, size_t *count);

/* Its call frame information; or NULL, in which libdw finds no frame. */
Dwarf_CFI *module_cfi(struct module *module);

/* Sets the error to "PATH is damaged: WHAT" and returns -EBADMSG. */
int module_damaged(const struct module *module, struct error *error, const char *what);
