#include "runtime/troubles.h"

#include "libcounter/guest.h"

static struct tally_map *troubles;

void troubles_use(struct tally_map *map)
{
	/* Pairs with the acquire in trouble_add(), which must see the whole view. */
	__atomic_store_n(&troubles, map, __ATOMIC_RELEASE);
}

void trouble_add(const char *kind, const char *subject, const char *detail, int64_t amount)
{
	struct tally_map *map = __atomic_load_n(&troubles, __ATOMIC_ACQUIRE);
	const char *key[] = { kind, subject, detail };

	if (map)
		tally_add(tally_counter_labels(map, key, sizeof(key) / sizeof(*key)), amount);
}
