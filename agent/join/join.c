#include "agent/join/join.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/join.h"
#include "agent/join/barriers.h"
#include "agent/join/inject.h"
#include "agent/launch.h"
#include "agent/process.h"
#include "agent/troubles.h"
#include "util/clock.h"

#define SILENCE_NS (3 * NS_PER_SECOND)
#define LEAVING_NS (500 * NS_PER_MS)
#define GLANCE_NS (10 * NS_PER_MS)
#define RETRY_NS (NS_PER_MS / 2)
#define MAX_ROUNDS 8
#define MAX_INVITATIONS 3
#define MISSED UINT64_MAX

struct gathering {
	struct join *join;
	struct agent *agent;
	struct invitation invitation;
	struct dictionary invitations; /* how many each process has had, or MISSED */
	pids_t awaited;
	bool has_counted; /* some process has come to obey the rules */
};

static int refuse(pid_t pid, int err, const struct error *why, struct error *error)
{
	char name[PROCESS_TEXT_SIZE];

	process_text(pid, "comm", name);
	return error_set(error, err, "cannot join process %d%s%s%s: %s", pid, *name ? " (" : "",
			 name, *name ? ")" : "", why->text);
}

int join_open(struct join *join, pid_t id, char **program, struct error *error)
{
	struct error why;
	pid_t thread;
	int err;

	*join = (struct join){ .pid = (pid_t)process_number(id, "Tgid") ?: id };
	join->end = (int)syscall(SYS_pidfd_open, join->pid, 0);
	if (join->end < 0 && errno == ESRCH)
		return error_set(error, -ESRCH, "there is no process %d", id);
	if (join->end < 0)
		return error_from_errno(error, "cannot watch process %d", id);
	if (join->pid == getpid())
		return error_set(error, -EINVAL, "tally cannot join itself");
	thread = process_living_thread(join->pid);
	err = barriers_check(thread, &why);
	if (err)
		return refuse(join->pid, err, &why, error);
	*program = xasprintf("/proc/%d/exe", thread);
	return 0;
}

static void await_leaving(pid_t pid, uint64_t deadline_ns)
{
	while (process_has_thread_named(pid, ABI_THREAD_NAME) && clock_now_ns() < deadline_ns)
		clock_poll(NULL, 0, clock_now_ns() + NS_PER_MS);
}

static const struct program *find_program(const struct agent *agent, pid_t pid)
{
	vector_each(program, &agent->programs)
		if ((pid_t)(*program)->pid == pid)
			return *program;
	return NULL;
}

/* Only the process that was asked for must be joined. */
static int miss(const struct gathering *gathering, pid_t pid, int err, const struct error *why,
		struct error *error)
{
	char *program;

	if (!process_living_thread(pid))
		return 0;
	if (pid == gathering->join->pid)
		return refuse(pid, err, why, error);
	program = process_program(pid);
	troubles_add(&gathering->agent->troubles, ABI_TROUBLE_UNOBSERVED, program, why->text);
	free(program);
	return 0;
}

/* Gives whether there was anything to do. */
static bool serve(struct agent *agent, uint64_t timeout_ns)
{
	struct pollfd fd = { agent_fd(agent), POLLIN, 0 };

	if (clock_poll(&fd, 1, clock_now_ns() + timeout_ns) <= 0)
		return false;
	agent_work(agent);
	return true;
}

/* A child of one that we have joined connects by itself, and may be waiting for us. */
static bool serve_between_tries(void *agent, pid_t pid)
{
	serve(agent, RETRY_NS);
	return find_program(agent, pid);
}

/* By program too, so that a process starts afresh after an exec. */
static uint64_t *invitations_of(struct gathering *gathering, pid_t pid)
{
	char *program = process_program(pid), *key = xasprintf("%d %s", pid, program);
	struct dictionary_entry *entry =
		dictionary_add(&gathering->invitations, key, strlen(key), NULL);

	free(program);
	free(key);
	return &entry->number;
}

