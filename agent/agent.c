#include "agent/agent.h"

#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent/visit.h"

/* Zero if it cannot be told. */
static pid_t parent_of(pid_t pid)
{
	char *path = xasprintf("/proc/%d/status", pid), line[256];
	FILE *file = fopen(path, "re");
	pid_t parent = 0;

	while (file && !parent && fgets(line, sizeof(line), file))
		if (strncmp(line, "PPid:", strlen("PPid:")) == 0)
			parent = (pid_t)strtol(line + strlen("PPid:"), NULL, 10);
	if (file)
		fclose(file);
	free(path);
	return parent;
}

/* A descendant may have become another user, as servers that start as root do. */
static int admit(void *context, const struct tally_abi_peer *peer)
{
	pid_t pid = (pid_t)peer->pid;

	(void)context;
	if (peer->uid == geteuid())
		return true;
	while (pid > 0 && pid != getpid())
		pid = parent_of(pid);
	return pid > 0;
}

static void end_visit(struct agent *agent, struct tally_abi_app *app)
{
	struct visit *visit = tally_abi_app_data(app);

	vector_each(visitor, &agent->visitors)
		if (*visitor == app)
			*visitor = agent->visitors.items[--agent->visitors.count];
	tally_abi_app_free(app);
	visit_free(visit);
	if (!agent->visitors.count)
		catalog_trim(&agent->catalog);
}

static void registered(void *context, struct tally_abi_app *app)
{
	struct agent *agent = context;

	if (!(tally_abi_app_registration(app)->flags & TALLY_ABI_EXTENDED)) {
		tally_abi_app_free(app);
		return;
	}
	vector_push(&agent->visitors, app);
	tally_abi_app_set_data(app, visit_begin(&agent->catalog, app));
}

static void noticed(void *context, struct tally_abi_app *app, struct tally_abi_notice *notice)
{
	(void)context;
	visit_notice(tally_abi_app_data(app), notice);
}

/* A program whose visit is cut short says so itself, in the map of troubles. */
static void gone(void *context, struct tally_abi_app *app, int error)
{
	(void)error;
	end_visit(context, app);
}

/* An abstract name leaves nothing to clean up, and is there after a chroot. */
static int listen_abstract(struct agent *agent, struct error *error)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	uint64_t random;
	size_t length;
	int fd, err;

	if (getrandom(&random, sizeof(random), GRND_INSECURE) != sizeof(random))
		return error_from_errno(error, "cannot name a socket");
	agent->address = xasprintf("@tally-%016jx", (uintmax_t)random);
	length = strlen(agent->address);
	memcpy(address.sun_path + 1, agent->address + 1, length - 1);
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

static int start_server(struct agent *agent, struct error *error)
{
	static const struct tally_abi_callbacks callbacks = {
		.size = sizeof(callbacks),
		.admit = admit,
		.registered = registered,
		.notice = noticed,
		.gone = gone,
	};
	int fd = listen_abstract(agent, error), err;

	if (fd < 0)
		return fd;
	err = tally_abi_server_new(fd, &callbacks, agent, &agent->server);
	if (!err)
		return 0;
	close(fd);
	return error_set(error, err, "cannot listen for programs: %s", strerror(-err));
}

int agent_open(struct agent *agent, const struct rule_set *rules,
	       const struct tally_options *settings, struct error *error)
{
	int err;

	*agent = (struct agent){ 0 };
	err = ledger_open(&agent->ledger, rules, settings, error);
	catalog_init(&agent->catalog, &agent->ledger);
	return err ? err : start_server(agent, error);
}

void agent_close(struct agent *agent)
{
	while (agent->visitors.count)
		end_visit(agent, agent->visitors.items[0]);
	vector_free(&agent->visitors);
	if (agent->server)
		tally_abi_server_free(agent->server);
	free(agent->address);
	catalog_free(&agent->catalog);
	ledger_close(&agent->ledger);
}

int agent_fd(const struct agent *agent)
{
	return tally_abi_server_fd(agent->server);
}

void agent_work(struct agent *agent)
{
	tally_abi_server_dispatch(agent->server, 0);
}
