#include "probe/elf/vdso.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "probe/arch/machine.h"

bool module_is_vdso(const struct module *module)
{
	return module->soname && strcmp(module->soname, VDSO_NAME) == 0;
}

const char *vdso_plain_name(const char *name)
{
	size_t length = strlen(MACHINE_VDSO_PREFIX);

	return strncmp(name, MACHINE_VDSO_PREFIX, length) == 0 ? name + length : name;
}

bool vdso_stands_in_for(const char *name)
{
	static const char *const names[] = { MACHINE_VDSO_IFUNCS };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(names[i], name) == 0)
			return true;
	return false;
}

int vdso_open(void)
{
	const Elf64_Ehdr *image = (const void *)getauxval(AT_SYSINFO_EHDR);
	size_t size;
	int fd;

	if (!image)
		return -ENOENT;
	/* The whole file is mapped, and its section headers come last. */
	size = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
	fd = memfd_create(VDSO_NAME, MFD_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (write(fd, image, size) == (ssize_t)size)
		return fd;
	close(fd);
	return -ENOSPC;
}
