#include "agent/program.h"

#include <errno.h>

#include "agent/agent.h"
#include "agent/troubles.h"
#include "agent/update.h"
#include "probe/elf/vdso.h"

struct program *program_new(struct agent *agent, struct tally_abi_app *app)
{
	struct program *program = xcalloc(1, sizeof(*program));

	*program = (struct program){
		.number = agent->programs_seen,
		.pid = tally_abi_app_peer(app)->pid,
		.uid = tally_abi_app_peer(app)->uid,
		.path = xstrdup(tally_abi_app_registration(app)->name),
		.agent = agent,
		.app = app,
	};
	return program;
}

void program_free(struct program *program)
{
	tally_abi_app_free(program->app);
	update_free(program->update);
	vector_each(module, &program->modules)
		catalog_unuse(&program->agent->catalog, module->file);
	vector_free(&program->modules);
	ledger_release(program->ledger);
	free(program->enablers);
	free(program->path);
	free(program);
}

struct program_module *program_module(const struct program *program, uint32_t id)
{
	vector_each(module, &program->modules)
		if (module->id == id)
			return module;
	return NULL;
}

static void remove_module(struct program *program, uint32_t id)
{
	struct program_module *module = program_module(program, id);

	if (!module)
		return;
	catalog_unuse(&program->agent->catalog, module->file);
	*module = program->modules.items[--program->modules.count];
}

/* One that was deferred comes a second time. */
static void add_module(struct program *program, struct tally_abi_notice *notice)
{
	struct program_module module = {
		.id = notice->module,
		.is_relocated = notice->flags & TALLY_ABI_MODULE_RELOCATED,
		.is_running = notice->flags & TALLY_ABI_MODULE_RUNNING,
		.is_fresh = true,
	};

	if (notice->fd >= 0)
		module.file = catalog_use(&program->agent->catalog, notice->fd, notice->name,
					  notice->flags & TALLY_ABI_MODULE_MAIN);
	else if (strcmp(notice->name, VDSO_NAME) == 0)
		module.file = catalog_use_vdso(&program->agent->catalog);
	if (!module.file) {
		troubles_add(
			&program->agent->troubles, ABI_TROUBLE_UNOBSERVED, notice->name,
			notice->fd == -EMFILE
				? "tally had no descriptor to spare for it"
				: "the process could not open its file: that is unreadable, replaced or removed, or there was no descriptor to spare");
		return;
	}
	notice->fd = -1;
	remove_module(program, module.id);
	vector_push(&program->modules, module);
}

static void end_announcement(struct program *program)
{
	vector_each(module, &program->modules)
		module->is_announced = true;
	program->unanswered++;
	program->is_introduced = true;
	program_update(program);
}

void program_notice(struct program *program, struct tally_abi_notice *notice)
{
	switch (notice->type) {
	case TALLY_ABI_PROGRAM:
		free(program->path);
		program->path = xstrdup(notice->name);
		program->began_unobserved |= (notice->flags & TALLY_ABI_PROGRAM_LATE) != 0;
		program->add_method = notice->flags & TALLY_ABI_PROGRAM_NO_RSEQ ? "atomic" : "rseq";
		if (program->agent->role == AGENT_DAEMON &&
		    !(tally_abi_app_registration(program->app)->flags & TALLY_ABI_RESUMED))
			troubles_end_exec(&program->agent->troubles, program->path);
		break;
	case TALLY_ABI_MODULE:
		add_module(program, notice);
		break;
	case TALLY_ABI_MODULE_GONE:
		remove_module(program, notice->module);
		break;
	default:
		end_announcement(program);
	}
}

void program_update(struct program *program)
{
	program->needs_update = true;
	if (program->is_introduced && !program->update)
		update_begin(program);
}

bool program_obeys(const struct program *program)
{
	return program->has_idle_tracer || (program->is_introduced && !program->update);
}
