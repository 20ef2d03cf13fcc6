/*
 * What a controller makes with its commands, and the handles that it knows them by. Everything
 * here needs the control lock.
 *
 * A handle holds a reference to its object, and an object to its parent. Counters and enablers go
 * on working after their handles are released, and end with their session.
 */
#pragma once

#include <stdbool.h>
#include <tally/abi.h>

#include "abi/plain.h"
#include "runtime/control/controller.h"

#define SESSION_BUCKETS 256

enum object_type {
	OBJECT_SESSION,
	OBJECT_COUNTER,
	OBJECT_ENABLER,
	OBJECT_LISTING,
};

struct object {
	enum object_type type;
	uint32_t handle;
	uint32_t references;
	bool is_released;
	bool is_enabled;
	struct object *parent;
	struct controller *owner;
};

struct session {
	struct object object;
	struct session *next;
	struct counter *counters;
	struct enabler *enablers[SESSION_BUCKETS]; /* by user token */
};

/* A rule's map, and the companions in which it has the same keys. Never freed, as stubs use them.
 */
struct counter_maps {
	struct tally_map *values, *unfinished, *unreadable;
};

/* One of Tally's maps, which counts sites; or the ABI's own shards, which count markers. */
struct counter {
	struct object object;
	struct counter *next;
	uint32_t flags;
	struct counter_maps *maps;
	struct attachment *attachment; /* of maps->values */
	struct plain_counter plain;
	uintptr_t shards[];
};

struct exclusion {
	struct exclusion *next;
	struct tally_abi_exclusion list;
	char names[][TALLY_ABI_NAME_SIZE];
};

/* A program from abi/filter.h. */
struct filter {
	struct filter *next;
	uint32_t argument_count;
	uint8_t code[];
};

struct enabler {
	struct object object;
	struct enabler *next;
	struct tally_abi_event event;
	struct exclusion *exclusions;
	struct filter *filters;	 /* if it has any, one must accept the hit */
	bool is_doubted;	 /* the agent that is connected has not asked for it */
	bool was_refused_filter; /* so it would count what it was told not to */
	bool is_active;		 /* it is enabled, and so are its counter and session */
	struct match *matches;
	const struct tracepoint *last_tried; /* and all that were found before it */
	char text[];
};

#define for_each_enabler(each, session)                                             \
	for (struct enabler * (each) = session_next_enabler(session, NULL); (each); \
	     (each) = session_next_enabler(session, each))

extern struct session *sessions;

/* Allocates an object that begins with a struct object, and its handle. NULL: out of memory. */
void *object_new(enum object_type type, size_t size, struct controller *owner);

/* The object that a handle stands for, if it is that controller's; or NULL. */
struct object *object_find(const struct controller *owner, uint32_t handle);

void object_release(struct object *object);
void objects_release_all(const struct controller *owner);

/* These give a handle. A map or a site's enabler that the session has already keeps its own. */
int session_new(struct controller *owner);
int counter_new(struct session *session, const struct tally_abi_counter *config);
int enabler_new(struct counter *counter, const struct tally_abi_event *event);

/* Gives a handle for a session's ordinary map, and 0 for any other. */
int map_new(struct object *target, const struct tally_abi_map *map, int fd);

/* For when a new agent connects: those that it does not ask for again are then disabled. */
void enablers_doubt(void);
void enablers_disable_doubted(void);

int enabler_exclude(struct enabler *enabler, const struct tally_abi_exclusion *list);
int enabler_filter(struct enabler *enabler, const struct tally_abi_filter *filter);

/* Enables or disables an object, and with it the counting that depends on it. */
int object_enable(struct object *object, bool is_enabled);

struct enabler *session_next_enabler(const struct session *session, const struct enabler *after);

/* The enabler that counts a patch table's bindings with this token, or NULL. */
struct enabler *session_site_enabler(const struct session *session, uint64_t token);

static inline struct counter *enabler_counter(const struct enabler *enabler)
{
	return (struct counter *)enabler->object.parent;
}

static inline struct session *enabler_session(const struct enabler *enabler)
{
	return (struct session *)enabler->object.parent->parent;
}
