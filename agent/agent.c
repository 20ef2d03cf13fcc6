#include "agent/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent/process.h"
#include "agent/troubles.h"
#include "libcounter/directory.h"

/* What programs must leave to commands, scrapes, checkpoints and new rules. */
#define SPARE_DESCRIPTORS 64

/* New descriptors take the lowest number that is free, so that tells how full the table is. */
static bool has_descriptors_to_spare(const struct agent *agent)
{
	int lowest = fcntl(agent_fd(agent), F_DUPFD_CLOEXEC, 0);
	struct rlimit limit;

	if (lowest < 0)
		return false;
	close(lowest);
	return getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
	       (rlim_t)lowest + MIN(limit.rlim_cur / 4, SPARE_DESCRIPTORS) < limit.rlim_cur;
}

/* Asked on arrival too: a crowd that has yet to register would use up what is spare. */
static bool has_room(struct agent *agent)
{
	agent->is_full = agent->role == AGENT_DAEMON && !has_descriptors_to_spare(agent);
	return !agent->is_full;
}

/* A descendant may have become another user, as servers that start as root do. */
static int admit(void *context, const struct tally_abi_peer *peer)
{
	struct agent *agent = context;
	pid_t pid = (pid_t)peer->pid, ancestor = agent->ancestor ? agent->ancestor : getpid();

	if (!has_room(agent))
		return false;
	if (peer->uid == geteuid() || peer->uid == 0)
		return true;
	while (pid > 0 && pid != ancestor)
		pid = (pid_t)process_number(pid, "PPid");
	return pid > 0;
}

/* Only a process that an agent of this directory has served, or a fork of one, has that map. */
static int admit_again(void *context, const struct tally_abi_peer *peer)
{
	struct agent *agent = context;

	return has_room(agent) && peer->pid &&
	       process_shares_file((pid_t)peer->pid, agent->troubles.fd);
}

void agent_count_refusal(struct agent *agent, int error)
{
	agent->refused++;
	agent->last_refusal = error;
}

static void refused(void *context, const struct tally_abi_peer *peer, int error)
{
	struct agent *agent = context;

	(void)peer;
	agent_count_refusal(agent, agent->is_full ? -EMFILE : error);
}

static void turn_away(struct agent *agent, struct tally_abi_app *app, int reason)
{
	agent_count_refusal(agent, reason);
	tally_abi_app_free(app);
}

struct program *agent_welcome(struct agent *agent, struct tally_abi_app *app)
{
	if (!has_room(agent)) {
		turn_away(agent, app, -EMFILE);
		return NULL;
	}
	agent->programs_seen++;
	return *vector_push(&agent->programs, program_new(agent, app));
}

void agent_dismiss(struct agent *agent, struct program *program)
{
	vector_each(each, &agent->programs)
		if (*each == program)
			*each = agent->programs.items[--agent->programs.count];
	program_free(program);
}

static void registered(void *context, struct tally_abi_app *app)
{
	struct program *program;

	if (!(tally_abi_app_registration(app)->flags & TALLY_ABI_EXTENDED))
		turn_away(context, app, -EPROTONOSUPPORT);
	else if ((program = agent_welcome(context, app)))
		tally_abi_app_set_data(app, program);
}

static void noticed(void *context, struct tally_abi_app *app, struct tally_abi_notice *notice)
{
	(void)context;
	program_notice(tally_abi_app_data(app), notice);
}

/* One that resumes has had rules: from its parent, or from an earlier agent. */
static bool has_missed_rules(const struct program *program)
{
	return !(tally_abi_app_registration(program->app)->flags & TALLY_ABI_RESUMED) &&
	       (program->began_unobserved || !program->ledger);
}

/* A program that is cut off too soon says so itself, in the map of troubles. */
static void gone(void *context, struct tally_abi_app *app, int error)
{
	struct program *program = tally_abi_app_data(app);
	struct agent *agent = context;

	(void)error;
	if (agent->role == AGENT_DAEMON && has_missed_rules(program))
		troubles_add(&agent->troubles, ABI_TROUBLE_UNOBSERVED, program->path,
			     AGENT_BEGAN_TOO_SOON);
	agent_dismiss(agent, program);
}

