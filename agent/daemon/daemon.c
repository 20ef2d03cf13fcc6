#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/daemon/checkpoint.h"
#include "agent/daemon/internal.h"
#include "agent/lttng/lttng.h"
#include "libcounter/maps.h"
#include "util/file.h"
#include "util/text.h"

void daemon_log(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	text_print_message(format, arguments);
	va_end(arguments);
}

struct event *daemon_watch(struct daemon *daemon, int fd, short what, event_callback_fn callback,
			   void *context, const struct timeval *timeout)
{
	struct event *event = alloc_checked(event_new(daemon->base, fd, what, callback, context));

	return alloc_checked(event_add(event, timeout) ? NULL : event);
}

static void measure_rules(struct daemon *daemon)
{
	uint64_t pending = 0, taken = 0, skipped = 0;

	for (size_t rule = 0; rule < daemon->rules.rules.count; rule++) {
		const struct rule_outcome *outcome = agent_outcome(daemon->agent, rule);

		pending += rule_state(daemon, rule) == RULE_PENDING;
		taken += outcome->sites_taken;
		skipped += outcome->remarks.skipped.list.count;
	}
	daemon_set_measure(daemon, DAEMON_RULES, daemon->rules.rules.count);
	daemon_set_measure(daemon, DAEMON_RULES_PENDING, pending);
	daemon_set_measure(daemon, DAEMON_SITES_TAKEN, taken);
	daemon_set_measure(daemon, DAEMON_SITES_SKIPPED, skipped);
}

/* Each time that their number has doubled, since refused programs keep trying. */
static void report_refusals(struct daemon *daemon)
{
	uint64_t before = daemon_measure(daemon, DAEMON_CONNECTIONS_REFUSED);
	uint64_t now = daemon->agent->refused;

	if ((before ^ now) > before)
		daemon_log("refused a connection (%" PRIu64 " so far): %s", now,
			   strerror(-daemon->agent->last_refusal));
	daemon_set_measure(daemon, DAEMON_CONNECTIONS_REFUSED, now);
}

void daemon_take_measures(struct daemon *daemon)
{
	const struct agent *agent = daemon->agent;
	uint64_t unobserved = 0;

	vector_each(program, &agent->programs)
		unobserved += (*program)->began_unobserved;
	daemon_set_measure(daemon, DAEMON_PROGRAMS, agent->programs.count);
	daemon_set_measure(daemon, DAEMON_PROGRAMS_LAGGING, agent_lagging(agent));
	daemon_set_measure(daemon, DAEMON_PROGRAMS_UNOBSERVED, unobserved);
	daemon_set_measure(daemon, DAEMON_PROGRAMS_SEEN, agent->programs_seen);
	measure_rules(daemon);
	report_refusals(daemon);
}

void daemon_copy_rules(struct daemon *daemon, struct rule_list *copy)
{
	*copy = (struct rule_list){ 0 };
	pthread_mutex_lock(&daemon->rules_lock);
	rule_list_add_all(copy, &daemon->rules, NULL);
	pthread_mutex_unlock(&daemon->rules_lock);
}

static void on_programs(int fd, short what, void *context)
{
	struct daemon *daemon = context;
	uint64_t start = clock_now_ns();

	(void)fd, (void)what;
	agent_work(daemon->agent);
	daemon->busy_ns += clock_now_ns() - start;
	daemon_take_measures(daemon);
	changes_review(daemon, false);
}

static void on_signal(int fd, short what, void *context)
{
	struct daemon *daemon = context;
	struct signalfd_siginfo info;

	(void)what;
	if (read(fd, &info, sizeof(info)) != sizeof(info))
		return;
	if (info.ssi_signo == SIGHUP)
		rules_reload(daemon);
	else
		event_base_loopbreak(daemon->base);
}

static int start_loop(struct daemon *daemon, struct error *error)
{
	sigset_t signals;
	int fd;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	daemon->base = event_base_new();
	fd = daemon->base ? signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC) : -1;
	if (fd < 0)
		return error_from_errno(error, "cannot start the event loop");
	daemon->signal_event =
		daemon_watch(daemon, fd, EV_READ | EV_PERSIST, on_signal, daemon, NULL);
	return 0;
}

static void open_back_door(struct daemon *daemon)
{
	struct error error;
	int fd = agent_open_back_door(daemon->agent, &error);

	if (fd < 0)
		daemon_log("programs that have changed user may not find this agent: %s",
			   error.text);
	else
		daemon->back_door_event =
			daemon_watch(daemon, fd, EV_READ | EV_PERSIST, on_programs, daemon, NULL);
}

int daemon_open(struct daemon *daemon, const struct daemon_options *options, struct error *error)
{
	int err;

	*daemon = (struct daemon){
		.options = options,
		.agent = xcalloc(1, sizeof(*daemon->agent)),
		.rules_lock = PTHREAD_MUTEX_INITIALIZER,
		.directory = xstrdup(tally_own_directory()),
		.kept_path = xasprintf("%s/agent.rules", tally_own_directory()),
	};
	file_raise_limit();
	err = start_loop(daemon, error) ?: request_check_directory(error);
	err = err ?: agent_open(daemon->agent, AGENT_DAEMON, error);
	if (err)
		return err;
	daemon->programs_event = daemon_watch(daemon, agent_fd(daemon->agent), EV_READ | EV_PERSIST,
					      on_programs, daemon, NULL);
	/* Only root's programs can become users to whom the directory is closed. */
	if (geteuid() == 0)
		open_back_door(daemon);
	daemon->started_ns = clock_now_ns();
	if (options->state_dir)
		err = checkpoints_open(daemon, &daemon->checkpoints, error);
	err = err ?: rules_start(daemon, error);
	return err || !options->serves_lttng ? err : lttng_start(daemon, error);
}

void daemon_run(struct daemon *daemon)
{
	event_base_dispatch(daemon->base);
	changes_review(daemon, true);
}

int daemon_close(struct daemon *daemon)
{
	int err;

	lttng_stop(daemon);
	err = checkpoints_close(daemon->checkpoints);
	if (daemon->programs_event)
		event_free(daemon->programs_event);
	if (daemon->back_door_event)
		event_free(daemon->back_door_event);
	if (daemon->signal_event) {
		int fd = event_get_fd(daemon->signal_event);

		event_free(daemon->signal_event);
		close(fd);
	}
	agent_close(daemon->agent);
	if (daemon->base)
		event_base_free(daemon->base);
	rule_list_free(&daemon->rules);
	vector_free(&daemon->changes);
	free(daemon->agent);
	free(daemon->directory);
	free(daemon->kept_path);
	return err;
}
