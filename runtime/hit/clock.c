#include "runtime/hit/clock.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "abi/event.h"

/* A reading is good to some tens of nanoseconds, so the scale is to about one part in 10,000. */
#define CALIBRATION_NS 200000
/* Some counters tick only every 40 ns or so, and need longer for that. */
#define CALIBRATION_TICKS 10000
#define MAX_CALIBRATION_NS (10 * NS_PER_MS)
#define TRIES 8

uint64_t clock_scale;

struct reading {
	uint64_t ticks, ns;
};

/* The kernel takes a counter off this list when it finds that it drifts or differs by CPU. */
static bool ticks_are_trusted(void)
{
	int fd = open("/sys/devices/system/clocksource/clocksource0/available_clocksource",
		      O_RDONLY | O_CLOEXEC);
	char list[256] = " ";

	if (fd < 0)
		return false;
	if (pread(fd, list + 1, sizeof(list) - 2, 0) < 0)
		*list = '\0';
	close(fd);
	return abi_pattern_matches("* " ARCH_TICK_SOURCE " *", list);
}

/* The quickest of several, since one may be interrupted. */
static struct reading read_both(void)
{
	struct reading best = { 0 };
	uint64_t least = UINT64_MAX;

	for (int i = 0; i < TRIES; i++) {
		uint64_t before = arch_ticks(), ns = system_monotonic_ns(),
			 taken = arch_ticks() - before;

		if (taken < least) {
			least = taken;
			best = (struct reading){ before + taken / 2, ns };
		}
	}
	return best;
}

static uint64_t calibrate(void)
{
	struct reading start = read_both(), end;

	do
		end = read_both();
	while (end.ns - start.ns <
	       (end.ticks - start.ticks < CALIBRATION_TICKS ? MAX_CALIBRATION_NS : CALIBRATION_NS));
	/* The process was stopped for seconds, or the counter was. */
	if (end.ns - start.ns > UINT32_MAX || end.ticks <= start.ticks)
		return 0;
	return ((end.ns - start.ns) << CLOCK_SCALE_BITS) / (end.ticks - start.ticks);
}

void clock_start(void)
{
	static bool has_started;

	if (!has_started && ticks_are_trusted())
		clock_scale = calibrate();
	has_started = true;
}
