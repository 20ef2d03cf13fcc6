/*
 * libtally-abi: the control daemon's end of the LTTng-UST counter ABI, versions 10 and 11.
 *
 * The first half of this header is the protocol's records, decoded: one set of structs for both
 * versions. The second half is a server that never blocks, a blocking layer on top of it, and
 * the shared memory of a counter. docs/abi.md is the reference; examples/control-daemon.c is a
 * whole daemon.
 *
 * Functions that can fail return a negative errno. Timeouts are in milliseconds, and -1 is for
 * ever. A server and its applications belong to one thread at a time. Zero every struct that you
 * fill in: later versions give reserved members a meaning.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TALLY_ABI_NAME_SIZE 256	 /* of a tracepoint's name or a pattern, with its NUL */
#define TALLY_ABI_TEXT_SIZE 4096 /* of a key or a path, with its NUL */
#define TALLY_ABI_MAX_DIMENSIONS 4
#define TALLY_ABI_MAX_TOKENS 8
#define TALLY_ABI_MAX_SLOTS (1u << 27) /* in all the dimensions of a counter together */
#define TALLY_ABI_MAX_RESOLVERS 32

/* Registration */

enum tally_abi_socket_type {
	TALLY_ABI_COMMAND_SOCKET,
	TALLY_ABI_NOTIFY_SOCKET,
	TALLY_ABI_SOLE_SOCKET, /* Tally's own: a command socket that carries the notices too */
};

#define TALLY_ABI_EXTENDED 0x1u /* the program sends notices and takes Tally's own commands */
#define TALLY_ABI_RESUMED 0x2u	/* it has kept its objects from an earlier connection */

struct tally_abi_registration {
	uint32_t major, minor;
	uint32_t pid, ppid, uid, gid;
	uint32_t long_bits;
	uint32_t alignments[5];
	uint32_t socket_type;
	uint32_t flags;
	uint64_t cookie; /* the same on both sockets of a program; 0 from liblttng-ust */
	char name[16 + 1];
};

/* Commands */

#define TALLY_ABI_ROOT 0u	   /* the handle that every program starts with */
#define TALLY_ABI_FIRST_SESSION 1u /* that of an extended program's only session */

enum tally_abi_command_type {
	TALLY_ABI_RELEASE = 0x01,
	TALLY_ABI_SESSION = 0x40,
	TALLY_ABI_TRACER_VERSION = 0x41,
	TALLY_ABI_TRACEPOINT_LIST = 0x42,
	TALLY_ABI_WAIT_QUIESCENT = 0x43,
	TALLY_ABI_REGISTER_DONE = 0x44,
	TALLY_ABI_FIELD_LIST = 0x45,
	TALLY_ABI_NOTIFIER_GROUP_CREATE = 0x46, /* with a descriptor */
	TALLY_ABI_SESSION_START = 0x52,
	TALLY_ABI_SESSION_STOP = 0x53,
	TALLY_ABI_ENABLE = 0x80,
	TALLY_ABI_DISABLE = 0x81,
	TALLY_ABI_TRACEPOINT_LIST_GET = 0x90,
	TALLY_ABI_FIELD_LIST_GET = 0x91,
	TALLY_ABI_FILTER = 0xA0,
	TALLY_ABI_EXCLUSION = 0xA1,
	TALLY_ABI_COUNTER = 0xC1,
	TALLY_ABI_COUNTER_GLOBAL = 0xD2, /* with a descriptor */
	TALLY_ABI_COUNTER_CPU = 0xD3,	 /* with a descriptor */
	TALLY_ABI_COUNTER_EVENT = 0xD4,

	/* Tally's own, for programs that registered as TALLY_ABI_EXTENDED. */
	TALLY_ABI_KEEP = 0x7A110001,	/* root: objects outlive the socket */
	TALLY_ABI_MAP = 0x7A110002,	/* session, with a descriptor: gives a counter's handle */
	TALLY_ABI_PATCH = 0x7A110003,	/* session, with a descriptor */
	TALLY_ABI_RESOLVE = 0x7A110004, /* root: runs ifunc resolvers */
	TALLY_ABI_DEFER = 0x7A110005,	/* root: tell of the module again once it is relocated */
	TALLY_ABI_PATCHES_END = 0x7A110006, /* root: every module has been sent its table */
};

enum tally_abi_arithmetic {
	TALLY_ABI_MODULAR,
	TALLY_ABI_SATURATING,
};

enum tally_abi_bitness {
	TALLY_ABI_32_BITS,
	TALLY_ABI_64_BITS,
};

