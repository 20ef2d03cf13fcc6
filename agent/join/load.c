#include "agent/join/load.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/join.h"
#include "agent/launch.h"

struct loading {
	struct tracee *tracee;
	const char *path;
	bool sees_path; /* it means the same file to the process */
	struct error *error;

	/* Addresses in the process. */
	uint64_t dlopen, dlsym, dlerror, errno_location;
	uint64_t errno_offset, dlerror_offset; /* of libc's thread-local variables */
};

static bool find_symbols(struct loading *loading, const struct image *image)
{
	return (loading->dlopen = image_libc_symbol(image, "dlopen")) &&
	       (loading->dlsym = image_libc_symbol(image, "dlsym")) &&
	       (loading->dlerror = image_libc_symbol(image, "dlerror")) &&
	       (loading->errno_location = image_libc_symbol(image, "__errno_location")) &&
	       (loading->errno_offset = image_libc_symbol(image, "errno")) &&
	       (loading->dlerror_offset = image_libc_symbol(image, "__libc_dlerror_result"));
}

static bool sees_path(pid_t thread, const char *path)
{
	char *inside = xasprintf("/proc/%d/root%s", thread, path);
	struct stat ours, theirs;
	bool is_same = stat(path, &ours) == 0 && stat(inside, &theirs) == 0 &&
		       ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;

	free(inside);
	return is_same;
}

/* The second call frees the message. */
static void take_dlerror(const struct loading *loading)
{
	uint64_t address = tracee_call(loading->tracee, loading->dlerror, TRACEE_ARGUMENTS(0));
	char message[PATH_MAX] = "";

	if (address &&
	    pread(loading->tracee->memory, message, sizeof(message) - 1, (off_t)address) > 0)
		error_set(loading->error, 0, "it could not load the runtime: %s", message);
	tracee_call(loading->tracee, loading->dlerror, TRACEE_ARGUMENTS(0));
}

static uint64_t open_library(const struct loading *loading, const char *path, uint64_t flags)
{
	uint64_t handle =
		tracee_call(loading->tracee, loading->dlopen,
			    TRACEE_ARGUMENTS(tracee_text(loading->tracee, path), RTLD_NOW | flags));

	if (!handle)
		take_dlerror(loading);
	return handle;
}

static uint64_t open_by_path(const struct loading *loading)
{
	char *marked = xasprintf(ABI_JOIN_PATH_MARK "%s", loading->path + 1);
	uint64_t handle = open_library(loading, marked, 0);

	free(marked);
	return handle;
}

static bool copy_file(const char *from, const char *to)
{
	int source = open(from, O_RDONLY | O_CLOEXEC), copy = open(to, O_WRONLY | O_CLOEXEC);
	ssize_t sent;

	while ((sent = sendfile(copy, source, NULL, INT_MAX)) > 0)
		continue;
	close(source);
	close(copy);
	return sent == 0;
}

/* For a process in another mount namespace, or of a user who may not read the file. */
static uint64_t open_copy(const struct loading *loading)
{
	struct tracee *tracee = loading->tracee;
	long fd = tracee_system_call(
		tracee, SYS_memfd_create,
		TRACEE_ARGUMENTS(tracee_text(tracee, RUNTIME_FILE), MFD_CLOEXEC));
	char *ours = xasprintf("/proc/%d/fd/%ld", tracee->id, fd);
	char *theirs = xasprintf("/proc/thread-self/fd" ABI_JOIN_PATH_MARK "%ld", fd);
	uint64_t handle = 0;

	error_set(loading->error, 0, "it cannot open %s, and could not be given a copy",
		  loading->path);
	if (fd >= 0 && !tracee->failure) {
		if (copy_file(loading->path, ours))
			handle = open_library(loading, theirs, 0);
		tracee_system_call(tracee, SYS_close, TRACEE_ARGUMENTS((uint64_t)fd));
	}
	free(ours);
	free(theirs);
	return handle;
}

static uint64_t open_runtime(const struct loading *loading, bool may_be_loaded)
{
	uint64_t handle = may_be_loaded ? open_library(loading, RUNTIME_FILE, RTLD_NOLOAD) : 0;

	if (!handle && loading->sees_path)
		handle = open_by_path(loading);
	return handle ?: open_copy(loading);
}

static int explain_refusal(int err, struct error *error)
{
	switch (err) {
	case 0:
		return 0;
	case -EBUSY:
		return error_set(error, err, "another tally is counting in it");
	case -EEXIST:
		return error_set(
			error, err,
			"it was started under tally, and takes its rules from there; under 'tally run', use 'tally enable'");
	case -EAGAIN:
		return error_set(error, err, "it could not start a thread");
	case -EACCES:
	case -EPERM:
		return error_set(error, err, "a security policy forbids it to change its code");
	default:
		return error_set(error, err, "the runtime could not watch its loader: %s",
				 strerror(-err));
	}
}

static int start_runtime(const struct loading *loading, uint64_t handle, const char *agent_address)
{
	struct tracee *tracee = loading->tracee;
	uint64_t function =
		tracee_call(tracee, loading->dlsym,
			    TRACEE_ARGUMENTS(handle, tracee_text(tracee, ABI_JOIN_FUNCTION)));
	uint64_t address, path;
	char *marked;

	if (!function) {
		take_dlerror(loading);
		return error_set(loading->error, -ENOENT, "it has the runtime of an older tally");
	}
	marked = xasprintf("%c%s", ABI_JOIN_ADDRESS_MARK, agent_address);
	address = tracee_text(tracee, marked);
	path = tracee_text(tracee, loading->sees_path ? loading->path : "");
	free(marked);
	return explain_refusal((int)tracee_call(tracee, function, TRACEE_ARGUMENTS(address, path)),
			       loading->error);
}

static int explain_failure(int err, struct error *error)
{
	switch (err) {
	case -ESRCH:
		return error_set(error, err, "it has ended");
	case -ETIMEDOUT:
		return error_set(
			error, err,
			"it did not finish loading the runtime in time; it may have been stopped");
	case -EACCES:
	case -EPERM:
		return explain_refusal(err, error);
	default:
		return error_set(error, err, "it could not be made to load the runtime: %s",
				 strerror(-err));
	}
}

int load_runtime(struct tracee *tracee, const struct image *image, const char *runtime_path,
		 const char *agent_address, struct error *error)
{
	struct loading loading = { tracee, runtime_path, sees_path(tracee->id, runtime_path),
				   .error = error };
	uint64_t errno_address, dlerror_address, handle, dlerror_state = 0;
	int err, program_errno = 0;

	if (!find_symbols(&loading, image))
		return error_set(error, -ENOEXEC, "its C library is not glibc 2.35 or later");
	tracee_divert(tracee, loading.dlopen, image->vdso);
	errno_address = tracee_call(tracee, loading.errno_location, TRACEE_ARGUMENTS(0));
	dlerror_address = errno_address - loading.errno_offset + loading.dlerror_offset;
	tracee_read(tracee, errno_address, &program_errno, sizeof(program_errno));
	tracee_read(tracee, dlerror_address, &dlerror_state, sizeof(dlerror_state));
	tracee_write(tracee, dlerror_address, &(uint64_t){ 0 }, sizeof(dlerror_state));

	handle = open_runtime(&loading, image->has_runtime);
	err = handle ? start_runtime(&loading, handle, agent_address) : -ENOEXEC;

	tracee_write(tracee, errno_address, &program_errno, sizeof(program_errno));
	tracee_write(tracee, dlerror_address, &dlerror_state, sizeof(dlerror_state));
	return tracee->failure ? explain_failure(tracee->failure, error) : err;
}
