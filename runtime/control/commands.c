#include "runtime/control/commands.h"

#include <errno.h>

#include "runtime/arch/arch.h"
#include "runtime/control/objects.h"
#include "runtime/grace.h"
#include "runtime/markers/listing.h"
#include "runtime/patch/patch.h"
#include "runtime/process/loader.h"

/* The releases of LTTng-UST whose counter commands each version of the ABI stands for. */
static const struct tally_abi_version version_10 = { 2, 14, 0 }, version_11 = { 2, 16, 0 };

static int resolve(const struct tally_abi_resolve *request, uint64_t *addresses)
{
	struct module *module = module_by_id(request->module);

	if (!module)
		return -ENOENT;
	if (!loader_has_relocated(module))
		return -EAGAIN;
	for (uint32_t i = 0; i < request->count; i++) {
		uintptr_t resolver = module->bias + request->addresses[i], chosen;

		if (!module_holds(module, resolver, 1, PF_X))
			return -EINVAL;
		chosen = arch_call_resolver(resolver);
		addresses[i] = module_holds(module, chosen, 1, PF_X) ? chosen - module->bias : 0;
	}
	return 0;
}

static int defer(uint32_t id)
{
	struct module *module = module_by_id(id);

	return module ? loader_defer(module) : -ENOENT;
}

static int root_command(struct controller *controller, const struct tally_abi_command *command,
			struct tally_abi_reply *reply)
{
	switch (command->type) {
	case TALLY_ABI_RELEASE:
		return -EPERM;
	case TALLY_ABI_SESSION:
		return controller->is_extended && sessions ? (int)sessions->object.handle
							   : session_new(controller);
	case TALLY_ABI_TRACER_VERSION:
		reply->version = controller->link.version == 10 ? version_10 : version_11;
		return 0;
	case TALLY_ABI_TRACEPOINT_LIST:
	case TALLY_ABI_FIELD_LIST:
		return listing_new(controller, command->type);
	case TALLY_ABI_WAIT_QUIESCENT:
		return grace_wait() ? 0 : -ETIMEDOUT;
	case TALLY_ABI_REGISTER_DONE:
		controller->setups_finished++;
		return 0;
	case TALLY_ABI_NOTIFIER_GROUP_CREATE:
		return -ENOSYS;
	case TALLY_ABI_KEEP:
		controller->wants_kept = true;
		return 0;
	case TALLY_ABI_PATCHES_END:
		patch_end_of_tables();
		return 0;
	case TALLY_ABI_RESOLVE:
		return resolve(&command->resolve, reply->addresses);
	case TALLY_ABI_DEFER:
		return defer(command->defer.module);
	default:
		return -EINVAL;
	}
}

static int session_command(struct session *session, const struct tally_abi_command *command)
{
	switch (command->type) {
	case TALLY_ABI_SESSION_START:
	case TALLY_ABI_SESSION_STOP:
		return object_enable(&session->object, command->type == TALLY_ABI_SESSION_START);
	case TALLY_ABI_COUNTER:
		return counter_new(session, &command->counter);
	case TALLY_ABI_MAP:
		return map_new(&session->object, &command->map, command->fd);
	case TALLY_ABI_PATCH:
		return patch_module(session, &command->patch, command->fd);
	default:
		return -EINVAL;
	}
}

static int counter_command(struct counter *counter, const struct tally_abi_command *command)
{
	switch (command->type) {
	case TALLY_ABI_COUNTER_CPU:
		return counter->maps
			       ? -EINVAL
			       : plain_attach(&counter->plain, command->shard.cpu, command->fd);
	case TALLY_ABI_COUNTER_GLOBAL:
		return counter->maps ? -EINVAL
				     : plain_attach(&counter->plain, TALLY_ABI_GLOBAL, command->fd);
	case TALLY_ABI_COUNTER_EVENT:
		return enabler_new(counter, &command->event);
	case TALLY_ABI_MAP:
		return map_new(&counter->object, &command->map, command->fd);
	default:
		return -EINVAL;
	}
}

static int enabler_command(struct enabler *enabler, const struct tally_abi_command *command)
{
	int err;

	switch (command->type) {
	case TALLY_ABI_EXCLUSION:
		return enabler_exclude(enabler, &command->exclusion);
	case TALLY_ABI_FILTER:
		err = enabler_filter(enabler, &command->filter);
		if (err)
			command_refused(enabler->object.owner, command);
		return err;
	default:
		return -EINVAL;
	}
}

/* Until it has all its shards, a counter takes nothing but those. */
static bool must_wait(const struct object *object, uint32_t type)
{
	const struct counter *counter = (const struct counter *)object;

	return object->type == OBJECT_COUNTER && !counter->maps &&
	       !plain_is_ready(&counter->plain) && type != TALLY_ABI_COUNTER_CPU &&
	       type != TALLY_ABI_COUNTER_GLOBAL;
}

static int object_command(struct object *object, const struct tally_abi_command *command,
			  struct tally_abi_reply *reply)
{
	if (command->type == TALLY_ABI_RELEASE) {
		object_release(object);
		return 0;
	}
	if (object->type == OBJECT_LISTING)
		return listing_next(object, command->type, reply);
	if (must_wait(object, command->type))
		return -EPERM;
	if (command->type == TALLY_ABI_ENABLE || command->type == TALLY_ABI_DISABLE)
		return object_enable(object, command->type == TALLY_ABI_ENABLE);
	if (object->type == OBJECT_SESSION)
		return session_command((struct session *)object, command);
	if (object->type == OBJECT_COUNTER)
		return counter_command((struct counter *)object, command);
	return enabler_command((struct enabler *)object, command);
}

int command_run(struct controller *controller, const struct tally_abi_command *command,
		struct tally_abi_reply *reply)
{
	struct object *object = object_find(controller, command->handle);

	if (command->type >= TALLY_ABI_KEEP && !controller->is_extended)
		return -ENOSYS;
	if (command->handle == TALLY_ABI_ROOT)
		return root_command(controller, command, reply);
	return object ? object_command(object, command, reply) : -ENOENT;
}

/* An enabler that lost its filter would count what it was told not to, so it counts nothing. */
void command_refused(const struct controller *controller, const struct tally_abi_command *command)
{
	struct object *object = object_find(controller, command->handle);

	if (command->type == TALLY_ABI_FILTER && object && object->type == OBJECT_ENABLER) {
		object_enable(object, false);
		((struct enabler *)object)->was_refused_filter = true;
	}
}
