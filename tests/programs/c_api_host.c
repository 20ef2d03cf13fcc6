/* Loads, uses and unloads a plugin many times. Prints how many mappings that has added. */
#include <dlfcn.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static int count_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	int count = 0;

	if (!maps)
		err(EXIT_FAILURE, "/proc/self/maps");
	for (int letter; (letter = getc(maps)) != EOF;)
		count += letter == '\n';
	fclose(maps);
	return count;
}

static void ignore(int number)
{
	(void)number;
}

static void use_plugin(const char *path)
{
	void *plugin = dlopen(path, RTLD_NOW);

	if (!plugin)
		errx(EXIT_FAILURE, "%s", dlerror());
	((void (*)(void))dlsym(plugin, "plugin_count"))();
	dlclose(plugin);
	/* To deliver a signal, the kernel reads the sequence that the thread last named. */
	raise(SIGUSR1);
}

int main(int argc, char **argv)
{
	int before;

	if (argc != 2)
		return 2;
	signal(SIGUSR1, ignore);
	use_plugin(argv[1]);
	before = count_mappings();
	for (int i = 1; i < 1000; i++)
		use_plugin(argv[1]);
	printf("%d\n", count_mappings() - before);
	return EXIT_SUCCESS;
}
