/* Where the runtime begins: before any other constructor, libc's included. */
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "abi/event.h"
#include "abi/join.h"
#include "abi/troubles.h"
#include "libcounter/guest.h"
#include "runtime/control/lttng.h"
#include "runtime/control/plain_daemon.h"
#include "runtime/control/resident.h"
#include "runtime/control/visit.h"
#include "runtime/libc/system.h"
#include "runtime/process/environment.h"
#include "runtime/process/imports.h"
#include "runtime/process/modules.h"

#define DEFAULT_DIRECTORY "/dev/shm/tally-"
#define DEFAULT_SILENCE_MS 90 /* so that all of the delay is within 100 ms */
#define MAX_SILENCE_DIGITS 6

/*
 * AddressSanitizer refuses to run unless it is the first library, for fear that another takes its
 * place in the lookup of malloc and the like. The runtime defines none of those.
 */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}

static void complain(const char *message)
{
	system_call(SYS_write, STDERR_FILENO, message, strlen(message));
}

static void obey_plain_daemon(const char *address, const char *version)
{
	if (!version || strcmp(version, "11") == 0)
		plain_daemon_start(address, 11);
	else if (strcmp(version, "10") == 0)
		plain_daemon_start(address, 10);
	else
		complain("tally: TALLY_ABI must be 10 or 11; nothing is counted\n");
}

static void obey_lttng(char *const *environment)
{
	if (!lttng_start(environment))
		complain("tally: TALLY_LTTNG is ignored in a program that uses liblttng-ust\n");
}

static int silence_ms(const char *text)
{
	size_t digits = 0;
	int ms = 0;

	if (!text)
		return DEFAULT_SILENCE_MS;
	for (; digits < MAX_SILENCE_DIGITS && text[digits] >= '0' && text[digits] <= '9'; digits++)
		ms = 10 * ms + text[digits] - '0';
	if (!text[digits])
		return ms;
	complain("tally: TALLY_WAIT_MS must be a number below 1000000; it is ignored\n");
	return DEFAULT_SILENCE_MS;
}

/* What does not fit is cut, which leaves an address that is too long to connect to. */
static void append(char *path, size_t size, const char *text, size_t length)
{
	size_t used = strlen(path), room = size - 1 - used;

	memcpy(path + used, text, length < room ? length : room);
}

/* An absolute path, since the program may change directory before it has to connect again. */
static const char *agent_socket(const char *directory)
{
	static char path[2 * sizeof(struct sockaddr_un)];
	char digits[TALLY_DECIMAL_SIZE];
	struct tally_part user = tally_unsigned_decimal((uint64_t)system_call(SYS_geteuid), digits);

	if (directory && *directory != '/' && system_call(SYS_getcwd, path, sizeof(path)) > 0)
		append(path, sizeof(path), "/", 1);
	append(path, sizeof(path), directory ?: DEFAULT_DIRECTORY,
	       strlen(directory ?: DEFAULT_DIRECTORY));
	if (!directory)
		append(path, sizeof(path), user.text, user.length);
	append(path, sizeof(path), "/" ABI_AGENT_SOCKET, strlen("/" ABI_AGENT_SOCKET));
	return path;
}

static void start_with_program(char **environment)
{
	const char *plain_daemon = environment_get(environment, "TALLY_SOCKET");
	const char *lttng = environment_get(environment, "TALLY_LTTNG");
	const char *stat_agent;

	tally_obey_no_rseq(environment_get(environment, "TALLY_NO_RSEQ"));
	/* Making a thread calls the program's allocator, which may look for its settings. */
	if (!environ)
		environ = environment;
	stat_agent = environment_claim(environment);
	if (stat_agent && *stat_agent == ABI_JOIN_ADDRESS_MARK)
		resident_start_for_a_while(stat_agent + 1);
	else if (stat_agent)
		visit_start(stat_agent);
	else if (plain_daemon)
		obey_plain_daemon(plain_daemon, environment_get(environment, "TALLY_ABI"));
	else if (lttng && strcmp(lttng, "1") == 0)
		obey_lttng(environment);
	else
		resident_start(agent_socket(environment_get(environment, "TALLY_DIR")),
			       silence_ms(environment_get(environment, "TALLY_WAIT_MS")));
}

static int obstacle_to_joining;

/* There is no telling which libraries came by dlopen, and so may go. */
static void start_in_running_program(void)
{
	for (struct module *module = modules; module; module = module->next)
		module->is_permanent = module->is_main;
	obstacle_to_joining = resident_await_joining();
	if (!obstacle_to_joining)
		imports_take_over();
}

__attribute__((visibility("default"))) int tally_join(const char *address, const char *path)
{
	return obstacle_to_joining ?: resident_join(address, path);
}

__attribute__((constructor)) static void start(int argc, char **argv, char **environment)
{
	(void)argc, (void)argv;
	system_start();
	modules_start();
	if (abi_pattern_matches("*" ABI_JOIN_PATH_MARK "*", runtime_path))
		start_in_running_program();
	else if (!getauxval(AT_SECURE))
		start_with_program(environment);
}
