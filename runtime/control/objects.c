#include "runtime/control/objects.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "abi/event.h"
#include "abi/filter.h"
#include "libcounter/guest.h"
#include "runtime/grace.h"
#include "runtime/heap.h"
#include "runtime/hit/peek.h"
#include "runtime/markers/markers.h"
#include "runtime/markers/targets.h"
#include "runtime/patch/sites.h"
#include "runtime/troubles.h"

#define FIRST_HANDLES 64
#define MAX_HANDLES (1u << 20)
#define ATTACHMENT_BUCKETS 251

/* Maps stay attached, since stubs have their cells written in. So a file keeps its identity. */
struct attachment {
	struct attachment *next;
	dev_t device;
	ino_t inode;
	struct tally_map *map;
	struct counter *counter; /* the latest that it was the map of, or NULL */
};

struct session *sessions;

static struct attachment *attachments[ATTACHMENT_BUCKETS];
static struct object **handles;
static uint32_t handle_room;
static uint32_t lowest_free = TALLY_ABI_ROOT + 1; /* no handle below this is free */

static bool grow_handles(void)
{
	uint32_t room = handle_room ? 2 * handle_room : FIRST_HANDLES;
	struct object **larger = room <= MAX_HANDLES ? heap_alloc(room * sizeof(*larger)) : NULL;

	if (!larger)
		return false;
	if (handles)
		memcpy(larger, handles, handle_room * sizeof(*larger));
	heap_free(handles);
	handles = larger;
	handle_room = room;
	return true;
}

void *object_new(enum object_type type, size_t size, struct controller *owner)
{
	struct object *object;

	while (lowest_free < handle_room && handles[lowest_free])
		lowest_free++;
	if (lowest_free >= handle_room && !grow_handles())
		return NULL;
	object = heap_alloc(size);
	if (!object)
		return NULL;
	*object = (struct object){ type, lowest_free, .references = 1, .owner = owner };
	return handles[lowest_free] = object;
}

static void *child_new(enum object_type type, size_t size, struct object *parent)
{
	struct object *object = object_new(type, size, parent->owner);

	if (object) {
		object->parent = parent;
		parent->references++;
	}
	return object;
}

struct object *object_find(const struct controller *owner, uint32_t handle)
{
	struct object *object = handle < handle_room ? handles[handle] : NULL;

	return object && !object->is_released && object->owner == owner ? object : NULL;
}

struct enabler *session_next_enabler(const struct session *session, const struct enabler *after)
{
	size_t bucket = after ? after->event.user_token % SESSION_BUCKETS + 1 : 0;
	struct enabler *enabler = after ? after->next : NULL;

	while (!enabler && bucket < SESSION_BUCKETS)
		enabler = session->enablers[bucket++];
	return enabler;
}

struct enabler *session_site_enabler(const struct session *session, uint64_t token)
{
	struct enabler *enabler = session->enablers[token % SESSION_BUCKETS];

	while (enabler && !(enabler->event.user_token == token && enabler_counter(enabler)->maps))
		enabler = enabler->next;
	return enabler;
}

static int refresh_enabler(struct enabler *enabler)
{
	bool is_active = enabler->object.is_enabled &&
			 enabler_counter(enabler)->object.is_enabled &&
			 enabler_session(enabler)->object.is_enabled;

	if (is_active == enabler->is_active)
		return 0;
	enabler->is_active = is_active;
	return targets_refresh(enabler);
}

static int refresh_session(const struct session *session)
{
	int err = 0;

	for_each_enabler(enabler, session) {
		int result = refresh_enabler(enabler);

		err = err ? err : result;
	}
	return err;
}

int object_enable(struct object *object, bool is_enabled)
{
	int err;

	if (object->type == OBJECT_ENABLER && is_enabled &&
	    ((struct enabler *)object)->was_refused_filter)
		return -EINVAL;
	if (object->type != OBJECT_ENABLER && object->is_enabled == is_enabled)
		return -EBUSY;
	/* After a fork, or a restart of the agent, each rule is enabled again. */
	if (is_enabled && object->is_enabled && enabler_counter((struct enabler *)object)->maps)
		return 0;
	object->is_enabled = is_enabled;
	if (object->type == OBJECT_ENABLER)
		err = refresh_enabler((struct enabler *)object);
	else
		err = refresh_session((struct session *)(object->parent ? object->parent : object));
	sites_refresh();
	return err ? err : markers_patch();
}