/* An abstract name leaves nothing to clean up, and is there after a chroot. */
static int listen_abstract(const char *name, struct error *error)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strlen(name);
	int fd, err;

	memcpy(address.sun_path + 1, name + 1, length - 1);
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd >= 0 &&
	    bind(fd, (struct sockaddr *)&address,
		 (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) == 0 &&
	    listen(fd, SOMAXCONN) == 0)
		return fd;
	err = error_from_errno(error, "cannot listen for programs");
	if (fd >= 0)
		close(fd);
	return err;
}

static int listen_at_random(struct agent *agent, struct error *error)
{
	uint64_t random;

	if (getrandom(&random, sizeof(random), GRND_INSECURE) != sizeof(random))
		return error_from_errno(error, "cannot name a socket");
	agent->address = xasprintf("@tally-%016jx", (uintmax_t)random);
	return listen_abstract(agent->address, error);
}

static int listen_in_directory(struct agent *agent, struct error *error)
{
	int fd = tally_directory_enter();

	agent->address = xasprintf("%s/" ABI_AGENT_SOCKET, tally_own_directory());
	if (fd < 0)
		return error_set(error, fd, "cannot use %s: %s", tally_own_directory(),
				 tally_strerror(fd));
	close(fd);
	fd = tally_abi_listen(agent->address);
	if (fd == -EADDRINUSE)
		return error_set(error, fd, "another agent is listening on %s", agent->address);
	return fd < 0 ? error_set(error, fd, "cannot listen on %s: %s", agent->address,
				  strerror(-fd))
		      : fd;
}

static int start_server(struct agent *agent, int fd, struct tally_abi_server **server,
			struct error *error)
{
	const struct tally_abi_callbacks callbacks = {
		.size = sizeof(callbacks),
		.admit = server == &agent->back_door ? admit_again : admit,
		.refused = refused,
		.registered = registered,
		.notice = noticed,
		.gone = gone,
	};
	int err;

	if (fd < 0)
		return fd;
	err = tally_abi_server_new(fd, &callbacks, agent, server);
	if (!err)
		return 0;
	close(fd);
	return error_set(error, err, "cannot listen for programs: %s", strerror(-err));
}

int agent_open(struct agent *agent, enum agent_role role, struct error *error)
{
	struct tally_options settings = TALLY_OPTIONS_INIT;
	int err;

	*agent = (struct agent){ .role = role };
	err = agent_set_rules(agent, &(struct rule_set){ 0 }, &settings, error);
	err = err
		      ?: start_server(agent,
				      role == AGENT_DAEMON ? listen_in_directory(agent, error)
							   : listen_at_random(agent, error),
				      &agent->server, error);
	return err ?: troubles_open(&agent->troubles, role == AGENT_DAEMON, error);
}

