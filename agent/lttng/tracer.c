/*
 * The work goes in rounds. Each queues commands, whose answers may queue more; when the last has
 * been answered, advance() picks the next round.
 */
#include "agent/lttng/tracer.h"

#include <errno.h>
#include <string.h>

#include "abi/join.h"
#include "agent/join/process.h"
#include "agent/lttng/fields.h"
#include "agent/troubles.h"

#define FIRST_COUNTING_ABI 11
#define FIRST_COUNTING_MINOR 16

struct enabler {
	struct feed *feed;
	size_t variant; /* among the feed's compiled enablers */
	uint32_t handle;
	bool is_retired;
};

struct tracer {
	struct feeds *feeds;
	struct tally_abi_app *app;
	struct program *program; /* NULL if it is left to our runtime */
	size_t unanswered;

	uint32_t session, counter, shards_sent, field_list;
	bool can_count, is_stale, is_started, is_released;
	VECTOR(struct enabler) enablers;
	struct field_check check;
};

/* `number` is what went with the command. */
typedef void answer_taker(struct tracer *tracer, size_t number, int result,
			  const struct tally_abi_reply *reply);

struct question {
	answer_taker *take;
	size_t number;
};

static void advance(struct tracer *tracer);

static bool has_failed(struct tracer *tracer, int result)
{
	if (result < 0 && tracer->program)
		tracer->program->failure = result;
	return result < 0;
}

static void answered(void *context, struct tally_abi_app *app, int result,
		     const struct tally_abi_reply *reply)
{
	struct tracer *tracer = tally_abi_app_data(app);
	struct question question = *(struct question *)context;

	free(context);
	if (!reply)
		return;
	if (question.take)
		question.take(tracer, question.number, result, reply);
	else
		has_failed(tracer, result);
	tracer->unanswered--;
	advance(tracer);
}

static void ask(struct tracer *tracer, const struct tally_abi_command *command, answer_taker *take,
		size_t number)
{
	struct question *question = xcalloc(1, sizeof(*question));

	*question = (struct question){ take, number };
	if (has_failed(tracer, tally_abi_app_send(tracer->app, command, answered, question)))
		free(question);
	else
		tracer->unanswered++;
}

static void order(struct tracer *tracer, uint32_t handle, uint32_t type, answer_taker *take)
{
	ask(tracer, &(struct tally_abi_command){ handle, .type = type }, take, 0);
}

#define ANSWER_TAKER(name)                                                                         \
	static void name(struct tracer *tracer, __attribute__((unused)) size_t number, int result, \
			 __attribute__((unused)) const struct tally_abi_reply *reply)

/* The counter */

static answer_taker take_readiness;

/*
 * A program that is sent a shard too many aborts, and it may see fewer CPUs than we do. Until it
 * has enough, it forbids every other command on the counter.
 */
ANSWER_TAKER(take_shard)
{
	if (!has_failed(tracer, result))
		order(tracer, tracer->counter, TALLY_ABI_ENABLE, take_readiness);
}

ANSWER_TAKER(take_readiness)
{
	struct tally_abi_command command;

	if (result != -EPERM)
		tracer->can_count = true;
	else if (tally_abi_shards_command(tracer->feeds->slots.shards, tracer->counter,
					  tracer->shards_sent++, &command) == 0)
		ask(tracer, &command, take_shard, 0);
	else
		has_failed(tracer, -ERANGE);
}

ANSWER_TAKER(take_counter)
{
	if (has_failed(tracer, result))
		return;
	tracer->counter = (uint32_t)result;
	take_readiness(tracer, 0, -EPERM, reply);
}

ANSWER_TAKER(take_session)
{
	struct tally_abi_command command = { (uint32_t)result, TALLY_ABI_COUNTER,
					     .counter =
						     tracer->feeds->slots.shards->counter.config };

	if (has_failed(tracer, result))
		return;
	tracer->session = command.handle;
	ask(tracer, &command, take_counter, 0);
}

static void give_up_on_release(struct tracer *tracer)
{
	struct program *program = tracer->program;

	program->is_uncounted = true;
	program->advice = "LTTng-UST counts only from 2.16; " LTTNG_ADVICE;
	troubles_add(&program->agent->troubles, ABI_TROUBLE_UNOBSERVED, program->path,
		     program->advice);
}

