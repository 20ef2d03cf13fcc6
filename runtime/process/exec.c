#include "runtime/process/exec.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/event.h"
#include "libcounter/guest.h"
#include "runtime/libc/system.h"
#include "runtime/process/environment.h"
#include "runtime/process/modules.h"
#include "runtime/troubles.h"

#define MAX_SEGMENTS_BEFORE_LOADER 4

extern const ElfW(Ehdr) __ehdr_start;

struct exec {
	int directory;
	const char *path;
	const char *name; /* what the kernel will tell the new program that it is */
	char **argv, **environment;
	int flags;
	bool is_at;
};

static long make_call(char **environment, const void *context)
{
	const struct exec *exec = context;

	if (exec->is_at)
		return system_call(SYS_execveat, exec->directory, exec->path, exec->argv,
				   environment, exec->flags);
	return system_call(SYS_execve, exec->path, exec->argv, environment);
}

static bool has_foreign_loader(int fd, const ElfW(Ehdr) * header)
{
	for (size_t i = 0; i < header->e_phnum && i < MAX_SEGMENTS_BEFORE_LOADER; i++) {
		char name[NAME_MAX + 1] = "";
		ElfW(Phdr) segment;

		if (pread(fd, &segment, sizeof(segment),
			  (off_t)(header->e_phoff + i * sizeof(segment))) != sizeof(segment))
			break;
		if (segment.p_type == PT_INTERP &&
		    pread(fd, name, sizeof(name) - 1, (off_t)segment.p_offset) > 0)
			return !abi_pattern_matches("*ld-linux*", name);
	}
	return false;
}

/* Another loader would complain of the runtime, or refuse to start the program. */
static __attribute__((noinline)) bool can_take_runtime(const struct exec *exec)
{
	ElfW(Ehdr) header;
	bool is_foreign;
	int fd;

	if (system_call(SYS_faccessat, AT_FDCWD, runtime_path, R_OK) != 0)
		return false;
	fd = *exec->path ? (int)system_call(SYS_openat, exec->directory, exec->path,
					    O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
			 : exec->directory;
	if (fd < 0)
		return true;
	is_foreign =
		pread(fd, &header, sizeof(header), 0) == sizeof(header) &&
		memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
		(header.e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS] ||
		 header.e_machine != __ehdr_start.e_machine || has_foreign_loader(fd, &header));
	if (*exec->path)
		close(fd);
	return !is_foreign;
}

static long follow(const struct exec *exec)
{
	long result;

	trouble_add(ABI_TROUBLE_EXEC, exec->name, "", 1);
	result = environment_pass(exec->environment, can_take_runtime(exec), make_call, exec);
	trouble_add(ABI_TROUBLE_EXEC, exec->name, "", -1);
	return result;
}

static long follow_in_directory(struct exec exec)
{
	static const char prefix[] = "/dev/fd/";
	size_t path_size = strlen(exec.path) + 1;
	char digits[TALLY_DECIMAL_SIZE], name[sizeof(prefix) + sizeof(digits) + path_size], *end;
	struct tally_part number = tally_decimal(exec.directory, digits);

	end = (char *)memcpy(name, prefix, sizeof(prefix)) + strlen(prefix);
	end = (char *)memcpy(end, number.text, number.length) + number.length;
	*end = *exec.path ? '/' : '\0';
	memcpy(end + 1, exec.path, path_size);
	exec.name = name;
	return follow(&exec);
}

long exec_perform(const struct arch_syscall *call)
{
	bool is_at = call->number == SYS_execveat;
	const uintptr_t *rest = call->arguments + is_at;
	struct exec exec = {
		.directory = is_at ? (int)call->arguments[0] : AT_FDCWD,
		.path = (const char *)rest[0],
		.name = (const char *)rest[0],
		.argv = (char **)rest[1],
		.environment = (char **)rest[2],
		.flags = (int)rest[3],
		.is_at = is_at,
	};
	/* This proves the pointer good, and keeps a search of $PATH out of the map. */
	long found = system_call(SYS_faccessat, exec.directory, exec.path, F_OK);

	if (found == -EFAULT || found == -ENAMETOOLONG || (found == -ENOENT && *exec.path))
		return make_call(exec.environment, &exec);
	if (exec.directory == AT_FDCWD || *exec.path == '/')
		return follow(&exec);
	return follow_in_directory(exec);
}