enum tally_abi_key_type {
	TALLY_ABI_KEY_TOKENS,
	TALLY_ABI_KEY_INTEGER,
};

#define TALLY_ABI_HAS_UNDERFLOW_SLOT 0x1u
#define TALLY_ABI_HAS_OVERFLOW_SLOT 0x2u

struct tally_abi_dimension {
	uint32_t key_type;
	uint32_t flags;
	uint64_t size;
	uint64_t underflow_index, overflow_index;
};

#define TALLY_ABI_COALESCE_HITS 0x1u

struct tally_abi_counter {
	uint32_t flags;
	uint32_t arithmetic;
	uint32_t bitness;
	uint32_t dimension_count;
	int64_t sum_step;
	struct tally_abi_dimension dimensions[TALLY_ABI_MAX_DIMENSIONS];
};

struct tally_abi_shard {
	uint64_t size;
	uint32_t cpu; /* not for COUNTER_GLOBAL */
};

enum tally_abi_token_type {
	TALLY_ABI_TOKEN_STRING,
	TALLY_ABI_TOKEN_EVENT_NAME, /* without the provider */
	TALLY_ABI_TOKEN_PROVIDER_NAME,
};

struct tally_abi_token {
	uint32_t type;
	const char *text; /* for TALLY_ABI_TOKEN_STRING */
};

struct tally_abi_key_dimension {
	uint32_t key_type;
	/* For an integer, counting from 1. With 0, the n-th integer takes the n-th argument. */
	uint32_t argument;
	uint32_t token_count;
	struct tally_abi_token tokens[TALLY_ABI_MAX_TOKENS];
};

enum tally_abi_action {
	TALLY_ABI_INCREMENT,
};

enum tally_abi_instrumentation {
	TALLY_ABI_TRACEPOINT = 0,
	/* Tally's own: matches the bindings of patch tables that carry the user token. */
	TALLY_ABI_SITE = 0x7A110001,
};

enum tally_abi_loglevel_type {
	TALLY_ABI_LOGLEVEL_ALL,
	TALLY_ABI_LOGLEVEL_RANGE, /* that level and the more severe ones */
	TALLY_ABI_LOGLEVEL_SINGLE,
};

#define TALLY_ABI_DEFAULT_LOGLEVEL 13

struct tally_abi_event {
	uint32_t action;
	uint32_t instrumentation;
	uint32_t loglevel_type;
	int32_t loglevel;
	uint64_t user_token;
	char name[TALLY_ABI_NAME_SIZE]; /* a pattern over provider:event */
	uint32_t dimension_count;
	struct tally_abi_key_dimension dimensions[TALLY_ABI_MAX_DIMENSIONS];
};

struct tally_abi_exclusion {
	uint32_t count;
	const char (*names)[TALLY_ABI_NAME_SIZE];
};

struct tally_abi_filter {
	uint32_t size;
	uint32_t relocations; /* where the instructions end */
	uint64_t sequence;
	const void *bytecode;
};

enum tally_abi_map_role {
	TALLY_ABI_MAP_ORDINARY,
	TALLY_ABI_MAP_TROUBLES, /* the runtime notes in it what it could not do */
	/* Sent to a map's counter, whose keys these have too: */
	TALLY_ABI_MAP_UNFINISHED, /* spans that began and did not end */
	TALLY_ABI_MAP_UNREADABLE, /* hits whose filter or amount could not be read */
};

struct tally_abi_map {
	uint32_t flags; /* TALLY_ABI_COALESCE_HITS */
	uint32_t role;
};

struct tally_abi_patch {
	uint32_t module;
	uint64_t size; /* of the patch table */
};

struct tally_abi_resolve {
	uint32_t module;
	uint32_t count;
	uint64_t addresses[TALLY_ABI_MAX_RESOLVERS]; /* link-time */
};

struct tally_abi_defer {
	uint32_t module;
};

struct tally_abi_command {
	uint32_t handle;
	uint32_t type;
	int fd; /* for the types that come with a descriptor */
	union {
		struct tally_abi_counter counter;
		struct tally_abi_shard shard; /* COUNTER_CPU and COUNTER_GLOBAL */
		struct tally_abi_event event; /* COUNTER_EVENT */
		struct tally_abi_exclusion exclusion;
		struct tally_abi_filter filter;
		struct tally_abi_map map;
		struct tally_abi_patch patch;
		struct tally_abi_resolve resolve;
		struct tally_abi_defer defer;
		uint64_t reserved[128];
	};
};

/* Replies */

struct tally_abi_version {
	uint32_t major, minor, patch;
};

struct tally_abi_tracepoint {
	char name[TALLY_ABI_NAME_SIZE];
	int32_t loglevel;
};

