#include "agent/join/inject.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "abi/join.h"
#include "agent/join/barriers.h"
#include "agent/join/load.h"
#include "agent/join/moment.h"
#include "agent/process.h"
#include "util/clock.h"

#define PATIENCE_NS (3 * NS_PER_SECOND)
#define MIN_ROUNDS 100 /* a busy machine may allow very few in that time */
#define TRY_ANOTHER 1

struct injection {
	pid_t pid;
	const struct invitation *invitation;
	struct error *error;
	int result;

	struct image image;
	struct tracee tracee;
	const char *hazard; /* the latest */
};

static int explain_stop(struct injection *work, pid_t thread, int err)
{
	switch (err) {
	case -ESRCH:
		return TRY_ANOTHER;
	case -ETIMEDOUT:
		return error_set(
			work->error, err,
			"it is frozen, or waiting in the kernel where it cannot be stopped");
	case -EAGAIN:
		return error_set(work->error, err, "it is stopped; continue it first");
	case -EPERM:
	case -EACCES:
		return process_living_thread(thread) == thread
			       ? barriers_explain_denial(thread, work->error)
			       : TRY_ANOTHER;
	default:
		return error_set(work->error, err, "it cannot be traced: %s", strerror(-err));
	}
}

static int try_thread(struct injection *work, pid_t thread)
{
	int result = tracee_stop(&work->tracee, thread);

	if (result)
		return explain_stop(work, thread, result);
	work->hazard = image_update(&work->image, &work->tracee)
			       ? moment_hazard(&work->tracee, &work->image)
			       : "where its memory could not be read";
	/* Only now can it no longer exec, or give this thread a filter. */
	result = work->hazard ? TRY_ANOTHER : barriers_check(thread, work->error);
	if (!result)
		result = load_runtime(&work->tracee, &work->image, work->invitation->runtime_path,
				      work->invitation->address, work->error);
	tracee_release(&work->tracee);
	return result;
}

static bool is_listener(pid_t pid, pid_t thread)
{
	char name[PROCESS_TEXT_SIZE];

	process_text(thread, "comm", name);
	return thread != pid && strcmp(name, ABI_THREAD_NAME) == 0;
}

static int try_threads(struct injection *work, enum disturbance allowed)
{
	pids_t threads = { 0 };
	int result;

	process_threads(work->pid, &threads);
	result = threads.count ? TRY_ANOTHER : error_set(work->error, -ESRCH, "it has ended");
	vector_each(thread, &threads) {
		enum disturbance disturbance;

		if (result != TRY_ANOTHER || is_listener(work->pid, *thread))
			continue;
		disturbance = moment_disturbance(*thread);
		if (disturbance <= allowed)
			result = try_thread(work, *thread);
		else if (disturbance == DISTURBS_TRANSFER)
			work->hazard =
				"waiting to send or receive, in a call that a stop could cut short";
	}
	vector_free(&threads);
	return result;
}

static void *keep_trying(void *context)
{
	struct injection *work = context;
	uint64_t start = clock_now_ns();

	work->result = try_threads(work, DISTURBS_NOTHING);
	for (int round = 0; work->result == TRY_ANOTHER &&
			    (round < MIN_ROUNDS || clock_now_ns() - start < PATIENCE_NS);
	     round++) {
		if (work->invitation->wait(work->invitation->context, work->pid)) {
			work->result = 0;
			break;
		}
		work->result = try_threads(work, DISTURBS_TIMEOUT);
	}
	if (work->result == TRY_ANOTHER)
		work->result = error_set(
			work->error, -EDEADLK,
			"there was no safe moment to load the runtime; it was last seen %s",
			work->hazard);
	return NULL;
}

/* The end of the tracing thread lets go of what would not stop. Signals wait, Ctrl-Z among them. */
int inject_runtime(pid_t pid, const struct invitation *invitation, struct error *error)
{
	struct injection work = { pid, invitation, error, .hazard = "ending" };
	int err = barriers_check(process_living_thread(pid), error);
	sigset_t all, before;
	pthread_t tracer;

	if (err)
		return err;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = -pthread_create(&tracer, NULL, keep_trying, &work);
	if (!err)
		pthread_join(tracer, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	image_close(&work.image);
	return err ? error_set(error, err, "tally could not start a thread") : work.result;
}
