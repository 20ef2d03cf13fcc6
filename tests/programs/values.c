/* Calls functions with arguments of many types, for rules to read. */
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tally/event.h>
#include <unistd.h>

#include "probed.h"

enum color {
	RED,
	GREEN,
	BLUE = -2
};

struct point {
	int x, y;
	long z;
};

struct request {
	int id;
	char method[8];
	const char *path;
	unsigned urgent : 1;
	int delta : 5;
	uint64_t wide : 40;
	enum color color;
	union {
		short small;
		long large;
	};
	struct point corners[2];
	struct request *next;
	double weight;
	void (*handler)(int);
};

int generation = 7;
const char codes[][3] = { "EUR", "USD", "EUR", "E" }; /* the first three have no NUL */
static const short primes[] = { 2, 3, 5, 7, 11 };

PROBED void digit(int x)
{
	USE(x);
	USE(primes);
}

PROBED void widths(signed char c, unsigned short s, int i, unsigned u, long l, bool b, int seventh,
		   const char *eighth)
{
	USE(c + s + i + u + l + b + seventh);
	USE(eighth);
}

PROBED void mixed(double scale, int count, struct point at)
{
	USE((long)(scale * count) + at.x + at.y + at.z);
}

PROBED void serve(const struct request *request)
{
	USE(request);
}

PROBED void greet(const char *name, const char *other)
{
	USE(name);
	USE(other);
}

PROBED int status(int code)
{
	USE(code);
	return -code;
}

PROBED long total(long n)
{
	long sum = 0;

	for (int i = 0; i < n; i++) {
		TALLY_EVENT(values, turn, i);
		sum += primes[i];
	}
	return sum;
}

PROBED void leaf(void)
{
	USE(0);
}

static inline __attribute__((always_inline)) void folded(int n)
{
	KEEP(n);
}

PROBED void left(int n)
{
	leaf();
	folded(n);
	USE(total(2));
}

PROBED void right(int n)
{
	leaf();
	leaf();
	folded(n);
	USE(0);
}

PROBED void copy_text(void)
{
	char *copy = strdup("twelve bytes");

	USE(copy);
	free(copy);
}

PROBED __attribute__((noreturn)) void quit(void)
{
	exit(0);
}

/* Its call is its last instruction, so the return address lies beyond it. */
PROBED void finish(void)
{
	quit();
}

static void *work(void *unused)
{
	pthread_setname_np(pthread_self(), "worker");
	leaf();
	printf("%d %d\n", getpid(), gettid());
	return unused;
}

static void send_requests(void)
{
	struct request last = { 2, "POST", "/b", 0, 15, 1, BLUE, { -3 }, .handler = digit };
	struct request first = {
		1,
		"GET",
		"/a",
		1,
		-16,
		0xffffffffff,
		GREEN,
		{ 4 },
		{ { 1, 2, 3 }, { 4, 5, 6 } },
		.next = &last,
	};

	serve(&first);
	serve(&last);
}

int main(void)
{
	pthread_t thread;

	for (int x = 0; x < 10; x++)
		digit(x);
	widths(-1, 65535, -3, 4000000000, -5000000000, true, -7, "eight");
	mixed(0.5, 6, (struct point){ -1, 2, 3 });
	send_requests();
	greet("ann", "ann");
	greet("anna", "ann");
	greet("a*", "b\\");
	for (int code = -1; code < 3; code++)
		USE(status(code));
	USE(total(5));
	left(1);
	right(2);
	copy_text();
	pthread_create(&thread, NULL, work, NULL);
	pthread_join(thread, NULL);
	finish();
}
