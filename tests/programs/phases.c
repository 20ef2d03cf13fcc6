/* Two phases of calls and observations. With an argument, it says when one is done and waits. */
#include <stdio.h>
#include <sys/prctl.h>
#include <tally/tally.h>
#include <unistd.h>

__attribute__((noinline)) void work(long size);
__attribute__((noinline)) void never(void);

static struct tally_map *sizes;

void work(long size)
{
	tally_observe(tally_histogram(sizes, NULL, 0), (uint64_t)size);
	__asm__ volatile(""); /* not a tail call, which could not be timed */
}

void never(void)
{
	puts("never");
}

static struct tally_map *open_map(const char *name, enum tally_kind kind)
{
	struct tally_options options = TALLY_OPTIONS_INIT;
	struct tally_map *map = NULL;

	options.kind = kind;
	options.labels = "";
	tally_map_open(name, &options, &map);
	return map;
}

int main(int argc, char **argv)
{
	struct tally_gauge depth = tally_gauge(open_map("depth", TALLY_GAUGE), NULL, 0);

	(void)argv;
	prctl(PR_SET_PTRACER, getppid());
	sizes = open_map("sizes", TALLY_HISTOGRAM);
	for (int phase = 0; phase < 2; phase++) {
		for (int i = 0; i < (phase ? 10 : 1000); i++)
			work(phase ? 7 : 3);
		tally_gauge_set(depth, phase ? -1 : 1);
		if (argc > 1 && puts("done") >= 0 && fflush(stdout) == 0)
			getchar();
	}
	return 7;
}
