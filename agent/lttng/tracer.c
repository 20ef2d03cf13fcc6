/*
 * The work goes in rounds. Each queues commands, whose answers may queue more; when the last has
 * been answered, advance() picks the next round.
 */
#include "agent/lttng/tracer.h"

#include <errno.h>
#include <string.h>

#include "abi/event.h"
#include "abi/join.h"
#include "agent/lttng/fields.h"
#include "agent/process.h"
#include "agent/troubles.h"

#define FIRST_COUNTING_ABI 11
#define FIRST_COUNTING_MINOR 16
#define TOO_OLD "LTTng-UST counts only from 2.16; " LTTNG_ADVICE
#define TOO_NARROW "it is a 32-bit program, whose LTTng-UST has no 64-bit counters"
#define MAX_DESCRIPTORS 256 /* of a program's; each layer holds one for each CPU */
#define MIN_LAYERS 2

/*
 * A session with its counter. When a provider is unloaded, liblttng-ust drops only one of a
 * session's events for each tracepoint, and later crashes on the others. An event lasts as long as
 * its session, so rules that could meet at a tracepoint never share one, even in turn.
 */
struct layer {
	uint32_t session, counter, shards_sent;
	bool is_ready, is_started;
	size_t enablers;	 /* without any, its place is free */
	VECTOR(char *) patterns; /* of all the rules that it has had */
};

struct enabler {
	struct feed *feed;
	size_t variant; /* among the feed's compiled enablers */
	size_t layer;
	uint32_t handle;
	bool is_sent, is_retired;
};

struct tracer {
	struct feeds *feeds;
	struct tally_abi_app *app;
	struct program *program; /* NULL if it is left to our runtime */
	size_t unanswered;

	uint32_t field_list;
	bool can_count, is_stale, is_released;
	VECTOR(struct layer) layers;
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

/* Layers */

static answer_taker take_readiness;

/*
 * A program that is sent a shard too many aborts, and it may see fewer CPUs than we do. Until it
 * has enough, it forbids every other command on the counter.
 */
ANSWER_TAKER(take_shard)
{
	struct tally_abi_command command = { tracer->layers.items[number].counter,
					     .type = TALLY_ABI_ENABLE };

	if (!has_failed(tracer, result))
		ask(tracer, &command, take_readiness, number);
}

ANSWER_TAKER(take_readiness)
{
	struct layer *layer = &tracer->layers.items[number];
	struct tally_abi_command command;

	if (result != -EPERM)
		layer->is_ready = true;
	else if (tally_abi_shards_command(tracer->feeds->slots.shards, layer->counter,
					  layer->shards_sent++, &command) == 0)
		ask(tracer, &command, take_shard, number);
	else
		has_failed(tracer, -ERANGE);
}

ANSWER_TAKER(take_counter)
{
	if (has_failed(tracer, result))
		return;
	tracer->layers.items[number].counter = (uint32_t)result;
	take_readiness(tracer, number, -EPERM, reply);
}

ANSWER_TAKER(take_session)
{
	struct tally_abi_command command = { (uint32_t)result, TALLY_ABI_COUNTER,
					     .counter =
						     tracer->feeds->slots.shards->counter.config };

	if (has_failed(tracer, result))
		return;
	tracer->layers.items[number].session = command.handle;
	ask(tracer, &command, take_counter, number);
}

static bool has_room_for(const struct layer *layer, const char *pattern)
{
	vector_each(each, &layer->patterns)
		if (abi_patterns_meet(*each, pattern))
			return false;
	return true;
}

/* NULL if the program has all the layers that it may. */
static struct layer *layer_for(struct tracer *tracer, const char *pattern)
{
	size_t count = tracer->layers.count;