ANSWER_TAKER(take_version)
{
	if (has_failed(tracer, result))
		return;
	if (reply->version.major > 2 || reply->version.minor >= FIRST_COUNTING_MINOR)
		order(tracer, TALLY_ABI_ROOT, TALLY_ABI_SESSION, take_session);
	else
		give_up_on_release(tracer);
}

/* Rules */

ANSWER_TAKER(take_filter)
{
	if (!has_failed(tracer, result))
		order(tracer, tracer->enablers.items[number].handle, TALLY_ABI_ENABLE, NULL);
}

ANSWER_TAKER(take_enabler)
{
	struct enabler *enabler = &tracer->enablers.items[number];
	const struct upstream_enabler *compiled =
		&enabler->feed->compiled.enablers.items[enabler->variant];
	struct tally_abi_command filter = { (uint32_t)result, TALLY_ABI_FILTER,
					    .filter = { (uint32_t)compiled->bytecode.count,
							compiled->relocations,
							.bytecode = compiled->bytecode.items } };

	if (has_failed(tracer, result))
		return;
	enabler->handle = filter.handle;
	if (compiled->bytecode.count)
		ask(tracer, &filter, take_filter, number);
	else
		take_filter(tracer, number, 0, reply);
}

/* Its key is the tracepoint's name. We decide whether the rule wants it, and under which key. */
static void add_enabler(struct tracer *tracer, struct feed *feed, size_t variant)
{
	int loglevel = feed->compiled.enablers.items[variant].loglevel;
	struct tally_abi_command command = { tracer->counter, .type = TALLY_ABI_COUNTER_EVENT };

	command.event = (struct tally_abi_event){
		.loglevel_type = loglevel < 0 ? TALLY_ABI_LOGLEVEL_ALL : TALLY_ABI_LOGLEVEL_SINGLE,
		.loglevel = loglevel,
		.user_token = feed->token,
		.dimension_count = 1,
		.dimensions = { { .token_count = 3,
				  .tokens = { { .type = TALLY_ABI_TOKEN_PROVIDER_NAME },
					      { TALLY_ABI_TOKEN_STRING, ":" },
					      { .type = TALLY_ABI_TOKEN_EVENT_NAME } } } },
	};
	memcpy(command.event.name, feed->compiled.pattern, sizeof(command.event.name));
	feed->enablers++;
	ask(tracer, &command, take_enabler, tracer->enablers.count);
	vector_push(&tracer->enablers, (struct enabler){ .feed = feed, .variant = variant });
}

static void update_enablers(struct tracer *tracer)
{
	struct dictionary present = { 0 };
	bool has_retired = false;

	tracer->is_stale = false;
	tracer->program->advice = NULL;
	vector_each(enabler, &tracer->enablers) {
		dictionary_add(&present, &enabler->feed->token, sizeof(uint64_t), NULL);
		enabler->is_retired = !enabler->feed->is_in_force;
		if (!enabler->is_retired || !enabler->handle)
			continue;
		order(tracer, enabler->handle, TALLY_ABI_DISABLE, NULL);
		order(tracer, enabler->handle, TALLY_ABI_RELEASE, NULL);
		has_retired = true;
	}
	if (has_retired)
		order(tracer, TALLY_ABI_ROOT, TALLY_ABI_WAIT_QUIESCENT, NULL);
	vector_each(entry, &tracer->feeds->by_token.entries) {
		struct feed *feed = entry->pointer;

		if (feed->is_in_force && !dictionary_find(&present, entry->key, entry->length))
			for (size_t variant = 0; variant < feed->compiled.enablers.count; variant++)
				add_enabler(tracer, feed, variant);
	}
	dictionary_free(&present);
}

/* Their last hits are in the maps by the time that the program is said to obey. */
static void forget_retired(struct tracer *tracer)
{
	size_t kept = 0;

	vector_each(enabler, &tracer->enablers) {
		if (enabler->is_retired)
			enabler->feed->enablers--;
		else
			tracer->enablers.items[kept++] = *enabler;
	}
	if (kept < tracer->enablers.count)
		feeds_drain(tracer->feeds);
	tracer->enablers.count = kept;
}

/* Fields */

ANSWER_TAKER(take_field)
{
	if (result >= 0) {
		field_check_add(&tracer->check, &reply->field);
		order(tracer, tracer->field_list, TALLY_ABI_FIELD_LIST_GET, take_field);
		return;
	}
	order(tracer, tracer->field_list, TALLY_ABI_RELEASE, NULL);
	field_check_judge(&tracer->check, tracer->feeds, tracer->program->path);
}

