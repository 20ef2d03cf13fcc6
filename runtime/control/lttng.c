#include "runtime/control/lttng.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/endpoint.h"
#include "runtime/control/listener.h"
#include "runtime/control/plain_daemon.h"
#include "runtime/libc/system.h"
#include "runtime/lock.h"
#include "runtime/process/environment.h"
#include "runtime/process/modules.h"

#define LIBRARY "liblttng-ust.so"

/* The first is where a daemon of the program's own user would listen. */
static struct abi_endpoint endpoints[LISTENER_MAX_DAEMONS];

static bool is_library(const char *path)
{
	for (const char *slash; (slash = strchr(path, '/'));)
		path = slash + 1;
	return strncmp(path, LIBRARY, strlen(LIBRARY)) == 0;
}

/* A session daemon knows a program by its pid, so it would take one of the two for the other. */
static bool lacks_library(void)
{
	const struct module *module;

	if (!control_lock())
		return false;
	for (module = modules; module && !is_library(module->name);)
		module = module->next;
	control_unlock();
	return !module;
}

static const uint32_t *map_wait_word(void)
{
	int fd = abi_endpoint_open_wait_object(&endpoints[0], O_RDONLY);
	void *word;

	if (fd < 0)
		return NULL;
	word = mmap(NULL, sizeof(uint32_t), PROT_READ, MAP_SHARED, fd, 0);
	close(fd);
	return word == MAP_FAILED ? NULL : word;
}

/* A daemon that was killed has left the word at 1. */
static bool await_daemon(int timeout_ms)
{
	static const uint32_t *word;
	struct timespec timeout = timespec_from_ms(timeout_ms);
	long result;

	word = word ?: map_wait_word();
	result = word ? system_call(SYS_futex, word, FUTEX_WAIT, 0, &timeout) : -EFAULT;
	return result == 0 || result == -ETIMEDOUT;
}

/* As strtol() would read it, with any negative number for ever. */
static int register_timeout_ms(const char *text)
{
	long ms = 0;

	if (!text)
		return LISTENER_PATIENCE_MS;
	while (*text == ' ' || *text == '+')
		text++;
	for (const char *digit = text + (*text == '-'); *digit >= '0' && *digit <= '9'; digit++)
		ms = ms < INT_MAX / 10 ? 10 * ms + *digit - '0' : INT_MAX;
	return *text == '-' && ms ? -1 : (int)ms;
}

static void locate(size_t index, enum abi_endpoint_kind kind, const char *place)
{
	abi_endpoint_locate(&endpoints[index], kind, place, ABI_ENDPOINT_NEW);
}

static void locate_daemons(char *const *environment)
{
	const char *explicit = environment_get(environment, "LTTNG_UST_APP_PATH");
	const char *home =
		environment_get(environment, "LTTNG_HOME") ?: environment_get(environment, "HOME");
	bool is_root = system_call(SYS_getuid) == 0;

	if (explicit) {
		locate(0, ABI_ENDPOINT_EXPLICIT, explicit);
		return;
	}
	locate(home && !is_root, ABI_ENDPOINT_SYSTEM, NULL);
	if (home) {
		locate(is_root, ABI_ENDPOINT_USER, home);
		listener_add(endpoints[1].socket);
	}
}

bool lttng_start(char *const *environment)
{
	struct listener_manner *manner;

	if (!lacks_library())
		return false;
	locate_daemons(environment);
	manner = plain_daemon_prepare(ABI_NEWEST_VERSION);
	manner->may_connect = lacks_library;
	manner->await_daemon = await_daemon;
	listener_start_within(
		endpoints[0].socket, manner,
		register_timeout_ms(environment_get(environment, "LTTNG_UST_REGISTER_TIMEOUT")));
	return true;
}