/* One that has the runtime's thread is given time to connect. One that has lost it made an exec. */
static int invite(struct gathering *gathering, pid_t pid, uint64_t invitations, struct error *why)
{
	bool has_thread = process_has_thread_named(pid, ABI_THREAD_NAME);
	bool is_descendant = pid != gathering->join->pid;
	int err;

	if (invitations == MAX_INVITATIONS || (invitations && has_thread))
		return error_set(
			why, -ENOTCONN,
			"it did not connect: it is stopped, is under another tally, or takes tally for another user");
	if (has_thread && is_descendant)
		return 0;
	err = inject_runtime(pid, &gathering->invitation, why);
	return err == -EBUSY && is_descendant ? 0 : err;
}

static int take_in(struct gathering *gathering, pid_t pid, struct error *error)
{
	const struct program *program = find_program(gathering->agent, pid);
	uint64_t *invitations = invitations_of(gathering, pid);
	struct error why;
	int err;

	if (*invitations == MISSED || (program && program_obeys(program)))
		return 0;
	err = program ? 0 : invite(gathering, pid, (*invitations)++, &why);
	if (err) {
		*invitations = MISSED;
		return miss(gathering, pid, err, &why, error);
	}
	vector_push(&gathering->awaited, pid);
	return 0;
}

static bool is_expected(const struct agent *agent, pid_t pid)
{
	const struct program *program = find_program(agent, pid);

	return program ? !program_obeys(program) : process_has_thread_named(pid, ABI_THREAD_NAME);
}

/* Time that we spend on planning does not count against them. */
static void await_all(struct gathering *gathering)
{
	uint64_t silence = 0;

	vector_each(pid, &gathering->awaited) {
		while (silence < SILENCE_NS && is_expected(gathering->agent, *pid))
			silence += serve(gathering->agent, GLANCE_NS) ? 0 : GLANCE_NS;
		vector_each(program, &gathering->agent->programs)
			gathering->has_counted |= program_obeys(*program);
	}
	serve(gathering->agent, 0);
}

/* Another round finds those that were born, or made an exec, before their parent was joined. */
static int gather(struct gathering *gathering, struct error *error)
{
	int err = 0, rounds = 0;

	do {
		pids_t family = { 0 };

		vector_free(&gathering->awaited);
		process_family(gathering->join->pid, &family);
		vector_each(pid, &family)
			err = err ?: take_in(gathering, *pid, error);
		vector_free(&family);
		await_all(gathering);
	} while (!err && gathering->awaited.count && ++rounds < MAX_ROUNDS);
	if (!err && !gathering->has_counted && !process_living_thread(gathering->join->pid))
		return error_set(error, -ESRCH, "cannot join process %d: it has ended",
				 gathering->join->pid);
	return err;
}

int join_start(struct join *join, struct agent *agent, struct error *error)
{
	struct gathering gathering = {
		join, agent, .invitation = { NULL, agent->address, serve_between_tries, agent }
	};
	char *runtime_path;
	int err = launch_find_runtime(&runtime_path, error);

	gathering.invitation.runtime_path = runtime_path;
	agent->ancestor = join->pid;
	/* An earlier tally may just have been killed. */
	await_leaving(join->pid, clock_now_ns() + LEAVING_NS);
	if (!err)
		err = gather(&gathering, error);
	dictionary_free(&gathering.invitations);
	vector_free(&gathering.awaited);
	free(runtime_path);
	return err;
}

void join_end(struct agent *agent)
{
	uint64_t deadline = clock_now_ns() + LEAVING_NS;
	pids_t members = { 0 };

	vector_each(program, &agent->programs)
		vector_push(&members, (pid_t)(*program)->pid);
	agent_close(agent);
	vector_each(pid, &members)
		await_leaving(*pid, deadline);
	vector_free(&members);
}

void join_close(struct join *join)
{
	if (join->pid && join->end >= 0)
		close(join->end);
}
