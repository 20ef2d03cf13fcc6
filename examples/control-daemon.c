/*
 * A control daemon in one file. It waits for a program, counts the tracepoints that match a
 * pattern until the program ends, and prints the sums.
 *
 *   cc control-daemon.c $(pkg-config --cflags --libs tally-abi numa) -o control-daemon
 *   ./control-daemon ./socket 'shop:*' &
 *   TALLY_SOCKET=./socket LD_PRELOAD=libtally-preload.so ./shop
 */
#include <errno.h>
#include <inttypes.h>
#include <numa.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tally/abi.h>
#include <unistd.h>

#define SLOTS 4096
#define TIMEOUT_MS 5000

static const struct tally_abi_counter counter = {
	.bitness = TALLY_ABI_64_BITS,
	.dimension_count = 1,
	.dimensions = { { .key_type = TALLY_ABI_KEY_TOKENS, .size = SLOTS } },
};

/* provider:event */
static const struct tally_abi_key_dimension key_template = {
	.token_count = 3,
	.tokens = {
		{ .type = TALLY_ABI_TOKEN_PROVIDER_NAME },
		{ .type = TALLY_ABI_TOKEN_STRING, .text = ":" },
		{ .type = TALLY_ABI_TOKEN_EVENT_NAME },
	},
};

/* Shared memory holds no names: the daemon decides which key has which slot. */
static char *keys[SLOTS];

static int check(int result, const char *what)
{
	if (result >= 0)
		return result;
	fprintf(stderr, "control-daemon: %s: %s\n", what, strerror(-result));
	exit(EXIT_FAILURE);
}

static int64_t find_slot(void *context, struct tally_abi_app *app, const struct tally_abi_key *key)
{
	(void)context, (void)app;
	for (int64_t slot = 0; slot < SLOTS; slot++) {
		if (!keys[slot])
			keys[slot] = strdup(key->text);
		if (keys[slot] && strcmp(keys[slot], key->text) == 0)
			return slot;
	}
	fprintf(stderr, "control-daemon: no slot is left, so a tracepoint is not counted\n");
	return -ENOSPC;
}

static void bind_to_node(void *context, int cpu, void *address, size_t size)
{
	int node = numa_available() == 0 ? numa_node_of_cpu(cpu) : -1;

	(void)context;
	if (node >= 0)
		numa_tonode_memory(address, size, node);
}

static uint32_t order(struct tally_abi_app *app, uint32_t handle, uint32_t type)
{
	struct tally_abi_command command = { .handle = handle, .type = type };

	return (uint32_t)check(tally_abi_call(app, &command, NULL, TIMEOUT_MS), "a command");
}

static void start_counting(struct tally_abi_app *app, const struct tally_abi_shards *shards,
			   const char *pattern)
{
	uint32_t session = order(app, TALLY_ABI_ROOT, TALLY_ABI_SESSION);
	struct tally_abi_command rule = {
		.handle = (uint32_t)check(tally_abi_shards_share(shards, app, session, TIMEOUT_MS),
					  "COUNTER"),
		.type = TALLY_ABI_COUNTER_EVENT,
		.event = { .dimension_count = 1, .dimensions = { key_template } },
	};
	int enabler;

	snprintf(rule.event.name, sizeof(rule.event.name), "%s", pattern);
	enabler = check(tally_abi_call(app, &rule, NULL, TIMEOUT_MS), "COUNTER_EVENT");
	order(app, (uint32_t)enabler, TALLY_ABI_ENABLE);
	order(app, session, TALLY_ABI_ENABLE);
	order(app, TALLY_ABI_ROOT, TALLY_ABI_REGISTER_DONE);
}

int main(int argc, char **argv)
{
	struct tally_abi_callbacks callbacks = { .size = sizeof(callbacks), .key = find_slot };
	struct tally_abi_server *server;
	struct tally_abi_shards *shards;
	struct tally_abi_app *app;
	int listener;

	if (argc != 3 || strlen(argv[2]) >= TALLY_ABI_NAME_SIZE) {
		fprintf(stderr, "usage: control-daemon SOCKET PATTERN\n");
		return 2;
	}
	check(tally_abi_shards_new(&counter, bind_to_node, NULL, &shards), "shared memory");
	listener = check(tally_abi_listen(argv[1]), argv[1]);
	check(tally_abi_server_new(listener, &callbacks, NULL, &server), "the server");
	check(tally_abi_accept(server, -1, &app), "waiting for a program");
	unlink(argv[1]);
	start_counting(app, shards, argv[2]);
	check(tally_abi_wait(app, -1), "waiting for its end");

	for (uint64_t slot = 0; slot < SLOTS && keys[slot]; slot++) {
		struct tally_abi_value sum;

		check(tally_abi_shards_sum(shards, &slot, &sum), "a sum");
		printf("%s %" PRId64 "\n", keys[slot], sum.value);
	}
	tally_abi_server_free(server);
	tally_abi_shards_free(shards);
	return 0;
}
