/*
 * A checkpoint is MAGIC, a version, a lineage, the kept rules and the maps; then, in 8 bytes, the
 * XXH3 hash of all that.
 *
 * The lineage is a random number that passes from each checkpoint to the next. An empty file named
 * after it marks a $TALLY_DIR whose maps include those totals. It vanishes with the maps, which is
 * how a reboot is told from a restart, and from a map that was removed on purpose.
 */
#include "agent/daemon/checkpoint.h"

#include <endian.h>
#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "agent/daemon/internal.h"
#include "agent/daemon/totals.h"
#include "libcounter/maps.h"
#include "util/file.h"

#define MAGIC "TALLYCKP"
#define VERSION 1

struct checkpoints {
	struct daemon *daemon;
	char *path;
	int lock; /* on the directory */
	uint64_t lineage;
	char *mark;
	uint64_t written_hash;

	struct event *timer;
	pthread_t writer;
	bool has_writer;
};

static int pack_rules(const struct checkpoints *checkpoints, struct buffer *packed,
		      struct error *error)
{
	char *text = NULL;
	size_t size = 0;
	int err = file_read(checkpoints->daemon->kept_path, SIZE_MAX, &text, &size, error);

	pack_bytes(packed, text ?: "", size);
	free(text);
	return err == -ENOENT ? 0 : err;
}

/* A map that cannot be read for now fails the checkpoint, since the last one has its totals. */
static int pack_maps(struct checkpoints *checkpoints, struct buffer *packed, struct error *error)
{
	struct tally_names list;
	int err = tally_list_maps(NULL, &list);

	if (err)
		return error_set(error, err, "cannot list the maps: %s", tally_strerror(err));
	for (size_t i = 0; !err && i < list.count; i++) {
		err = totals_save(packed, list.names[i]);
		if (err == -EMFILE || err == -ENFILE || err == -ENOMEM) {
			error_set(error, err, "cannot read the map '%s': %s", list.names[i],
				  tally_strerror(err));
			break;
		}
		if (err && err != -ENOENT) {
			daemon_log("the checkpoint leaves out the map '%s': %s", list.names[i],
				   tally_strerror(err));
			daemon_count(checkpoints->daemon, DAEMON_CHECKPOINT_FAILURES);
		}
		err = 0;
	}
	tally_names_free(&list);
	return err;
}

static int write_checkpoint(struct checkpoints *checkpoints, struct buffer *packed,
			    struct error *error)
{
	uint64_t hash = htole64(XXH3_64bits(packed->bytes, packed->size));
	int err;

	if (access(checkpoints->mark, F_OK))
		return error_set(error, -ENOENT, "%s has been emptied; restart the agent",
				 checkpoints->daemon->directory);
	if (hash == checkpoints->written_hash && access(checkpoints->path, F_OK) == 0)
		return 0;
	buffer_add(packed, &hash, sizeof(hash));
	err = file_replace(checkpoints->path, packed->bytes, packed->size,
			   FILE_PRIVATE | FILE_DURABLE, error);
	checkpoints->written_hash = err ? 0 : hash;
	return err;
}

static int take(struct checkpoints *checkpoints)
{
	struct buffer packed = { 0 };
	time_t now = time(NULL);
	struct error error;
	int err;

	buffer_add(&packed, MAGIC, strlen(MAGIC));
	pack_number(&packed, VERSION);
	pack_number(&packed, checkpoints->lineage);
	err = pack_rules(checkpoints, &packed, &error);
	err = err ?: pack_maps(checkpoints, &packed, &error);
	err = err ?: write_checkpoint(checkpoints, &packed, &error);
	free(packed.bytes);
	if (err) {
		daemon_log("no checkpoint was taken: %s", error.text);
		daemon_count(checkpoints->daemon, DAEMON_CHECKPOINT_FAILURES);
	} else {
		daemon_set_measure(checkpoints->daemon, DAEMON_CHECKPOINT_TIME, (uint64_t)now);
	}
	return err;
}

static void *take_in_background(void *checkpoints)
{
	take(checkpoints);
	return NULL;
}

static void on_timer(int fd, short what, void *context)
{
	struct checkpoints *checkpoints = context;
	int err;

	(void)fd, (void)what;
	if (checkpoints->has_writer && pthread_tryjoin_np(checkpoints->writer, NULL))
		return;
	err = pthread_create(&checkpoints->writer, NULL, take_in_background, checkpoints);
	checkpoints->has_writer = !err;
	if (err) {
		daemon_log("no checkpoint was taken: cannot start a thread: %s", strerror(err));
		daemon_count(checkpoints->daemon, DAEMON_CHECKPOINT_FAILURES);
	}
}

/* Gives the file a second name, under which the next checkpoint does not replace it. */
static int keep_aside(const struct checkpoints *checkpoints, const char *why, struct error *error)
{
	for (unsigned number = 1;; number++) {
		char *name = xasprintf("%s.kept-%u", checkpoints->path, number);
		int err = link(checkpoints->path, name) ? errno : 0;

		if (!err)
			daemon_log("%s %s; it is kept as %s", checkpoints->path, why, name);
		free(name);
		if (err != EEXIST)
			return err ? error_set(error, -err, "%s %s, and cannot be kept aside: %s",
					       checkpoints->path, why, strerror(err))
				   : 0;
	}
}