ANSWER_TAKER(take_field_list)
{
	if (result < 0) {
		field_check_end(&tracer->check, tracer->feeds, tracer->program->path);
		return;
	}
	tracer->field_list = (uint32_t)result;
	order(tracer, tracer->field_list, TALLY_ABI_FIELD_LIST_GET, take_field);
}

/* Gives false if there is nothing to do. */
static bool begin_round(struct tracer *tracer)
{
	forget_retired(tracer);
	if (tracer->can_count && tracer->is_stale) {
		update_enablers(tracer);
	} else if (tracer->can_count && !tracer->is_started) {
		tracer->is_started = true;
		order(tracer, tracer->session, TALLY_ABI_ENABLE, NULL);
	} else if (!tracer->is_released) {
		tracer->is_released = true;
		order(tracer, TALLY_ABI_ROOT, TALLY_ABI_REGISTER_DONE, NULL);
	} else if (tracer->check.waiting.count > tracer->check.covered) {
		tracer->check.covered = tracer->check.waiting.count;
		order(tracer, TALLY_ABI_ROOT, TALLY_ABI_FIELD_LIST, take_field_list);
	} else {
		return false;
	}
	return true;
}

static void advance(struct tracer *tracer)
{
	while (!tracer->unanswered && begin_round(tracer))
		continue;
	if (tracer->program)
		tracer->program->has_idle_tracer = !tracer->unanswered;
}

void tracer_update(struct tracer *tracer)
{
	tracer->is_stale = true;
	advance(tracer);
}

int64_t tracer_key(struct tracer *tracer, const struct tally_abi_key *key)
{
	int64_t slot;

	if (!tracer->can_count)
		return -ENOENT;
	slot = feeds_slot(tracer->feeds, tracer->program, key->user_token, key->text);
	if (slot == -ENOSYS)
		tracer->program->advice = "some rules are beyond LTTng-UST; " LTTNG_ADVICE;
	if (slot >= 0)
		field_check_offer(&tracer->check, tracer->feeds, (size_t)slot);
	advance(tracer);
	return slot;
}

static void introduce(struct tracer *tracer, uint64_t since)
{
	struct program *program = tracer->program;
	char *path = process_link((pid_t)program->pid, "exe");

	if (path) {
		free(program->path);
		program->path = path;
	}
	program->began_unobserved = process_start_time((pid_t)program->pid) < since;
	if (tally_abi_app_registration(tracer->app)->major < FIRST_COUNTING_ABI)
		give_up_on_release(tracer);
	else
		order(tracer, TALLY_ABI_ROOT, TALLY_ABI_TRACER_VERSION, take_version);
}

/*
 * Our runtime counts the tracepoints of a program that has both, also while no agent runs. Each has
 * named its threads by now, and names can be read even where mappings cannot.
 */
struct tracer *tracer_new(struct feeds *feeds, struct tally_abi_app *app, uint64_t since)
{
	pid_t pid = (pid_t)tally_abi_app_peer(app)->pid;
	bool has_runtime = process_has_thread_named(pid, ABI_THREAD_NAME);
	bool is_ours_already = has_runtime && process_has_thread_named(pid, "*-ust");
	struct program *program = is_ours_already ? NULL : agent_welcome(feeds->agent, app);
	struct tracer *tracer;

	if (!is_ours_already && !program)
		return NULL;
	tracer = xcalloc(1, sizeof(*tracer));
	*tracer = (struct tracer){ feeds, app, program, .is_stale = true,
				   .check.has_markers = has_runtime };
	tally_abi_app_set_data(app, tracer);
	if (program)
		introduce(tracer, since);
	advance(tracer);
	return tracer;
}

void tracer_free(struct tracer *tracer)
{
	vector_each(enabler, &tracer->enablers)
		enabler->feed->enablers--;
	feeds_drain(tracer->feeds);
	if (tracer->program) {
		field_check_end(&tracer->check, tracer->feeds, tracer->program->path);
		if (tracer->program->began_unobserved && !tracer->program->is_uncounted)
			troubles_add(&tracer->feeds->agent->troubles, ABI_TROUBLE_UNOBSERVED,
				     tracer->program->path, AGENT_BEGAN_TOO_SOON);
		agent_dismiss(tracer->feeds->agent, tracer->program);
	} else {
		tally_abi_app_free(tracer->app);
	}
	vector_free(&tracer->enablers);
	free(tracer);
}
