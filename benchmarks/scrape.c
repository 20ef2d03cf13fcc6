/* A million series from a real agent's /metrics, and what the scraping costs a writer. */
#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <tally/tally.h>
#include <unistd.h>
#include <zlib.h>

#include "benchmarks/command.h"
#include "benchmarks/measure.h"

#define KEYS 1000000
#define HOT_KEYS 64
#define RUNS 7
#define TARGET_MS 300
#define REPLY_ROOM ((size_t)128 << 20)

static struct sockaddr_in address = { .sin_family = AF_INET };
static struct tally_counter hot[HOT_KEYS];
static char *reply;
static bool is_scraping;

static void make_map(void)
{
	struct tally_map *map;
	char key[32];

	if (tally_map_open("requests_total", NULL, &map))
		errx(EXIT_FAILURE, "cannot make the map");
	for (int i = 0; i < KEYS; i++) {
		snprintf(key, sizeof(key), "/api/v1/items/%d", i);
		hot[i / (KEYS / HOT_KEYS)] = tally_counter_str(map, key);
		tally_add(hot[i / (KEYS / HOT_KEYS)], (int64_t)i * 7919 % 100003);
	}
}

/* It is on a port of its own choice, and ends if we do. */
static pid_t start_agent(void)
{
	char *tally = command_beside("../tally"), line[256];
	int log[2];
	pid_t pid = pipe(log) == 0 ? fork() : -1;
	FILE *file;

	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		dup2(log[1], STDERR_FILENO);
		execl(tally, tally, "agent", "--listen=0", NULL);
		err(EXIT_FAILURE, "%s", tally);
	}
	if (pid < 0 || close(log[1]) || !(file = fdopen(log[0], "r")) ||
	    !fgets(line, sizeof(line), file))
		err(EXIT_FAILURE, "cannot start the agent");
	if (!strstr(line, "serving"))
		errx(EXIT_FAILURE, "%s", line);
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	address.sin_port = htons((uint16_t)strtoul(strrchr(line, ':') + 1, NULL, 10));
	fclose(file);
	free(tally);
	return pid;
}

/* Returns the size of the reply. */
static size_t scrape(const char *coding)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	ssize_t size;

	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    dprintf(fd, "GET /metrics HTTP/1.0\r\nAccept-Encoding: %s\r\n\r\n", coding) < 0 ||
	    (size = recv(fd, reply, REPLY_ROOM, MSG_WAITALL)) <= 0)
		err(EXIT_FAILURE, "cannot scrape");
	close(fd);
	return (size_t)size;
}

/* zlib reads plain text as well as gzip. */
static void check_reply(const char *coding, size_t size)
{
	const char *body = strstr(reply, "\r\n\r\n") + strlen("\r\n\r\n");
	FILE *file = tmpfile();
	int64_t series = 0;
	char line[256];
	gzFile text;

	if (!file || !fwrite(body, size - (size_t)(body - reply), 1, file) ||
	    fseek(file, 0, SEEK_SET))
		err(EXIT_FAILURE, "cannot store the reply");
	text = gzdopen(dup(fileno(file)), "r");
	while (gzgets(text, line, sizeof(line)))
		series += strncmp(line, "requests_total{", strlen("requests_total{")) == 0;
	gzclose(text);
	fclose(file);
	measure_expect(coding, series, KEYS);
}

static void time_scrapes(const char *what, const char *coding)
{
	double best = 0;

	check_reply(coding, scrape(coding));
	for (int run = 0; run < RUNS; run++) {
		double start = measure_clock_ns(CLOCK_MONOTONIC), took;

		scrape(coding);
		took = measure_clock_ns(CLOCK_MONOTONIC) - start;
		best = !run || took < best ? took : best;
	}
	measure_print((struct measure_row){ what, "ms", best / NS_PER_MS, .goal = MEASURE_UNDER,
					    .target = TARGET_MS });
}

static void *keep_scraping(void *unused)
{
	while (__atomic_load_n(&is_scraping, __ATOMIC_RELAXED))
		scrape("gzip");
	return unused;
}

/* The mean over many scrapes: the best of short runs would be one that met none. */
static double add_ns(void)
{
	const int rounds = 1 << 24;
	double start = measure_clock_ns(CLOCK_THREAD_CPUTIME_ID);

	for (int round = 0; round < rounds; round++)
		for (int i = 0; i < HOT_KEYS; i++)
			tally_add(hot[i], 1);
	return (measure_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) / rounds / HOT_KEYS;
}

static void time_writer(void)
{
	double alone = add_ns(), meanwhile;
	pthread_t scraper;

	is_scraping = true;
	if (pthread_create(&scraper, NULL, keep_scraping, NULL))
		errx(EXIT_FAILURE, "cannot start a thread");
	meanwhile = add_ns();
	__atomic_store_n(&is_scraping, false, __ATOMIC_RELAXED);
	pthread_join(scraper, NULL);
	measure_print((struct measure_row){ "An add during constant scrapes", "ns", meanwhile,
					    "no scrapes", alone, MEASURE_AT_MOST_TIMES, 1.1 });
}

int main(void)
{
	pid_t agent;

	measure_scratch_dir();
	measure_heading("Scraping the agent");
	make_map();
	agent = start_agent();
	reply = xcalloc(REPLY_ROOM + 1, 1);
	time_scrapes("1M series over HTTP", "identity");
	time_scrapes("1M series over HTTP, with gzip", "gzip");
	time_writer();
	kill(agent, SIGTERM);
	waitpid(agent, NULL, 0);
	return 0;
}