int agent_open_back_door(struct agent *agent, struct error *error)
{
	struct stat file;
	char *name;
	int err;

	if (fstat(agent->troubles.fd, &file) != 0)
		return error_from_errno(error, "cannot name a socket");
	name = xasprintf(ABI_BACK_DOOR "%ju-%ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
	err = start_server(agent, listen_abstract(name, error), &agent->back_door, error);
	free(name);
	return err ?: tally_abi_server_fd(agent->back_door);
}

void agent_close(struct agent *agent)
{
	vector_each(program, &agent->programs)
		program_free(*program);
	vector_free(&agent->programs);
	if (agent->server && agent->role == AGENT_DAEMON)
		unlink(agent->address);
	tally_abi_server_free(agent->server);
	tally_abi_server_free(agent->back_door);
	catalog_free(&agent->catalog);
	shared_map_close(&agent->troubles);
	ledger_release(agent->ledger);
	free(agent->address);
	free(agent->mistake);
}

int agent_set_rules(struct agent *agent, struct rule_set *rules,
		    const struct tally_options *settings, struct error *error)
{
	struct dictionary keys = { 0 };
	struct ledger *ledger;
	int err = ledger_new(rules, settings, agent->role == AGENT_DAEMON, &ledger, error);

	if (err)
		return err;
	ledger_release(agent->ledger);
	agent->ledger = ledger;
	dictionary_add(&keys, &ledger->key, sizeof(ledger->key), NULL);
	vector_each(rule, &ledger->rules.rules)
		dictionary_add(&keys, &rule->token, sizeof(rule->token), NULL);
	catalog_keep_only(&agent->catalog, &keys);
	dictionary_free(&keys);
	vector_each(program, &agent->programs)
		program_update(*program);
	return 0;
}

int agent_fd(const struct agent *agent)
{
	return tally_abi_server_fd(agent->server);
}

void agent_work(struct agent *agent)
{
	tally_abi_server_dispatch(agent->server, 0);
	if (agent->back_door)
		tally_abi_server_dispatch(agent->back_door, 0);
}

size_t agent_lagging(const struct agent *agent)
{
	size_t count = 0;

	vector_each(program, &agent->programs)
		count += !program_obeys(*program);
	return count;
}

const struct rule_outcome *agent_outcome(struct agent *agent, size_t rule)
{
	return catalog_outcome(&agent->catalog, agent->ledger->rules.rules.items[rule].token);
}

int agent_judge(struct agent *agent, size_t rule, struct error *error)
{
	const struct rule_outcome *outcome = agent_outcome(agent, rule);
	struct rule copy = agent->ledger->rules.rules.items[rule];

	if (!outcome->has_matched)
		return catalog_explain(&agent->catalog, &copy, error);
	if (outcome_is_mistaken(outcome))
		return error_set(error, -EINVAL, "%s", outcome->verdict.mistake);
	copy.place = copy.end;
	if (copy.action == RULE_TIME_TO && !outcome->verdict.end_matched)
		return catalog_explain(&agent->catalog, &copy, error);
	return 0;
}

bool agent_may_release(struct agent *agent)
{
	if (agent->role != AGENT_OF_COMMAND || agent->has_released)
		return true;
	for (size_t rule = 0; rule < agent->ledger->rules.rules.count && !agent->mistake; rule++) {
		const struct plan_verdict *verdict = &agent_outcome(agent, rule)->verdict;

		if (verdict->is_settled && !verdict->makes_sense)
			agent->mistake = xstrdup(verdict->mistake);
	}
	agent->has_released = !agent->mistake;
	return agent->has_released;
}

static void add_remarks(struct snapshot *snapshot, const struct rule_outcome *outcome)
{
	vector_each(remark, &outcome->remarks.skipped.list)
		snapshot_skip(snapshot, remark->subject, remark->text);
	vector_each(remark, &outcome->remarks.notes.list)
		snapshot_note(snapshot, remark->subject, remark->text);
}

static void mark_unmatched(struct agent *agent, struct snapshot *snapshot)
{
	struct dictionary matched = { 0 };

	vector_each(rule, &agent->ledger->rules.rules)
		if (catalog_outcome(&agent->catalog, rule->token)->has_matched)
			dictionary_add(&matched, rule->map, strlen(rule->map), NULL);
	vector_each(map, &snapshot->maps)
		(*map)->is_unmatched =
			!dictionary_find(&matched, (*map)->name, strlen((*map)->name));
	dictionary_free(&matched);
}

int agent_remarks(struct agent *agent, struct snapshot *snapshot, struct error *error)
{
	for (size_t rule = 0; rule < agent->ledger->rules.rules.count; rule++)
		add_remarks(snapshot, agent_outcome(agent, rule));
	add_remarks(snapshot, &agent->catalog.general);
	mark_unmatched(agent, snapshot);
	return troubles_read(&agent->troubles, &agent->ledger->rules, snapshot, error);
}
