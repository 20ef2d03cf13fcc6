/* A library whose function is called by its constructor and destructor, and has an ifunc. */
#include <dlfcn.h>
#include <tally/event.h>

#include "scenario.h"

#ifndef NAME
#define NAME plugin_work
#endif

COUNTED long NAME(long value)
{
	TALLY_EVENT(plugin, work, value);
	return value * 5 + 2;
}

static long chosen(long value)
{
	return value * 7 + 3;
}

/* Reads data that is right only once the library has been relocated. */
static long (*volatile choice)(long) = chosen;

__attribute__((used)) static long (*resolve_pick(void))(long)
{
	return choice;
}

long plugin_pick(long value) __attribute__((ifunc("resolve_pick")));

long plugin_run(long times)
{
	long total = 0;

	while (times--)
		total += NAME(times) + plugin_pick(times);
	return total;
}

/* The loader searches this library's run path, not that of the program or of a wrapper. */
void *plugin_open(const char *name)
{
	void *volatile library = dlopen(name, RTLD_NOW);

	return library;
}

__attribute__((constructor)) static void first(void)
{
	plugin_run(1);
}

__attribute__((destructor)) static void last(void)
{
	plugin_run(1);
}
