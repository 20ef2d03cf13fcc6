/*
 * Only the control loop may change the rules. The bus's thread hands it a change by sending a byte
 * over a socket, and waits for one to come back; that also orders their use of the reply.
 */
#include "agent/systemd/bus.h"

#include <event2/event.h>
#include <sys/socket.h>
#include <systemd/sd-event.h>
#include <unistd.h>

#include "agent/systemd/bus_maps.h"

#define BUS_NAME "org.tally.Agent"
#define BUS_PATH "/org/tally/Agent"
#define BUS_INTERFACE "org.tally.Agent1"
#define BUS_ITSELF "org.freedesktop.DBus.Local"

/* A call that is being answered. */
struct call {
	struct bus *bus;
	const char *argument;
	sd_bus_message *reply;
	struct error error;

	/* For a change. */
	bool enables;
	int err;
};

struct bus {
	struct daemon *daemon;
	struct open_maps *open;
	sd_bus *connection;
	sd_event *loop;
	int ours, theirs; /* the socket's ends: the thread's, and the control loop's */
	struct event *on_change;
	struct call *change;
	pthread_t thread;
	bool is_running;
};

static void append_rules(sd_bus_message *reply, const struct rule_list *list)
{
	bus_begin(reply, 'a', "(ss)");
	vector_each(rule, &list->rules) {
		bus_begin(reply, 'r', "ss");
		bus_append_text(reply, rule->name);
		bus_append_text(reply, rule->text);
		bus_end(reply);
	}
	bus_end(reply);
}

static void end_change(void *context, const struct daemon_result *result)
{
	struct call *call = context;

	if (result->err) {
		call->err = error_set(&call->error, result->err, "%s", result->message);
	} else {
		append_rules(call->reply, result->rules);
		bus_append_text(call->reply, result->message);
	}
	send(call->bus->theirs, "", 1, MSG_NOSIGNAL);
}

static void begin_change(evutil_socket_t fd, short what, void *context)
{
	struct bus *bus = context;
	char byte;

	(void)what;
	if (recv(fd, &byte, 1, MSG_DONTWAIT) != 1)
		return;
	if (bus->change->enables)
		daemon_enable(bus->daemon, bus->change->argument, end_change, bus->change);
	else
		daemon_disable(bus->daemon, bus->change->argument, end_change, bus->change);
}

static int change_rules(struct call *call)
{
	char byte = 0;

	call->bus->change = call;
	if (TEMP_FAILURE_RETRY(send(call->bus->ours, &byte, 1, MSG_NOSIGNAL)) != 1 ||
	    TEMP_FAILURE_RETRY(recv(call->bus->ours, &byte, 1, 0)) != 1)
		return error_set(&call->error, -ESHUTDOWN, "the agent is stopping");
	return call->err;
}

static int list_rules(struct call *call)
{
	struct rule_list list;

	daemon_copy_rules(call->bus->daemon, &list);
	append_rules(call->reply, &list);
	rule_list_free(&list);
	return 0;
}

static int answer(struct call *call, sd_bus_message *message)
{
	const char *method = sd_bus_message_get_member(message);

	if (strcmp(method, "ListMaps") == 0)
		return bus_append_list(call->reply, call->bus->open, &call->error);
	if (strcmp(method, "ListRules") == 0)
		return list_rules(call);
	if (sd_bus_message_read(message, "s", &call->argument) <= 0)
		return error_set(&call->error, -EINVAL, "the argument is not valid text");
	if (strcmp(method, "ReadMap") == 0)
		return bus_append_map(call->reply, call->bus->open, call->argument, &call->error);
	call->enables = strcmp(method, "EnableRule") == 0;
	return change_rules(call);
}

/* The bus has these from the kernel. sd-bus would by itself trust anyone on a user's bus. */
static int check_caller(sd_bus_message *message, struct error *error)
{
	sd_bus_creds *credentials = NULL;
	uid_t user;
	bool allowed = sd_bus_query_sender_creds(message, SD_BUS_CREDS_EUID, &credentials) >= 0 &&
		       sd_bus_creds_get_euid(credentials, &user) >= 0 &&
		       (user == geteuid() || user == 0);

	sd_bus_creds_unref(credentials);
	return allowed ? 0
		       : error_set(error, -EACCES, "only user %u and root may call this agent",
				   geteuid());
}

static int on_call(sd_bus_message *message, void *bus, sd_bus_error *failure)
{
	struct call call = { .bus = bus };
	int err;

	bus_checked(message, sd_bus_message_new_method_return(message, &call.reply));
	err = check_caller(message, &call.error) ?: answer(&call, message);
	if (err) {
		char *text = bus_text(call.error.text);

		sd_bus_error_set_errnof(failure, err, "%s", text);
		free(text);
	} else {
		err = sd_bus_send(NULL, call.reply, NULL);
	}
	sd_bus_message_unref(call.reply);
	return err;
}

