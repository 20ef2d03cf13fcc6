#include "runtime/control/visit.h"

#include <errno.h>

#include "libcounter/vacancies.h"
#include "runtime/control/announce.h"
#include "runtime/hit/peek.h"
#include "runtime/process/loader.h"
#include "runtime/troubles.h"

/* The agent may have large debug files to read, or many programs to serve. */
#define PATIENCE_MS 60000

static struct controller agent = { .link = { .version = ABI_NEWEST_VERSION,
					     .timeout_ms = PATIENCE_MS } };
static const char *agent_address;

static int visit(uint32_t flags)
{
	static struct abi_received received;
	int err = controller_connect(&agent, agent_address, TALLY_ABI_EXTENDED | flags);

	if (err)
		return err;
	err = announce_program(&agent, false);
	if (!err)
		err = announce_modules(&agent);
	while (!err && !agent.setups_finished) {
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

/* The loader's lock keeps the list of modules still. */
static int visit_with_new_modules(uint32_t flags)
{
	unsigned int vacancies = tally_vacancies_fill();
	int err;

	announce_new();
	err = visit(flags);
	tally_vacancies_restore(vacancies);
	if (err)
		peek_distrust_cache();
	for (struct module *module = modules; module && err; module = module->next) {
		if (!module->is_running)
			trouble(ABI_TROUBLE_UNOBSERVED, module->name, why_missed(err));
		module->is_announced = true;
	}
	announce_settled();
	return err;
}

static void welcome(void)
{
	visit_with_new_modules(TALLY_ABI_RESUMED);
}

void visit_start(const char *address)
{
	agent_address = address;
	loader_note_head_start();
	if (visit_with_new_modules(0) != 0)
		return;
	trouble_add(ABI_TROUBLE_EXEC, modules->name, "", -1);
	loader_watch(welcome);
	loader_tell_gaps();
}
