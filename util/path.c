#include "util/path.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/alloc.h"

#define DEFAULT_PATH "/bin:/usr/bin" /* as in execvp() */

static int check_program(const char *path)
{
	struct stat status;

	if (stat(path, &status) != 0)
		return -errno;
	if (S_ISDIR(status.st_mode))
		return -EISDIR;
	return eaccess(path, X_OK) == 0 ? 0 : -errno;
}

static char *search(const char *name)
{
	const char *list = getenv("PATH") ? getenv("PATH") : DEFAULT_PATH;

	for (const char *end; list; list = *end ? end + 1 : NULL) {
		char *path;

		end = strchrnul(list, ':');
		path = xasprintf("%.*s/%s", end > list ? (int)(end - list) : 1,
				 end > list ? list : ".", name);
		if (check_program(path) == 0)
			return path;
		free(path);
	}
	return NULL;
}

int path_find_program(const char *name, char **path, struct error *error)
{
	int err;

	if (!strchr(name, '/')) {
		*path = search(name);
		if (*path)
			return 0;
		if (check_program(name) == 0)
			return error_set(error, -ENOENT,
					 "%s: not found on $PATH; did you mean ./%s?", name, name);
		return error_set(error, -ENOENT, "%s: not found on $PATH", name);
	}
	err = check_program(name);
	if (err)
		return error_set(error, err, "%s: %s", name, strerror(-err));
	*path = xstrdup(name);
	return 0;
}

int path_find_own(const char *file, const char *const *places, char **path, struct error *error)
{
	char *self = realpath("/proc/self/exe", NULL);
	const char *directory;

	*path = NULL;
	if (!self)
		return error_from_errno(error, "cannot find %s without /proc/self/exe", file);
	for (directory = dirname(self); *places && !*path; places++) {
		char *candidate = xasprintf("%s/%s/%s", directory, *places, file);

		*path = realpath(candidate, NULL);
		if (!*path)
			error_from_errno(error, "cannot find %s", candidate);
		free(candidate);
	}
	free(self);
	return *path ? 0 : -ENOENT;
}
