#include "probe/elf/libraries.h"

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "util/path.h"

#define CACHE_PATH "/etc/ld.so.cache"
#define CACHE_MAGIC "glibc-ld.so.cache1.1"

/* As ldconfig writes them. Strings are at offsets from the start of the file. */
struct cache_header {
	char magic[sizeof(CACHE_MAGIC) - 1];
	uint32_t count;
	uint32_t unused[6];
};

struct cache_entry {
	uint32_t flags;
	uint32_t name;
	uint32_t path;
	uint32_t unused;
	uint64_t capabilities; /* not zero for a variant that suits only some processors */
};

struct loader {
	struct load_order *program;
	VECTOR(size_t) parents; /* for each module, the one that first needed it */
	struct dictionary names;
	VECTOR(char) cache;

	/* The library being sought. */
	const char *name;
	struct module *found;
	bool settled;
};

static void read_cache(struct loader *loader)
{
	FILE *file = fopen(CACHE_PATH, "re");

	for (int c; file && (c = getc_unlocked(file)) != EOF;)
		vector_push(&loader->cache, (char)c);
	vector_push(&loader->cache, '\0');
	if (file)
		fclose(file);
}

/* The loader passes over a file for another processor, but not over a damaged one. */
static void try_path(struct loader *loader, const char *path)
{
	struct error error;

	if (loader->settled || access(path, R_OK))
		return;

	int err = module_open_path(path, &loader->found, &error);

	loader->settled = err != -EOPNOTSUPP;
	if (err && loader->settled)
		vector_push(&loader->program->faults, xstrdup(error.text));
}

static void try_cache(struct loader *loader)
{
	const char *bytes = loader->cache.items;
	const struct cache_header *header = (const void *)bytes;
	size_t size = loader->cache.count;

	if (size < sizeof(*header) ||
	    memcmp(header->magic, CACHE_MAGIC, sizeof(header->magic)) != 0 ||
	    header->count > (size - sizeof(*header)) / sizeof(struct cache_entry))
		return;
	for (size_t i = 0; i < header->count; i++) {
		const struct cache_entry *entry = (const struct cache_entry *)(header + 1) + i;

		if (!entry->capabilities && entry->name < size && entry->path < size &&
		    strcmp(bytes + entry->name, loader->name) == 0)
			try_path(loader, bytes + entry->path);
	}
}

/* Takes `path` over and tries it, with $ORIGIN standing for the directory of `owner`. */
static void try_expanded(struct loader *loader, char *path, const struct module *owner)
{
	char *token = strstr(path, "$ORIGIN") ?: strstr(path, "${ORIGIN}");

	if (token && owner) {
		char *file = (owner->interpreter ? realpath(owner->path, NULL) : NULL)
				     ?: xstrdup(owner->path);
		char *expanded =
			xasprintf("%.*s%s%s", (int)(token - path), path, dirname(file),
				  token + strlen(token[1] == '{' ? "${ORIGIN}" : "$ORIGIN"));

		free(file);
		free(path);
		path = expanded;
	}
	try_path(loader, path);
	free(path);
}

static void try_directories(struct loader *loader, const char *list, const struct module *owner)
{
	for (; list && *list && !loader->settled; list += *list == ':') {
		int length = (int)strcspn(list, ":");

		try_expanded(loader,
			     xasprintf("%.*s/%s", length ?: 1, length ? list : ".", loader->name),
			     owner);
		list += length;
	}
}

/* Our own loader says which directories are built into it. */
static void try_system(struct loader *loader)
{
	void *self = dlopen(NULL, RTLD_LAZY);
	Dl_serinfo size;

	try_cache(loader);
	if (!loader->settled && !dlinfo(self, RTLD_DI_SERINFOSIZE, &size)) {
		Dl_serinfo *info = xcalloc(1, size.dls_size);
		const Dl_serpath *paths = info->dls_serpath;

		*info = size;
		if (!dlinfo(self, RTLD_DI_SERINFO, info))
			for (unsigned i = 0; i < info->dls_cnt; i++)
				try_directories(loader, paths[i].dls_name, NULL);
		free(info);
	}
	dlclose(self);
}

/* The order is that of ld.so(8). */
static void seek(struct loader *loader, size_t parent)
{
	const struct loaded_module *modules = loader->program->modules.items;
	const struct module *needer = modules[parent].module;

	if (strchr(loader->name, '/')) {
		try_expanded(loader, xstrdup(loader->name), needer);
		return;
	}
	for (size_t i = parent; !needer->runpath; i = loader->parents.items[i]) {
		if (!modules[i].module->runpath)
			try_directories(loader, modules[i].module->rpath, modules[i].module);
		if (!i)
			break;
	}
	try_directories(loader, getenv("LD_LIBRARY_PATH"), modules[0].module);
	try_directories(loader, needer->runpath, needer);
	try_system(loader);
}

static bool is_new_name(struct loader *loader, const char *name)
{
	bool added;

	dictionary_add(&loader->names, name, strlen(name), &added);
	return added;
}

static void add_found(struct loader *loader, size_t parent)
{
	if (loader->found->soname)
		is_new_name(loader, loader->found->soname);
	vector_push(&loader->program->modules,
		    (struct loaded_module){ loader->found, !loader->program->modules.count });
	vector_push(&loader->parents, parent);
}

static void load(struct loader *loader, const char *name, size_t parent)
{
	if (!is_new_name(loader, name))
		return;
	loader->name = name;
	loader->found = NULL;
	loader->settled = false;
	seek(loader, parent);
	if (loader->found)
		add_found(loader, parent);
	else if (!loader->settled)
		vector_push(&loader->program->faults,
			    xasprintf("cannot find %s, which %s needs", name,
				      loader->program->modules.items[parent].module->path));
}

static int open_first(struct loader *loader, const char *name, struct error *error)
{
	char *command = NULL;
	int err = 0;

	loader->name = name;
	if (!path_find_program(name, &command, error) || strchr(name, '/') || !access(name, F_OK))
		err = module_open_path(command ?: name, &loader->found, error);
	else
		try_system(loader);
	free(command);
	if (err)
		return err;
	if (!loader->found)
		return error_set(error, -ENOENT, "cannot find %s, on $PATH or as a file", name);
	add_found(loader, 0);
	return 0;
}

int load_order_open(struct load_order *program, const char *name, struct error *error)
{
	struct loader loader = { .program = program };

	*program = (struct load_order){ 0 };
	read_cache(&loader);

	int err = open_first(&loader, name, error);

	for (size_t i = 0; i < program->modules.count; i++) {
		const struct module *module = program->modules.items[i].module;

		vector_each(needed, &module->needed)
			load(&loader, *needed, i);
	}
	vector_free(&loader.parents);
	vector_free(&loader.cache);
	dictionary_free(&loader.names);
	return err;
}

void load_order_close(struct load_order *program)
{
	vector_each(loaded, &program->modules)
		module_close(loaded->module);
	vector_each(fault, &program->faults)
		free(*fault);
	vector_free(&program->modules);
	vector_free(&program->faults);
}