enum tally_abi_field_type {
	TALLY_ABI_FIELD_OTHER,
	TALLY_ABI_FIELD_INTEGER,
	TALLY_ABI_FIELD_ENUM,
	TALLY_ABI_FIELD_FLOAT,
	TALLY_ABI_FIELD_STRING,
};

struct tally_abi_field {
	char event[TALLY_ABI_NAME_SIZE];
	char name[TALLY_ABI_NAME_SIZE]; /* empty for an event that has no fields */
	uint32_t type;
	int32_t loglevel;
	uint32_t not_written;
};

struct tally_abi_reply {
	uint32_t handle, type; /* the command's */
	int32_t ret_code, ret_val;
	union {
		struct tally_abi_version version;	     /* TRACER_VERSION */
		struct tally_abi_tracepoint tracepoint;	     /* TRACEPOINT_LIST_GET */
		struct tally_abi_field field;		     /* FIELD_LIST_GET */
		uint64_t addresses[TALLY_ABI_MAX_RESOLVERS]; /* RESOLVE: link-time, 0 if unknown */
		uint64_t reserved[80];
	};
};

/* What programs send on the notify socket */

enum tally_abi_notification_type {
	TALLY_ABI_ENUM = 2,
	TALLY_ABI_KEY = 3,

	/* Tally's own. These notices get no reply. */
	TALLY_ABI_PROGRAM = 0x7A110001,
	TALLY_ABI_MODULE = 0x7A110002,
	TALLY_ABI_MODULES_END = 0x7A110003,
	TALLY_ABI_MODULE_GONE = 0x7A110004,
};

#define TALLY_ABI_ANY_INDEX UINT64_MAX /* stands for an integer dimension, which varies by hit */

/* Asks for the index of a key in one dimension of a counter. */
struct tally_abi_key {
	uint32_t session, counter; /* handles */
	uint32_t dimension;
	uint64_t user_token;
	uint64_t indexes[TALLY_ABI_MAX_DIMENSIONS - 1]; /* in the dimensions before this one */
	const char *text;
};

#define TALLY_ABI_MODULE_MAIN 0x1u
#define TALLY_ABI_MODULE_RELOCATED 0x2u
#define TALLY_ABI_MODULE_RUNNING 0x4u

#define TALLY_ABI_PROGRAM_LATE 0x1u    /* some of it ran before it had been set up */
#define TALLY_ABI_PROGRAM_NO_RSEQ 0x2u /* it adds with atomic instructions */

struct tally_abi_notice {
	uint32_t type;
	uint32_t module;  /* MODULE, MODULE_GONE: the id that commands name it by */
	uint32_t flags;	  /* MODULE, PROGRAM */
	int fd;		  /* MODULE: its file, or -1; -EMFILE if we had no room for it */
	const char *name; /* PROGRAM: the path that was passed to exec. MODULE: the loader's name */
};

#pragma GCC visibility push(default)

/* The server */

struct tally_abi_server;
struct tally_abi_app;

/* Who is at the other end of a socket, on the kernel's word. */
struct tally_abi_peer {
	uint32_t pid; /* 0 if outside our pid namespace */
	uint32_t uid, gid;
};

/*
 * All are optional, and are called only while dispatching. They may queue commands
 * and free applications, but not free the server or use the blocking layer. What they are given
 * lasts until they return.
 */
struct tally_abi_callbacks {
	size_t size; /* of this struct */
	/* Returns non-zero to serve the peer. By default only our own user is served. */
	int (*admit)(void *context, const struct tally_abi_peer *peer);
	/*
	 * A connection was closed before it became an application: -EACCES, -EPROTO,
	 * -EPROTONOSUPPORT for another version or byte order, -EMFILE, -ENFILE or -ENOMEM.
	 */
	void (*refused)(void *context, const struct tally_abi_peer *peer, int error);
	/* Hands over a new application. Without this callback, tally_abi_accept() does. */
	void (*registered)(void *context, struct tally_abi_app *app);
	/* Returns the key's index, or a negative errno that leaves the tracepoint uncounted. */
	int64_t (*key)(void *context, struct tally_abi_app *app, const struct tally_abi_key *key);
	/* The descriptor is closed afterwards, unless this takes it and leaves -1 in its place. */
	void (*notice)(void *context, struct tally_abi_app *app, struct tally_abi_notice *notice);
	/*
	 * The last call for an application, after all its notices and completions. The error is 0
	 * if it hung up. It remains to be freed.
	 */
	void (*gone)(void *context, struct tally_abi_app *app, int error);
};

