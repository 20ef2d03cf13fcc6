/*
 * Adds and keys on a counter in the ABI's own layout. This is the control daemon, and sends the
 * same commands to Tally's runtime and to liblttng-ust, which is also the peer of `ust:` rules.
 */
#include "config.h"

#include <err.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <tally/abi.h>
#include <unistd.h>

#include "benchmarks/command.h"
#include "benchmarks/plain_many.h"
#include "benchmarks/subjects.h"

#define SLOTS 64
#define MANY_KEYS 100000
#define MANY_SLOTS 131072
#define TIMEOUT_MS 60000
#define SOCKET_NAME "lttng-ust-sock-11"
#define WHAT "Add on a plain ABI counter, through a marker"

struct setup {
	uint32_t arithmetic;
	int64_t sum_step;
	uint32_t key_type;
	const char *program;
	int is_preloaded;
};

static char programs_dir[PATH_MAX];
static const char *meeting_dir;
static struct tally_abi_server *server;
static int64_t keys_asked;

static uint32_t check(int result, const char *what)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s: %s", what, strerror(-result));
	return (uint32_t)result;
}

static int64_t next_slot(void *context, struct tally_abi_app *app, const struct tally_abi_key *key)
{
	(void)context, (void)app, (void)key;
	return keys_asked++;
}

static uint32_t order(struct tally_abi_app *app, struct tally_abi_command command)
{
	return check(tally_abi_call(app, &command, NULL, TIMEOUT_MS), "a command");
}

/* Each rule gives the events that fit its pattern keys of their own. */
static void control(const struct tally_abi_shards *shards, uint32_t key_type, const char *pattern,
		    uint64_t rules)
{
	struct tally_abi_command rule = {
		.type = TALLY_ABI_COUNTER_EVENT,
		.event = { .dimension_count = 1 },
	};
	struct tally_abi_app *app;
	uint32_t session;
	char prefix[32];

	keys_asked = 0;
	snprintf(rule.event.name, sizeof(rule.event.name), "%s", pattern);
	rule.event.dimensions[0] = (struct tally_abi_key_dimension){
		key_type, .token_count = 2,
		.tokens = { { .text = prefix }, { .type = TALLY_ABI_TOKEN_EVENT_NAME } }
	};
	check(tally_abi_accept(server, TIMEOUT_MS, &app), "waiting for the program");
	session = order(app, (struct tally_abi_command){ .type = TALLY_ABI_SESSION });
	rule.handle = check(tally_abi_shards_share(shards, app, session, TIMEOUT_MS), "COUNTER");
	for (; rule.event.user_token < rules; rule.event.user_token++) {
		snprintf(prefix, sizeof(prefix), "%u:", (unsigned)rule.event.user_token);
		order(app,
		      (struct tally_abi_command){ order(app, rule), .type = TALLY_ABI_ENABLE });
	}
	order(app, (struct tally_abi_command){ session, .type = TALLY_ABI_ENABLE });
	order(app, (struct tally_abi_command){ .type = TALLY_ABI_REGISTER_DONE });
	check(tally_abi_wait(app, -1), "waiting for its end");
	tally_abi_app_free(app);
}

/* Returns its standard output. */
static int start(const struct setup *setup)
{
	int ends[2];
	pid_t child = pipe(ends) == 0 ? fork() : -1;

	if (child < 0)
		err(EXIT_FAILURE, "%s", setup->program);
	if (child > 0) {
		close(ends[1]);
		return ends[0];
	}
	setenv("LTTNG_UST_APP_PATH", meeting_dir, 1);
	if (setup->is_preloaded)
		setenv("LD_PRELOAD", "../.libs/libtally-preload.so", 1);
	if (dup2(ends[1], STDOUT_FILENO) >= 0 && chdir(programs_dir) == 0)
		execl(setup->program, setup->program, NULL);
	err(EXIT_FAILURE, "%s", setup->program);
}

static int64_t total_of(const struct tally_abi_shards *shards)
{
	struct tally_abi_value sum;
	int64_t total = 0;

	for (uint64_t slot = 0; tally_abi_shards_sum(shards, &slot, &sum) == 0; slot++)
		total += sum.value;
	return total;
}

static double ns_per_hit(struct setup setup)
{
	struct tally_abi_counter counter = {
		.arithmetic = setup.arithmetic,
		.bitness = TALLY_ABI_64_BITS,
		.sum_step = setup.sum_step,
		.dimension_count = 1,
		.dimensions = { { setup.key_type, .size = SLOTS } },
	};
	struct tally_abi_shards *shards;
	int output = start(&setup);
	char line[64] = "", *hits;
	double ns;

	check(tally_abi_shards_new(&counter, NULL, NULL, &shards), "shared memory");
	control(shards, setup.key_type, "bench:hit", 1);
	if (wait(NULL) < 0 || read(output, line, sizeof(line) - 1) <= 0)
		errx(EXIT_FAILURE, "%s gave no result", setup.program);
	close(output);
	ns = strtod(line, &hits);
	measure_expect(setup.program, total_of(shards), strtoll(hits, NULL, 10));
	tally_abi_shards_free(shards);
	return ns;
}

static double ns_per_marker(struct setup setup)
{
	setup.program = "./plain_hits";
	setup.is_preloaded = 1;
	return ns_per_hit(setup);
}

static double ns_per_atomic(const struct subject *subject)
{
	void *cells = subject->open(&(struct workload){ .count = 1 });
	double ns = measure_ns(subject->run, cells, 1);

	subject->close(cells);
	return ns;
}

