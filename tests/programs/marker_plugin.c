/* A library with markers, for marker_shell.c to load. */
#include <tally/event.h>

void plugin_work(long count);

__attribute__((constructor)) static void loaded(void)
{
	TALLY_EVENT(plugin, loaded);
}

void plugin_work(long count)
{
	for (long i = 0; i < count; i++) {
		TALLY_EVENT(plugin, work, i);
		TALLY_EVENT(demo, hit);
	}
}
