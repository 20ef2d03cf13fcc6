#include "probe/search/scope.h"

#include <string.h>
#include <sys/stat.h>

#include "probe/elf/vdso.h"
#include "util/path.h"

const char *module_file_name(const struct module *module)
{
	return basename(module->path);
}

static bool is_same_file(const char *one, const char *other)
{
	struct stat a, b;

	return one && !stat(one, &a) && !stat(other, &b) && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

/* `libc` and `libc.so` both mean libc.so.6. */
static bool fits_file_name(const struct pattern *pattern, const char *name)
{
	size_t length = strlen(pattern->text);

	if (pattern_matches(pattern, name))
		return true;
	if (pattern->is_glob || strncmp(name, pattern->text, length) != 0)
		return false;
	return strncmp(name + length, ".so", 3) == 0 ||
	       (name[length] == '.' && strstr(pattern->text, ".so"));
}

static bool fits_path(const struct pattern *pattern, const char *path)
{
	if (!path)
		return false;
	return strchr(pattern->text, '/') ? pattern_matches(pattern, path)
					  : fits_file_name(pattern, basename(path));
}

/* A module has many names: the links that lead to it, and the one that it gives itself. */
static bool is_named(const struct pattern *pattern, const struct module *module, bool is_main)
{
	if (fits_path(pattern, module->path) || fits_path(pattern, module->soname))
		return true;
	if (!pattern->is_glob && strchr(pattern->text, '/'))
		return is_same_file(pattern->text, module->path);

	char *target = realpath(module->path, NULL), *command = NULL;
	struct error ignored;

	if (is_main && !pattern->is_glob)
		path_find_program(pattern->text, &command, &ignored);

	bool named = fits_path(pattern, target) || is_same_file(command, module->path);

	free(command);
	free(target);
	return named;
}

bool place_is_for_main_only(const struct place *place)
{
	return !place->module.text && !place_is_event(place) && place->name.is_glob &&
	       !*place->name.prefix;
}

bool place_covers_vdso(const struct place *place)
{
	if (place->module.text)
		return fits_path(&place->module, LIBC_NAME) || fits_path(&place->module, VDSO_NAME);
	return !place_is_for_main_only(place);
}

bool place_covers(const struct place *place, const struct module *module, bool is_main)
{
	if (module_is_vdso(module))
		return place_covers_vdso(place);
	if (place->module.text)
		return is_named(&place->module, module, is_main);
	return is_main || !place_is_for_main_only(place);
}