static void free_enabler(struct enabler *enabler)
{
	targets_free(enabler);
	while (enabler->exclusions) {
		struct exclusion *exclusion = enabler->exclusions;

		enabler->exclusions = exclusion->next;
		heap_free(exclusion);
	}
	while (enabler->filters) {
		struct filter *filter = enabler->filters;

		enabler->filters = filter->next;
		heap_free(filter);
	}
	heap_free(enabler);
}

static void free_session(struct session *session)
{
	for (struct enabler *enabler = session_next_enabler(session, NULL), *next; enabler;
	     enabler = next) {
		next = session_next_enabler(session, enabler);
		free_enabler(enabler);
	}
	while (session->counters) {
		struct counter *counter = session->counters;

		session->counters = counter->next;
		if (!counter->maps)
			plain_detach(&counter->plain);
		else if (counter->attachment->counter == counter)
			counter->attachment->counter = NULL;
		heap_free(counter);
	}
	heap_free(session);
}

static void end_session(struct session *session)
{
	struct session **link = &sessions;

	while (*link != session)
		link = &(*link)->next;
	*link = session->next;
	object_enable(&session->object, false);
	sites_disown(session);
	for_each_enabler(enabler, session)
		targets_unlink(enabler);
	/* Better to lose the memory than to pull it from under a hit. */
	if (grace_wait())
		free_session(session);
}

void object_release(struct object *object)
{
	object->is_released = true;
	while (object && --object->references == 0) {
		struct object *parent = object->parent;

		handles[object->handle] = NULL;
		lowest_free = object->handle < lowest_free ? object->handle : lowest_free;
		if (object->type == OBJECT_SESSION)
			end_session((struct session *)object);
		else if (object->type == OBJECT_LISTING)
			heap_free(object);
		object = parent;
	}
}

void objects_release_all(const struct controller *owner)
{
	for (uint32_t handle = 0; handle < handle_room; handle++)
		if (object_find(owner, handle))
			object_release(handles[handle]);
}

int session_new(struct controller *owner)
{
	struct session *session = object_new(OBJECT_SESSION, sizeof(*session), owner);

	if (!session)
		return -ENOMEM;
	session->next = sessions;
	sessions = session;
	return (int)session->object.handle;
}

static struct counter *add_counter(struct session *session, uint32_t flags, size_t shard_count)
{
	struct counter *counter =
		child_new(OBJECT_COUNTER, sizeof(*counter) + shard_count * sizeof(*counter->shards),
			  &session->object);

	if (!counter)
		return NULL;
	counter->object.is_enabled = true;
	counter->flags = flags;
	counter->next = session->counters;
	return session->counters = counter;
}

int counter_new(struct session *session, const struct tally_abi_counter *config)
{
	struct counter *counter = add_counter(session, config->flags, tally_row_length());

	if (!counter)
		return -ENOMEM;
	plain_init(&counter->plain, config, counter->shards, (uint32_t)tally_row_length());
	return (int)counter->object.handle;
}

static int map_counter(struct session *session, uint32_t flags, struct attachment *attachment)
{
	struct counter *counter = attachment->counter;
	struct counter_maps *maps;

	if (counter && counter->object.parent == &session->object && !counter->object.is_released)
		return (int)counter->object.handle;
	maps = heap_alloc(sizeof(*maps));
	counter = maps ? add_counter(session, flags, 0) : NULL;
	if (!counter) {
		heap_free(maps);
		return -ENOMEM;
	}
	maps->values = attachment->map;
	counter->maps = maps;
	counter->attachment = attachment;
	attachment->counter = counter;
	return (int)counter->object.handle;
}

static int attach_once(int fd, struct attachment **out)
{
	struct attachment **bucket, *attachment;
	struct stat file;
	int err;

	if (fstat(fd, &file) != 0)
		return -EBADF;
	bucket = &attachments[file.st_ino % ATTACHMENT_BUCKETS];
	for (*out = *bucket; *out; *out = (*out)->next)
		if ((*out)->device == file.st_dev && (*out)->inode == file.st_ino)
			return 0;
	attachment = heap_alloc(sizeof(*attachment));
	if (!attachment)
		return -ENOMEM;
	*attachment = (struct attachment){ *bucket, file.st_dev, file.st_ino, NULL, NULL };
	err = tally_map_attach(fd, &attachment->map);
	if (err)
		heap_free(attachment);
	else
		*out = *bucket = attachment;
	return err;
}

