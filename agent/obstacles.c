#include "agent/obstacles.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/binfmts.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "probe/elf/module.h"

#define MAX_INTERPRETERS 4 /* as in the kernel */

/* NULL if the file is no script. */
static char *interpreter_of(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	char start[BINPRM_BUF_SIZE + 1] = "";
	const char *name = start + strlen("#!");

	if (fd < 0)
		return NULL;
	if (read(fd, start, BINPRM_BUF_SIZE) < 0)
		*start = '\0';
	close(fd);
	if (strncmp(start, "#!", strlen("#!")) != 0)
		return NULL;
	name += strspn(name, " \t");
	return xstrndup(name, strcspn(name, " \t\n"));
}

char *program_image(const char *path)
{
	char *image = xstrdup(path), *interpreter;

	for (int depth = 0; depth < MAX_INTERPRETERS && (interpreter = interpreter_of(image));
	     depth++) {
		free(image);
		image = interpreter;
	}
	return image;
}

static const char *privilege_obstacle(const char *path)
{
	struct statvfs mount;
	struct stat file;

	if (stat(path, &file) != 0 || statvfs(path, &mount) != 0 || (mount.f_flag & ST_NOSUID) ||
	    prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
		return NULL;
	if ((file.st_mode & S_ISUID) && file.st_uid != getuid())
		return "is setuid, so the loader ignores LD_PRELOAD";
	if ((file.st_mode & S_ISGID) && (file.st_mode & S_IXGRP) && file.st_gid != getgid())
		return "is setgid, so the loader ignores LD_PRELOAD";
	if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
		return "has file capabilities, so the loader ignores LD_PRELOAD";
	return NULL;
}

static const char *module_obstacle(const struct module *module)
{
	if (module->is_go && module->is_static)
		return "is a statically linked Go program, so no library can be loaded into it";
	if (module->is_go)
		return "is a Go program, whose stacks are too small and movable to count on";
	if (module->is_static && !module->is_loader)
		return "is statically linked, so no library can be loaded into it";
	if (module->interpreter && !strstr(module->interpreter, LOADER_PREFIX))
		return "uses another C library than glibc";
	return NULL;
}

const char *program_file_obstacle(const char *path)
{
	const char *obstacle;
	struct module *module;
	struct error error;
	int err;

	err = module_open_path(path, &module, &error);
	if (err == -EOPNOTSUPP)
		return "is a 32-bit program, or one for another processor";
	if (err == -EACCES)
		return "may be run but not read";
	if (err)
		return NULL;
	obstacle = module_obstacle(module);
	module_close(module);
	return obstacle;
}

char *program_obstacle(const char *path)
{
	char *image = program_image(path), *phrase = NULL;
	const char *obstacle = privilege_obstacle(image) ?: program_file_obstacle(image);

	if (obstacle && strcmp(image, path) == 0)
		phrase = xasprintf("it %s", obstacle);
	else if (obstacle)
		phrase = xasprintf("its interpreter %s %s", image, obstacle);
	free(image);
	return phrase;
}

bool program_is_loader(const char *path)
{
	struct module *module;
	struct error error;
	bool result;

	if (module_open_path(path, &module, &error) != 0)
		return false;
	result = module->is_loader;
	module_close(module);
	return result;
}
