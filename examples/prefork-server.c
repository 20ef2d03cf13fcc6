/*
 * A prefork HTTP server whose metrics are summed over its workers, and outlive them.
 *
 *     cc -o prefork-server prefork-server.c $(pkg-config --cflags --libs tally)
 *     ./prefork-server 8080 &
 *     curl localhost:8080/ localhost:8080/missing
 *     tally show 'http_*'
 */
#include <arpa/inet.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <tally/tally.h>
#include <time.h>
#include <unistd.h>

#define WORKERS 4
#define PATIENCE_SECONDS 10

static struct tally_map *requests;
static struct tally_gauge in_flight;
static struct tally_histogram latency;

/* A server can do without its metrics: the handles of a map that failed to open do nothing. */
static struct tally_map *open_map(const char *name, enum tally_kind kind, const char *labels,
				  double scale, const char *help)
{
	struct tally_options options = TALLY_OPTIONS_INIT;
	struct tally_map *map;
	int error;

	options.kind = kind;
	options.labels = labels;
	options.scale = scale;
	options.help = help;
	error = tally_map_open(name, &options, &map);
	if (error)
		warnx("%s: %s", name, tally_strerror(error));
	return map;
}

static void open_metrics(void)
{
	requests = open_map("http_requests_total", TALLY_COUNTER, "method,code", 1,
			    "Requests answered.");
	in_flight = tally_gauge(
		open_map("http_in_flight", TALLY_LIVE_GAUGE, "", 1, "Requests being served."), NULL,
		0);
	latency = tally_histogram(open_map("http_request_seconds", TALLY_HISTOGRAM, "", 1e-9,
					   "Time to answer a request."),
				  NULL, 0);
}

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static int read_request(int client, char *request, size_t size)
{
	const struct timeval patience = { .tv_sec = PATIENCE_SECONDS };
	size_t length = 0;

	setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	do {
		ssize_t got = read(client, request + length, size - 1 - length);

		if (got <= 0)
			return -1;
		length += (size_t)got;
		request[length] = 0;
	} while (!strstr(request, "\r\n\r\n"));
	return 0;
}

/* The labels come from a fixed set, so that clients cannot fill the map. */
static void answer(int client, const char *request)
{
	int is_get = strncmp(request, "GET ", 4) == 0;
	const char *code = !is_get ? "501" : strncmp(request + 4, "/ ", 2) == 0 ? "200" : "404";
	const char *key[] = { is_get ? "GET" : "other", code };
	int sent = dprintf(client, "HTTP/1.0 %s \r\nContent-Length: 4\r\n\r\n%s\n", code, code);

	tally_add(tally_counter_labels(requests, key, 2), 1);
	if (sent > 0)
		TALLY_ADD("http_sent_bytes_total", sent);
}

static void serve(int client)
{
	uint64_t start = now_ns();
	char request[4096];

	tally_gauge_add(in_flight, 1);
	if (read_request(client, request, sizeof(request)) == 0) {
		answer(client, request);
		tally_observe(latency, now_ns() - start);
	}
	tally_gauge_add(in_flight, -1);
	close(client);
}

static void start_worker(int listener)
{
	pid_t server = getpid();
	pid_t worker = fork();

	if (worker < 0)
		err(EXIT_FAILURE, "fork");
	if (worker > 0)
		return;
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != server)
		_exit(EXIT_FAILURE);
	for (;;) {
		int client = accept(listener, NULL, NULL);

		if (client >= 0)
			serve(client);
	}
}

static int listen_on_loopback(uint16_t port)
{
	struct sockaddr_in address = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) }, { 0 } };
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(address);

	if (listener < 0 ||
	    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(listener, (struct sockaddr *)&address, size) || listen(listener, SOMAXCONN) ||
	    getsockname(listener, (struct sockaddr *)&address, &size))
		err(EXIT_FAILURE, "cannot listen on port %d", port);
	printf("http://127.0.0.1:%d/\n", ntohs(address.sin_port));
	fflush(stdout);
	return listener;
}

int main(int argc, char **argv)
{
	char *end = "";
	unsigned long port = argc > 1 ? strtoul(argv[1], &end, 10) : 0;
	int listener;

	if (argc > 2 || *end || port > UINT16_MAX)
		errx(2, "usage: prefork-server [PORT]");
	signal(SIGPIPE, SIG_IGN);
	open_metrics();
	listener = listen_on_loopback((uint16_t)port);
	for (int i = 0; i < WORKERS; i++)
		start_worker(listener);
	while (wait(NULL) > 0) {
		TALLY_INC("http_worker_deaths_total");
		start_worker(listener);
	}
	return EXIT_FAILURE;
}
