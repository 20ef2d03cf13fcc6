/* A map's part of a checkpoint, behind the checksum. What is restored can be saved again. */
#include "agent/daemon/totals.h"
#include "libcounter/maps.h"
#include "tests/fuzz/fuzz.h"

#include <sys/resource.h>

#define MAX_MAP_SIZE (4 << 20) /* a map may ask for all its memory at once */

static void remove_maps(void)
{
	struct tally_names list;

	require(!tally_list_maps(NULL, &list));
	for (size_t i = 0; i < list.count; i++)
		require(!tally_map_remove(list.names[i]));
	tally_names_free(&list);
}

static void ignore(const char *message)
{
	(void)message;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct unpacker unpacker = { (const char *)bytes, (const char *)bytes + size, false };
	struct buffer packed = { 0 };
	struct error error;

	tally_set_log(ignore);
	require(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){ MAX_MAP_SIZE, MAX_MAP_SIZE }));
	for (int i = 0; i < 2 && unpacker.at < unpacker.end; i++) {
		const char *name =
			unpack_text(&(struct unpacker){ unpacker.at, unpacker.end, false }, NULL);

		if (!totals_restore(&unpacker, size & 1, &error))
			require(!totals_save(&packed, name));
	}
	free(packed.bytes);
	remove_maps();
	return 0;
}
