/* Putting failures into words. */
#include "libcounter/log.h"

#include "libcounter/caller.h"
#include "libcounter/view.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "libcounter/description.h"

#define MESSAGE_SIZE 512

static void (*log_callback)(const char *message);

/* glibc's strerror() may allocate, to translate. Other C libraries have only that one. */
#if __GLIBC__ * 100 + __GLIBC_MINOR__ < 232
#define strerrordesc_np strerror
#endif

const char *tally_strerror(int error)
{
	const char *text;

	switch (error) {
	case -EINVAL:
		return "Invalid map name or options";
	case -ENAMETOOLONG:
		return "The path is too long, or the map's name has more than " TALLY_SPELL(TALLY_NAME_MAX) " bytes";
	case -EEXIST:
		return "The map exists with another kind, labels, width, arithmetic or bounds, or unreserved";
	case -EPERM:
		return "The directory or map is another user's or world-writable, or the user is not in TALLY_GROUP";
	case -ESRCH:
		return "TALLY_GROUP is neither a number nor a name in /etc/group";
	case -EBADMSG:
		return "The file is damaged, or is not a map";
	case -EPROTONOSUPPORT:
		return "The map is in another version of the format";
	case -EFBIG:
		return "The map would exceed the file size limit";
	case -ESTALE:
		return "The map has been removed or replaced";
	default:
		text = error < 0 && error > INT32_MIN ? strerrordesc_np(-error) : NULL;
		return text ? text : "Unknown error";
	}
}

void tally_set_log(void (*log)(const char *message))
{
	tally_release(&log_callback, log);
}

/* A reader that has gone must not cost the program a SIGPIPE. */
static void write_to_stderr(const char *message)
{
	const struct iovec line[] = { { "tally: ", 7 },
				      { (char *)message, strlen(message) },
				      { "\n", 1 } };
	const struct timespec now = { 0 };
	sigset_t pipe_signal, mask, pending;

	sigemptyset(&pipe_signal);
	sigaddset(&pipe_signal, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &pipe_signal, &mask);
	sigpending(&pending);
	if (writev(STDERR_FILENO, line, 3) < 0 && errno == EPIPE && !sigismember(&pending, SIGPIPE))
		sigtimedwait(&pipe_signal, NULL, &now);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

void tally_log_failure(const char *name, int error)
{
	void (*log)(const char *message) = tally_acquire(&log_callback);
	struct tally_caller caller = tally_caller_save();
	char message[MESSAGE_SIZE];
	char *end = stpcpy(message, "not counting \"");

	end = mempcpy(end, name, strnlen(name, TALLY_NAME_MAX));
	stpcpy(stpcpy(end, "\": "), tally_strerror(error));
	(log ? log : write_to_stderr)(message);
	tally_caller_restore(caller);
}