/*
 * Returns a listening socket that only our own user can reach, in place of a dead one at that
 * path. -EADDRINUSE means that the path is in use.
 */
int tally_abi_listen(const char *path);

/* Takes over a listening Unix stream socket, if it succeeds. */
int tally_abi_server_new(int listener, const struct tally_abi_callbacks *callbacks, void *context,
			 struct tally_abi_server **server);

/* Also frees the applications that are left. */
void tally_abi_server_free(struct tally_abi_server *server);

/* The one descriptor for an event loop to watch: dispatch whenever it is readable. */
int tally_abi_server_fd(const struct tally_abi_server *server);

/*
 * Waits for something to do, then does a bounded amount of it without ever waiting for a program.
 * Returns how many sockets were ready, or -EINTR.
 */
int tally_abi_server_dispatch(struct tally_abi_server *server, int timeout_ms);

/* Applications */

/* What the program says of itself. Decide nothing by its pid, uid or gid: use the peer's. */
const struct tally_abi_registration *tally_abi_app_registration(const struct tally_abi_app *app);
const struct tally_abi_peer *tally_abi_app_peer(const struct tally_abi_app *app);

void tally_abi_app_set_data(struct tally_abi_app *app, void *data);
void *tally_abi_app_data(const struct tally_abi_app *app);

/*
 * The result is a new handle, 0, or a negative errno; -ENOENT ends a list. The reply is NULL if
 * none came: -EPIPE when the program went away, -ECANCELED when the application was freed.
 */
typedef void tally_abi_done(void *context, struct tally_abi_app *app, int result,
			    const struct tally_abi_reply *reply);

/*
 * Queues a command for the next dispatch. Commands complete in order. An extended program of
 * version 11 is sent them without waiting for replies.
 *
 * The command is copied, but its descriptor is borrowed and must stay open until it completes.
 * `done` may be NULL; otherwise it is called exactly once if this returns 0.
 */
int tally_abi_app_send(struct tally_abi_app *app, const struct tally_abi_command *command,
		       tally_abi_done *done, void *context);

/* Hangs up, and cancels the commands that are left before it returns. `gone` is not called. */
void tally_abi_app_free(struct tally_abi_app *app);

/* The blocking layer: each call dispatches until it has its answer, or gives -ETIMEDOUT. */

int tally_abi_accept(struct tally_abi_server *server, int timeout_ms, struct tally_abi_app **app);

/*
 * Returns what tally_abi_done would be given. `reply` may be NULL. A program that does not answer
 * in time is hung up on.
 */
int tally_abi_call(struct tally_abi_app *app, const struct tally_abi_command *command,
		   struct tally_abi_reply *reply, int timeout_ms);

/* Serves until the program has gone. */
int tally_abi_wait(struct tally_abi_app *app, int timeout_ms);

/* The shared memory of a counter: a sealed file per possible CPU, and one more with a sum step. */

struct tally_abi_shards;

#define TALLY_ABI_GLOBAL (-1) /* in place of a CPU's number */

#define TALLY_ABI_OVERFLOWED 0x1u
#define TALLY_ABI_UNDERFLOWED 0x2u

struct tally_abi_value {
	int64_t value;
	uint32_t flags;
};

/* Sees each CPU's shard before it has any pages, so that it can bind them to the CPU's node. */
typedef void tally_abi_place(void *context, int cpu, void *address, size_t size);

/* `place` may be NULL. */
int tally_abi_shards_new(const struct tally_abi_counter *counter, tally_abi_place *place,
			 void *context, struct tally_abi_shards **shards);
void tally_abi_shards_free(struct tally_abi_shards *shards);

/*
 * Fills in the n-th of the commands that give the shards to a counter of a program, counting from
 * 0. Returns -ENOENT after the last.
 */
int tally_abi_shards_command(const struct tally_abi_shards *shards, uint32_t counter, uint32_t n,
			     struct tally_abi_command *command);

/* Blocks to send COUNTER and all those commands. Returns the counter's handle. */
int tally_abi_shards_share(const struct tally_abi_shards *shards, struct tally_abi_app *app,
			   uint32_t session, int timeout_ms);

/* These take an index per dimension, and give -ERANGE for one past its dimension's size. */
int tally_abi_shards_sum(const struct tally_abi_shards *shards, const uint64_t *indexes,
			 struct tally_abi_value *value);
int tally_abi_shards_read(const struct tally_abi_shards *shards, int cpu, const uint64_t *indexes,
			  struct tally_abi_value *value);
int tally_abi_shards_clear(struct tally_abi_shards *shards, const uint64_t *indexes);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