/* Steps up to the lineage, and gives NULL; or says what is wrong. */
static const char *check(struct unpacker *unpacker)
{
	size_t size = (size_t)(unpacker->end - unpacker->at);
	const char *start = unpacker->at;
	uint64_t hash;

	if (size < strlen(MAGIC) + sizeof(hash) || memcmp(start, MAGIC, strlen(MAGIC)) != 0)
		return "is damaged";
	unpacker->at += strlen(MAGIC);
	unpacker->end -= sizeof(hash);
	/* Another version may have another hash. */
	if (unpack_number(unpacker) != VERSION)
		return "is from another version of tally";
	memcpy(&hash, unpacker->end, sizeof(hash));
	return le64toh(hash) == XXH3_64bits(start, size - sizeof(hash)) ? NULL : "is damaged";
}

static int restore(struct checkpoints *checkpoints, struct unpacker *unpacker, bool is_resumed,
		   struct error *error)
{
	const char *kept_path = checkpoints->daemon->kept_path;
	size_t size, maps = 0, failures = 0;
	const char *rules = unpack_text(unpacker, &size);
	int err = 0;

	if (size && access(kept_path, F_OK))
		err = file_replace(kept_path, rules, size, FILE_PRIVATE, error);
	for (; !err && unpacker->at < unpacker->end; maps++) {
		if (totals_restore(unpacker, is_resumed, error)) {
			daemon_log("%s", error->text);
			failures++;
		}
	}
	if (maps > failures)
		daemon_log("restored %zu map%s from %s", maps - failures,
			   maps - failures == 1 ? "" : "s", checkpoints->path);
	return failures ? keep_aside(checkpoints, "was not restored in full", error) : err;
}

/* The mark has another name until the work is done, in case we are killed in the middle. */
static int mark_directory(struct checkpoints *checkpoints, struct unpacker *unpacker,
			  struct error *error)
{
	char *unfinished;
	bool is_resumed;
	int err;

	checkpoints->mark = xasprintf("%s/agent.totals-%016" PRIx64, checkpoints->daemon->directory,
				      checkpoints->lineage);
	if (access(checkpoints->mark, F_OK) == 0)
		return 0;
	unfinished = xasprintf("%s.partly", checkpoints->mark);
	is_resumed = access(unfinished, F_OK) == 0;
	err = file_replace(unfinished, "", 0, FILE_PRIVATE, error);
	if (!err && unpacker)
		err = restore(checkpoints, unpacker, is_resumed, error);
	if (!err && rename(unfinished, checkpoints->mark))
		err = error_from_errno(error, "cannot make %s", checkpoints->mark);
	free(unfinished);
	return err;
}

static int begin_lineage(struct checkpoints *checkpoints, struct error *error)
{
	if (getrandom(&checkpoints->lineage, sizeof(checkpoints->lineage), GRND_INSECURE) < 0)
		return error_from_errno(error, "cannot get a random number");
	return mark_directory(checkpoints, NULL, error);
}

static int continue_lineage(struct checkpoints *checkpoints, struct error *error)
{
	struct unpacker unpacker;
	const char *fault;
	char *bytes;
	size_t size;
	int err = file_read(checkpoints->path, SIZE_MAX, &bytes, &size, error);

	if (err)
		return err == -ENOENT ? begin_lineage(checkpoints, error) : err;
	unpacker = (struct unpacker){ .at = bytes, .end = bytes + size };
	fault = check(&unpacker);
	if (fault) {
		daemon_count(checkpoints->daemon, DAEMON_CHECKPOINT_FAILURES);
		err = keep_aside(checkpoints, fault, error) ?: begin_lineage(checkpoints, error);
	} else {
		checkpoints->lineage = unpack_up_to(&unpacker, UINT64_MAX);
		err = mark_directory(checkpoints, &unpacker, error);
	}
	free(bytes);
	return err;
}

static int lock_directory(struct checkpoints *checkpoints, const char *path, struct error *error)
{
	if (mkdir(path, S_IRWXU) && errno != EEXIST)
		return error_from_errno(error, "cannot make %s", path);
	checkpoints->lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (checkpoints->lock < 0 || access(path, W_OK))
		return error_from_errno(error, "cannot keep checkpoints in %s", path);
	if (flock(checkpoints->lock, LOCK_EX | LOCK_NB))
		return errno == EWOULDBLOCK ? error_set(error, -EBUSY,
							"another agent keeps its state in %s", path)
					    : error_from_errno(error, "cannot lock %s", path);
	return 0;
}

int checkpoints_open(struct daemon *daemon, struct checkpoints **out, struct error *error)
{
	const struct daemon_options *options = daemon->options;
	struct timeval interval = clock_timeval(options->checkpoint_ns);
	struct checkpoints *checkpoints = *out = xcalloc(1, sizeof(*checkpoints));
	int err;

	checkpoints->daemon = daemon;
	checkpoints->path = xasprintf("%s/checkpoint", options->state_dir);
	checkpoints->lock = -1;
	err = lock_directory(checkpoints, options->state_dir, error)
		      ?: continue_lineage(checkpoints, error);
	if (!err)
		checkpoints->timer =
			daemon_watch(daemon, -1, EV_PERSIST, on_timer, checkpoints, &interval);
	return err;
}

int checkpoints_close(struct checkpoints *checkpoints)
{
	int err = 0;

	if (!checkpoints)
		return 0;
	if (checkpoints->has_writer)
		pthread_join(checkpoints->writer, NULL);
	if (checkpoints->timer) {
		event_free(checkpoints->timer);
		err = take(checkpoints);
	}
	if (checkpoints->lock >= 0)
		close(checkpoints->lock);
	free(checkpoints->mark);
	free(checkpoints->path);
	free(checkpoints);
	return err;
}