	vector_each(layer, &tracer->layers)
		if (has_room_for(layer, pattern))
			return layer;
	if (count >= MIN_LAYERS &&
	    (count + 1) * tracer->feeds->slots.shards->count > MAX_DESCRIPTORS)
		return NULL;
	return vector_push(&tracer->layers, (struct layer){ 0 });
}

static void layer_free(struct layer *layer)
{
	vector_each(pattern, &layer->patterns)
		free(*pattern);
	vector_free(&layer->patterns);
	*layer = (struct layer){ 0 };
}

static void leave_layer(struct tracer *tracer, struct layer *layer)
{
	if (--layer->enablers)
		return;
	if (layer->counter)
		order(tracer, layer->counter, TALLY_ABI_RELEASE, NULL);
	if (layer->session)
		order(tracer, layer->session, TALLY_ABI_RELEASE, NULL);
	layer_free(layer);
}

static void give_up(struct tracer *tracer, const char *advice)
{
	struct program *program = tracer->program;

	program->is_uncounted = true;
	program->advice = advice;
	troubles_add(&program->agent->troubles, ABI_TROUBLE_UNOBSERVED, program->path,
		     program->advice);
}

ANSWER_TAKER(take_version)
{
	if (has_failed(tracer, result))
		return;
	if (tally_abi_app_registration(tracer->app)->long_bits != 64)
		give_up(tracer, TOO_NARROW);
	else if (reply->version.major > 2 || reply->version.minor >= FIRST_COUNTING_MINOR)
		tracer->can_count = true;
	else
		give_up(tracer, TOO_OLD);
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
static void send_enabler(struct tracer *tracer, struct enabler *enabler)
{
	const struct feed *feed = enabler->feed;
	int loglevel = feed->compiled.enablers.items[enabler->variant].loglevel;
	struct tally_abi_command command = { tracer->layers.items[enabler->layer].counter,
					     .type = TALLY_ABI_COUNTER_EVENT };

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
	enabler->is_sent = true;
	ask(tracer, &command, take_enabler, (size_t)(enabler - tracer->enablers.items));
}

static void add_enablers(struct tracer *tracer, struct feed *feed)
{
	static const struct tally_abi_command open = { TALLY_ABI_ROOT, .type = TALLY_ABI_SESSION };
	const struct upstream_rule *compiled = &feed->compiled;
	struct layer *layer = layer_for(tracer, compiled->pattern);
	size_t number;

	if (!layer) {
		tracer->program->advice = "too many rules overlap; " LTTNG_ADVICE;
		feed_remark(tracer->feeds, feed, true, compiled->pattern,
			    xasprintf("in %s: %s", tracer->program->path, tracer->program->advice));
		return;
	}
	number = (size_t)(layer - tracer->layers.items);
	if (!layer->enablers)
		ask(tracer, &open, take_session, number);
	vector_push(&layer->patterns, xstrdup(compiled->pattern));
	layer->enablers += compiled->enablers.count;
	feed->enablers += compiled->enablers.count;
	for (size_t variant = 0; variant < compiled->enablers.count; variant++)
		vector_push(&tracer->enablers,
			    (struct enabler){ .feed = feed, .variant = variant, .layer = number });
}

static bool send_enablers(struct tracer *tracer)
{
	vector_each(enabler, &tracer->enablers)
		if (!enabler->is_sent && tracer->layers.items[enabler->layer].is_ready)
			send_enabler(tracer, enabler);
	return tracer->unanswered;
}

static bool start_layers(struct tracer *tracer)
{
	vector_each(layer, &tracer->layers) {
		if (layer->is_ready && !layer->is_started)
			order(tracer, layer->session, TALLY_ABI_ENABLE, NULL);
		layer->is_started = layer->is_ready;
	}
	return tracer->unanswered;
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

		if (feed->is_in_force && feed->compiled.enablers.count &&
		    !dictionary_find(&present, entry->key, entry->length))
			add_enablers(tracer, feed);
	}
	dictionary_free(&present);
}

/* Their last hits are in the maps by the time that the program is said to obey. */
static void forget_retired(struct tracer *tracer)
{
	size_t kept = 0;

	vector_each(enabler, &tracer->enablers) {
		if (enabler->is_retired) {
			enabler->feed->enablers--;
			leave_layer(tracer, &tracer->layers.items[enabler->layer]);
		} else {
			tracer->enablers.items[kept++] = *enabler;
		}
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
	} else if (send_enablers(tracer) || start_layers(tracer)) {
		return true;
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
		field_check_offer(&tracer->check, tracer->feeds, (size_t)slot, tracer->program);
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
		give_up(tracer, TOO_OLD);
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
	vector_each(layer, &tracer->layers)
		layer_free(layer);
	vector_free(&tracer->layers);
	vector_free(&tracer->enablers);
	free(tracer);
}
