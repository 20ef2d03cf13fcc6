#include <tally/tally.h>

void plugin_count(void);

void plugin_count(void)
{
	struct tally_map *map;

	tally_map_open("opens_total", NULL, &map);
	tally_add(tally_counter_str(map, "plugin"), 1);
	/* The second time round, the last thing to run is the inline sequence. */
	for (int i = 0; i < 2; i++)
		TALLY_INC("calls_total");
}