int map_new(struct object *target, const struct tally_abi_map *use, int fd)
{
	bool is_companion =
		use->role == TALLY_ABI_MAP_UNFINISHED || use->role == TALLY_ABI_MAP_UNREADABLE;
	struct counter_maps *maps =
		target->type == OBJECT_COUNTER ? ((struct counter *)target)->maps : NULL;
	struct attachment *file;
	int err;

	if (is_companion ? !maps : target->type != OBJECT_SESSION)
		return -EINVAL;
	if (use->role == TALLY_ABI_MAP_TROUBLES)
		return troubles_use(fd);
	err = attach_once(fd, &file);
	if (err || !is_companion)
		return err ? err : map_counter((struct session *)target, use->flags, file);
	*(use->role == TALLY_ABI_MAP_UNFINISHED ? &maps->unfinished : &maps->unreadable) =
		file->map;
	return 0;
}

static bool event_suits(const struct tally_abi_event *event, const struct counter *counter)
{
	if (!counter->maps)
		return event->instrumentation == TALLY_ABI_TRACEPOINT &&
		       abi_event_fits(event, &counter->plain.config);
	return event->instrumentation == TALLY_ABI_SITE && event->dimension_count == 1 &&
	       event->dimensions[0].key_type == TALLY_ABI_KEY_TOKENS;
}

int enabler_new(struct counter *counter, const struct tally_abi_event *event)
{
	struct enabler *enabler, **bucket;

	if (!event_suits(event, counter))
		return -EINVAL;
	enabler = counter->maps ? session_site_enabler((struct session *)counter->object.parent,
						       event->user_token)
				: NULL;
	if (enabler) {
		enabler->is_doubted = false;
		return enabler->object.is_released ? -EEXIST : (int)enabler->object.handle;
	}
	enabler = child_new(OBJECT_ENABLER, sizeof(*enabler) + abi_event_text_size(event),
			    &counter->object);
	if (!enabler)
		return -ENOMEM;
	abi_event_copy(&enabler->event, enabler->text, event);
	bucket = &enabler_session(enabler)->enablers[event->user_token % SESSION_BUCKETS];
	enabler->next = *bucket;
	*bucket = enabler;
	return (int)enabler->object.handle;
}

void enablers_doubt(void)
{
	for (const struct session *session = sessions; session; session = session->next)
		for_each_enabler(enabler, session)
			enabler->is_doubted = true;
}

void enablers_disable_doubted(void)
{
	for (const struct session *session = sessions; session; session = session->next)
		for_each_enabler(enabler, session)
			if (enabler->is_doubted && enabler->object.is_enabled)
				object_enable(&enabler->object, false);
}

int enabler_exclude(struct enabler *enabler, const struct tally_abi_exclusion *list)
{
	size_t size = list->count * sizeof(*list->names);
	struct exclusion *exclusion = heap_alloc(sizeof(*exclusion) + size);

	if (!exclusion)
		return -ENOMEM;
	exclusion->list = (struct tally_abi_exclusion){ list->count, memcpy(exclusion->names,
									    list->names, size) };
	exclusion->next = enabler->exclusions;
	enabler->exclusions = exclusion;
	return targets_refresh(enabler);
}

int enabler_filter(struct enabler *enabler, const struct tally_abi_filter *source)
{
	static struct abi_linked_filter linked;
	struct filter *filter;
	/* A site's filter comes with its binding. */
	int err = enabler_counter(enabler)->maps ? -ENOSYS : abi_filter_link(source, &linked);

	if (err)
		return err;
	filter = peek_start() == 0 ? heap_alloc(sizeof(*filter) + linked.size) : NULL;
	if (!filter)
		return -ENOMEM;
	*filter = (struct filter){ enabler->filters, linked.argument_count };
	memcpy(filter->code, linked.code, linked.size);
	/* Pairs with the acquire in any_filter_accepts(). */
	__atomic_store_n(&enabler->filters, filter, __ATOMIC_RELEASE);
	return targets_refresh(enabler);
}