#ifdef HAVE_LTTNG_UST
/* The program that LTTng-UST has just counted, now under `tally stat` and with no daemon. */
static void compare_rule(const char *rule, double peer, enum measure_goal goal)
{
	char *program = command_beside("plain_hits_lttng"), *hits;
	char lonely[PATH_MAX];
	struct outcome outcome;
	double ns;

	snprintf(lonely, sizeof(lonely), "%s/lonely-XXXXXX", measure_scratch_dir());
	/* A directory with no daemon. Given none that it can use, it would look for the system's.
	 */
	if (!mkdtemp(lonely))
		err(EXIT_FAILURE, "%s", lonely);
	setenv("LTTNG_UST_APP_PATH", lonely, 1);
	outcome = command_stat(rule, (const char *[]){ program, NULL });
	ns = strtod(outcome.output, &hits);
	measure_expect(rule, (int64_t)command_counts(NULL, NULL), strtoll(hits, NULL, 10));
	measure_print((struct measure_row){ rule, "ns", ns, "LTTng-UST", peer, goal, 2 });
	free(program);
}
#endif

static void compare_with_lttng(double ours)
{
#ifdef HAVE_LTTNG_UST
	double peer = ns_per_hit((struct setup){ .program = "./plain_hits_lttng" });

	measure_print((struct measure_row){ WHAT, "ns", ours, "LTTng-UST", peer,
					    MEASURE_TIMES_BETTER, 3 });
	measure_print((struct measure_row){ "floor: the ABI's atomic add, and no marker", "ns",
					    ns_per_atomic(&shared_atomics), "LTTng-UST",
					    .peer = peer });
	compare_rule("ust:bench:hit", peer, MEASURE_TIMES_BETTER);
	compare_rule("ust:bench:hit by key", peer, MEASURE_NO_TARGET);
#else
	(void)ours;
	measure_skipped(WHAT, "it needs LTTng-UST 2.16; set TALLY_TEST_LTTNG to the prefix of one");
#endif
}

struct cost {
	double ms, megabytes;
};

/* From the program's start to its end, with all that it holds at its peak. */
static struct cost cost_of_keys(struct setup setup)
{
	struct tally_abi_counter counter = { .bitness = TALLY_ABI_64_BITS,
					     .dimension_count = 1,
					     .dimensions = { { .size = MANY_SLOTS } } };
	struct tally_abi_shards *shards;
	struct rusage usage;
	double ns;

	check(tally_abi_shards_new(&counter, NULL, NULL, &shards), "shared memory");
	ns = measure_clock_ns(CLOCK_MONOTONIC);
	close(start(&setup));
	control(shards, TALLY_ABI_KEY_TOKENS, "bench:e*", MANY_KEYS / MANY_EVENTS);
	if (wait3(NULL, 0, &usage) < 0)
		err(EXIT_FAILURE, "%s", setup.program);
	ns = measure_clock_ns(CLOCK_MONOTONIC) - ns;
	measure_expect("keys", keys_asked, MANY_KEYS);
	measure_expect(setup.program, total_of(shards), MANY_KEYS);
	tally_abi_shards_free(shards);
	return (struct cost){ ns / 1e6, (double)usage.ru_maxrss / 1024 };
}

static void measure_keys(void)
{
	struct cost ours =
		cost_of_keys((struct setup){ .program = "./plain_many", .is_preloaded = 1 });
	struct measure_row time = { "Run with 100,000 keys", "ms", ours.ms, .goal = MEASURE_UNDER,
				    .target = 500 };
	struct measure_row memory = { "  its memory", "MB", ours.megabytes, .goal = MEASURE_UNDER,
				      .target = 50 };
#ifdef HAVE_LTTNG_UST
	struct cost peer = cost_of_keys((struct setup){ .program = "./plain_many_lttng" });

	time.peer_name = memory.peer_name = "LTTng-UST";
	time.peer = peer.ms;
	memory.peer = peer.megabytes;
#endif
	measure_print(time);
	measure_print(memory);
}

static void serve(void)
{
	struct tally_abi_callbacks callbacks = { .size = sizeof(callbacks), .key = next_slot };
	char path[PATH_MAX];

	if (!realpath("/proc/self/exe", programs_dir))
		err(EXIT_FAILURE, "/proc/self/exe");
	dirname(programs_dir);
	meeting_dir = measure_scratch_dir();
	snprintf(path, sizeof(path), "%s/" SOCKET_NAME, meeting_dir);
	setenv("TALLY_SOCKET", path, 1);
	setenv("LTTNG_UST_REGISTER_TIMEOUT", "-1", 1);
	check(tally_abi_server_new((int)check(tally_abi_listen(path), path), &callbacks, NULL,
				   &server),
	      "the server");
}

static void print_beside_atomic(const char *what, double ours, double atomic)
{
	measure_print(
		(struct measure_row){ what, "ns", ours, per_cpu_atomics.name, .peer = atomic });
}

int main(void)
{
	double ours, atomic = ns_per_atomic(&per_cpu_atomics);

	serve();
	measure_heading("Plain ABI counters");
	ours = ns_per_marker((struct setup){ 0 });
	compare_with_lttng(ours);
	print_beside_atomic(WHAT, ours, atomic);
	print_beside_atomic("  saturating",
			    ns_per_marker((struct setup){ .arithmetic = TALLY_ABI_SATURATING }),
			    atomic);
	print_beside_atomic("  with a sum step", ns_per_marker((struct setup){ .sum_step = 1000 }),
			    atomic);
	print_beside_atomic("  by an integer argument",
			    ns_per_marker((struct setup){ .key_type = TALLY_ABI_KEY_INTEGER }),
			    atomic);
	if (measure_wants("keys"))
		measure_keys();
	tally_abi_server_free(server);
	return 0;
}
