#include "runtime/visit.h"

#include <errno.h>
#include <unistd.h>

#include "runtime/controller.h"
#include "runtime/loader.h"
#include "runtime/lock.h"
#include "runtime/troubles.h"

/* The agent may have large debug files to read, or many programs to serve. */
#define PATIENCE_MS 60000

static struct controller agent = { .link = { .version = ABI_NEWEST_VERSION,
					     .timeout_ms = PATIENCE_MS } };
static const char *agent_address;

static int announce_module(struct module *module)
{
	struct tally_abi_notice notice = {
		.type = TALLY_ABI_MODULE,
		.module = module->id,
		.flags = (module->is_main ? TALLY_ABI_MODULE_MAIN : 0) |
			 (module->is_relocated ? TALLY_ABI_MODULE_RELOCATED : 0),
		.fd = module_open(module),
		.name = module->name,
	};
	int err;

	if (notice.fd < 0)
		notice.fd = -1;
	err = abi_link_notice(&agent.link, &notice);
	if (notice.fd >= 0)
		close(notice.fd);
	return err;
}

static int announce(void)
{
	struct tally_abi_notice program = { TALLY_ABI_PROGRAM, .fd = -1, .name = modules->name };
	struct tally_abi_notice end = { TALLY_ABI_MODULES_END, .fd = -1 };
	int err = abi_link_notice(&agent.link, &program);

	for (struct module *module = modules; module && !err; module = module->next)
		if (module->is_new)
			err = announce_module(module);
	return err ? err : abi_link_notice(&agent.link, &end);
}

static int visit(uint32_t flags)
{
	static struct abi_received received;
	int err = controller_connect(&agent, agent_address, TALLY_ABI_EXTENDED | flags);

	if (err)
		return err;
	err = announce();
	while (!err && !agent.has_finished_setup) {
		err = controller_receive(&agent, PATIENCE_MS, &received);
		if (!err)
			err = controller_obey(&agent, &received);
	}
	controller_disconnect(&agent);
	return err;
}

static const char *why_missed(int error)
{
	switch (error) {
	case -EMFILE:
	case -ENFILE:
		return "the process that loaded it had no descriptor to spare";
	case -EAGAIN:
	case -ETIMEDOUT:
		return "the process that loaded it got no answer from tally in time";
	default:
		return "the process that loaded it could no longer reach tally";
	}
}

static void settle_modules(int error)
{
	for (struct module *module = modules; module; module = module->next) {
		if (module->is_new && error)
			trouble(ABI_TROUBLE_UNOBSERVED, module->name, why_missed(error));
		module->is_new = false;
	}
}

static void welcome(void)
{
	settle_modules(visit(TALLY_ABI_RESUMED));
}

static void first_visit(void)
{
	const char *program = modules->name;

	if (visit(0) != 0 || !agent.wants_kept)
		return;
	settle_modules(0);
	trouble_add(ABI_TROUBLE_EXEC, program, "", -1);
	if (loader_watch(welcome) != 0)
		trouble(ABI_TROUBLE_UNOBSERVED, program,
			"its loader could not be watched, so any library that it loaded later was missed");
}

void visit_start(const char *address)
{
	agent_address = address;
	control_lock();
	first_visit();
	control_unlock();
}
