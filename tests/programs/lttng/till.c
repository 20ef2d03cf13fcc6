/*
 * Has the same events as tracepoints (WITH_LTTNG) or as markers. It answers each line of its input
 * with "ok", having done what that says.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef WITH_LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "tests/programs/lttng/till_tracepoints.h"
#define EVENT(...) lttng_ust_tracepoint(__VA_ARGS__)
#else
#include <tally/event.h>
#define EVENT(...) TALLY_EVENT(__VA_ARGS__)
#endif

static void round_of_events(void)
{
	static const char *const goods[] = { "apple", "apricot", "pear", "a*", "" };

	for (int amount = -5; amount < 15; amount++)
		EVENT(till, sale, amount, goods[(amount + 5) % 5]);
	for (int i = 0; i < 3; i++)
		EVENT(till, jam, i);
	EVENT(till, open);
	EVENT(till, opening);
	EVENT(till, opening);
}

/* The child carries on with the input. */
static void hand_over_to_child(void)
{
	int status;

	if (fork() > 0)
		exit(wait(&status) < 0 || status != 0);
}

int main(void)
{
	char line[64];

	setvbuf(stdout, NULL, _IOLBF, 0);
	while (fgets(line, sizeof(line), stdin)) {
		if (strcmp(line, "round\n") == 0)
			round_of_events();
		else if (strcmp(line, "fork\n") == 0)
			hand_over_to_child();
		puts("ok");
	}
	return 0;
}