#define METHOD(name, in, in_names, out, out_names)                            \
	SD_BUS_METHOD_WITH_NAMES(name, in, in_names, out, out_names, on_call, \
				 SD_BUS_VTABLE_UNPRIVILEGED)

/* clang-format off */
static const sd_bus_vtable methods[] = {
	SD_BUS_VTABLE_START(0),
	METHOD("ListMaps", "", "", BUS_LIST_TYPE, "maps\0"),
	METHOD("ReadMap", "s", "name\0", BUS_MAP_TYPE, "kind\0labels\0dropped\0series\0"),
	METHOD("ListRules", "", "", "a(ss)", "rules\0"),
	METHOD("EnableRule", "s", "rule\0", "a(ss)s", "rules\0warnings\0"),
	METHOD("DisableRule", "s", "name\0", "a(ss)s", "rules\0warnings\0"),
	SD_BUS_VTABLE_END,
};
/* clang-format on */

/* Like sd-bus, these report success with any number that is not negative. */
static int connect_to(const char *address, sd_bus **connection)
{
	int result;

	if (strcmp(address, "system") == 0)
		return sd_bus_open_system(connection);
	if (strcmp(address, "session") == 0)
		return sd_bus_open_user(connection);
	result = strchr(address, ':') ? sd_bus_new(connection) : -EINVAL;
	if (result >= 0)
		result = sd_bus_set_address(*connection, address);
	if (result >= 0)
		result = sd_bus_set_bus_client(*connection, true);
	return result < 0 ? result : sd_bus_start(*connection);
}

static int on_disconnect(sd_bus_message *message, void *context, sd_bus_error *failure)
{
	(void)message, (void)context, (void)failure;
	daemon_log("the bus has gone; going on without D-Bus");
	return 0;
}

static int offer_methods(struct bus *bus)
{
	int result = sd_bus_add_object_vtable(bus->connection, NULL, BUS_PATH, BUS_INTERFACE,
					      methods, bus);

	if (result >= 0)
		result = sd_bus_match_signal(bus->connection, NULL, BUS_ITSELF, NULL, BUS_ITSELF,
					     "Disconnected", on_disconnect, NULL);
	return result < 0 ? result : sd_bus_request_name(bus->connection, BUS_NAME, 0);
}

static int join(struct bus *bus, const char *address, struct error *error)
{
	int result = connect_to(address, &bus->connection);

	if (result == -EINVAL)
		return error_set(
			error, result,
			"--dbus: '%s' is not system, session or an address such as unix:path=FILE",
			address);
	if (result < 0)
		return error_set(error, result, "cannot connect to the bus '%s': %s", address,
				 strerror(-result));
	result = offer_methods(bus);
	if (result < 0)
		return error_set(error, result,
				 "cannot take the name " BUS_NAME " on the bus '%s': %s", address,
				 result == -EEXIST ? "another agent has it" : strerror(-result));
	return 0;
}

static void *run(void *context)
{
	struct bus *bus = context;

	pthread_setname_np(pthread_self(), "tally-bus");
	sd_event_loop(bus->loop);
	return NULL;
}

static int start_thread(struct bus *bus)
{
	int ends[2], result;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		return -errno;
	bus->ours = ends[0];
	bus->theirs = ends[1];
	bus->on_change = alloc_checked(
		event_new(bus->daemon->base, bus->theirs, EV_READ | EV_PERSIST, begin_change, bus));
	event_add(bus->on_change, NULL);
	result = sd_event_new(&bus->loop);
	/* A source without a handler ends the loop: here, once bus_stop() shuts the socket. */
	if (result >= 0)
		result = sd_event_add_io(bus->loop, NULL, bus->ours, EPOLLRDHUP, NULL, NULL);
	if (result >= 0)
		result = sd_bus_attach_event(bus->connection, bus->loop, SD_EVENT_PRIORITY_IDLE);
	if (result >= 0)
		result = -pthread_create(&bus->thread, NULL, run, bus);
	bus->is_running = !result;
	return result;
}

int bus_start(struct daemon *daemon, struct open_maps *open, struct bus **out, struct error *error)
{
	struct bus *bus = *out = daemon->options->bus ? xcalloc(1, sizeof(*bus)) : NULL;
	int err;

	if (!bus)
		return 0;
	bus->daemon = daemon;
	bus->open = open;
	err = join(bus, daemon->options->bus, error);
	if (err)
		return err;
	err = start_thread(bus);
	return err ? error_set(error, err, "cannot start the thread for D-Bus: %s", strerror(-err))
		   : 0;
}

void bus_stop(struct bus *bus)
{
	if (!bus)
		return;
	if (bus->is_running) {
		shutdown(bus->theirs, SHUT_RDWR);
		pthread_join(bus->thread, NULL);
	}
	sd_bus_close_unref(bus->connection);
	sd_event_unref(bus->loop);
	if (bus->on_change) {
		event_free(bus->on_change);
		close(bus->ours);
		close(bus->theirs);
	}
	free(bus);
}
