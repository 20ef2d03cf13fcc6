/*
 * What the inline code of <tally/tally.h> 0.1 does with a handle, written out. Programs carry that
 * code with them, so this includes no header of ours and must never change. It has one thread, and
 * so needs no restartable sequence.
 */
#include <stdint.h>
#include <sys/rseq.h>

#define ADDS 1000

struct handle {
	uintptr_t cell;
	const uintptr_t *row;
};

struct site {
	uintptr_t no_cpus[1];
	const uintptr_t *row;
};

int tally_map_open(const char *name, const void *options, void **map);
struct handle tally_counter_str(void *map, const char *key);
void tally_add_slow(struct handle handle, int64_t amount);
void tally_site_add_slow(struct site *site, const char *name, int64_t amount);

static int try_add(struct handle handle)
{
	const volatile struct rseq *area =
		(const void *)((char *)__builtin_thread_pointer() + __rseq_offset);
	uint32_t cpu = area->cpu_id;

	if (cpu >= handle.row[-1] || !handle.row[cpu])
		return 0;
	++*(int64_t *)(handle.cell + handle.row[cpu]);
	return 1;
}

int main(void)
{
	static struct site site = { { 0 }, site.no_cpus + 1 };
	int slow_adds = 0;
	void *map;

	if (tally_map_open("by_handle", 0, &map))
		return 1;

	struct handle handle = tally_counter_str(map, "a");

	for (int i = 0; i < ADDS; i++) {
		if (!try_add(handle)) {
			tally_add_slow(handle, 1);
			slow_adds++;
		}
		if (!try_add((struct handle){ 0, site.row })) {
			tally_site_add_slow(&site, "by_site", 1);
			slow_adds++;
		}
	}
	/* The library would give the right counts by itself too. */
	return __rseq_size && slow_adds >= ADDS;
}
