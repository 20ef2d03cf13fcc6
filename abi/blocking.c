/* The blocking layer, for daemons that talk to one program at a time. */
#include <errno.h>

#include "abi/daemon.h"

typedef bool condition(void *subject);

static int dispatch_until(struct tally_abi_server *server, int timeout_ms, condition *holds,
			  void *subject)
{
	int64_t deadline = abi_now_ms() + timeout_ms;

	while (!holds(subject)) {
		int ready = tally_abi_server_dispatch(server, timeout_ms);

		if (ready < 0 && ready != -EINTR)
			return ready;
		if (timeout_ms == 0)
			return holds(subject) ? 0 : -ETIMEDOUT;
		if (timeout_ms > 0) {
			int64_t left = deadline - abi_now_ms();

			timeout_ms = left > 0 ? (int)left : 0;
		}
	}
	return 0;
}

static struct tally_abi_app *first_unclaimed(const struct tally_abi_server *server)
{
	struct tally_abi_app *app = TAILQ_FIRST(&server->apps);

	while (app && app->handed_over)
		app = TAILQ_NEXT(app, link);
	return app;
}

static bool has_unclaimed(void *server)
{
	return first_unclaimed(server);
}

int tally_abi_accept(struct tally_abi_server *server, int timeout_ms, struct tally_abi_app **app)
{
	int err = dispatch_until(server, timeout_ms, has_unclaimed, server);

	if (err)
		return err;
	*app = first_unclaimed(server);
	(*app)->handed_over = true;
	return 0;
}

struct call {
	bool complete;
	int result;
	struct tally_abi_reply *reply;
};

static void complete_call(void *context, struct tally_abi_app *app, int result,
			  const struct tally_abi_reply *reply)
{
	struct call *call = context;

	(void)app;
	call->complete = true;
	call->result = result;
	if (call->reply && reply)
		*call->reply = *reply;
}

static bool is_complete(void *call)
{
	return ((struct call *)call)->complete;
}

int tally_abi_call(struct tally_abi_app *app, const struct tally_abi_command *command,
		   struct tally_abi_reply *reply, int timeout_ms)
{
	struct tally_abi_server *server = app->server;
	struct call call = { .reply = reply };
	int err = tally_abi_app_send(app, command, complete_call, &call);

	if (err)
		return err;
	abi_server_hold(server);
	err = dispatch_until(server, timeout_ms, is_complete, &call);
	if (err)
		abi_app_end(app, err);
	abi_server_unhold(server);
	return err ?: call.result;
}

static bool has_gone(void *app)
{
	return ((struct tally_abi_app *)app)->state != ABI_APP_LIVE;
}

int tally_abi_wait(struct tally_abi_app *app, int timeout_ms)
{
	struct tally_abi_server *server = app->server;
	int err;

	abi_server_hold(server);
	err = dispatch_until(server, timeout_ms, has_gone, app);
	abi_server_unhold(server);
	return err;
}
