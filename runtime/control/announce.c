#include "runtime/control/announce.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "libcounter/guest.h"
#include "runtime/heap.h"
#include "runtime/lock.h"
#include "runtime/process/loader.h"

struct departure {
	struct departure *next;
	uint32_t module;
};

static struct departure *departures;

void announce_gone(const struct module *module)
{
	struct departure *departure = module->is_announced ? heap_alloc(sizeof(*departure)) : NULL;

	if (departure) {
		*departure = (struct departure){ departures, module->id };
		departures = departure;
	}
}

static uint32_t take_departure(void)
{
	struct departure *departure = departures;
	uint32_t module = departure->module;

	departures = departure->next;
	heap_free(departure);
	return module;
}

void announce_afresh(void)
{
	while (departures)
		take_departure();
	for (struct module *module = modules; module; module = module->next)
		module->is_announced = false;
}

void announce_new(void)
{
	for (struct module *module = modules; module; module = module->next) {
		module->is_announced &= !module->is_new;
		module->is_new = false;
	}
}

void announce_settled(void)
{
	for (struct module *module = modules; module; module = module->next)
		module->is_running |= !module->deferral || module->is_relocated;
}

/* The name is copied, since the module may go while the notice is being sent. */
static struct tally_abi_notice next_notice(void)
{
	static char name[TALLY_ABI_TEXT_SIZE];
	struct module *module = modules;
	int fd;

	if (departures)
		return (struct tally_abi_notice){ TALLY_ABI_MODULE_GONE, take_departure(),
						  .fd = -1 };
	while (module && (module->is_announced || module->is_new))
		module = module->next;
	if (!module)
		return (struct tally_abi_notice){ TALLY_ABI_MODULES_END, .fd = -1 };
	module->is_announced = true;
	fd = module_open(module);
	memcpy(name, module->name, strnlen(module->name, sizeof(name) - 2) + 1);
	return (struct tally_abi_notice){
		.type = TALLY_ABI_MODULE,
		.module = module->id,
		.flags = (module->is_main ? TALLY_ABI_MODULE_MAIN : 0) |
			 (loader_has_relocated(module) ? TALLY_ABI_MODULE_RELOCATED : 0) |
			 (module->is_running ? TALLY_ABI_MODULE_RUNNING : 0),
		.fd = fd < 0 ? -1 : fd,
		.name = name,
	};
}

int announce_modules(const struct controller *agent)
{
	struct tally_abi_notice notice;
	int err;

	do {
		if (!control_lock())
			return -EDEADLK;
		notice = next_notice();
		control_unlock();
		err = abi_link_notice(&agent->link, &notice);
		if (notice.fd >= 0)
			close(notice.fd);
	} while (!err && notice.type != TALLY_ABI_MODULES_END);
	return err;
}

int announce_program(const struct controller *agent, bool is_late)
{
	struct tally_abi_notice notice = {
		.type = TALLY_ABI_PROGRAM,
		.flags = (is_late ? TALLY_ABI_PROGRAM_LATE : 0) |
			 (tally_uses_rseq() ? 0 : TALLY_ABI_PROGRAM_NO_RSEQ),
		.fd = -1,
		.name = modules->name,
	};

	return abi_link_notice(&agent->link, &notice);
}
