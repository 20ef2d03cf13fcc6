/* Where the runtime begins: before any other constructor, libc's included. */
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/command.h"
#include "libcounter/guest.h"
#include "runtime/environment.h"
#include "runtime/libc/system.h"
#include "runtime/listener.h"
#include "runtime/modules.h"
#include "runtime/visit.h"

/*
 * AddressSanitizer refuses to run unless it is the first library, for fear that another takes its
 * place in the lookup of malloc and the like. The runtime defines no symbol but this one.
 */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}

static void obey_daemon(const char *address, char **environment)
{
	static const char complaint[] = "tally: TALLY_ABI must be 10 or 11; nothing is counted\n";
	const char *version = environment_get(environment, "TALLY_ABI");

	if (version && strcmp(version, "10") != 0 && strcmp(version, "11") != 0) {
		system_call(SYS_write, STDERR_FILENO, complaint, sizeof(complaint) - 1);
		return;
	}
	/* Making a thread calls the program's allocator, which may look for its settings. */
	if (!environ)
		environ = environment;
	listener_start(address, version && strcmp(version, "10") == 0 ? 10 : ABI_NEWEST_VERSION);
}

__attribute__((constructor)) static void start(int argc, char **argv, char **environment)
{
	const char *agent;
	const char *daemon_address = environment_get(environment, "TALLY_SOCKET");
	const char *no_rseq = environment_get(environment, "TALLY_NO_RSEQ");

	(void)argc, (void)argv;
	if (getauxval(AT_SECURE))
		return;
	system_start();
	agent = environment_claim(environment);
	if (!agent && !daemon_address)
		return;
	if (no_rseq && strcmp(no_rseq, "1") == 0)
		tally_force_atomics();
	modules_start();
	if (agent)
		visit_start(agent);
	else
		obey_daemon(daemon_address, environment);
}
