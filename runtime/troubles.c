#include "runtime/troubles.h"

#include <string.h>
#include <sys/stat.h>

#include "libcounter/guest.h"
#include "runtime/grace.h"

static struct tally_map *troubles;
static char back_door[sizeof(ABI_BACK_DOOR) + TALLY_DECIMAL_SIZE + TALLY_DECIMAL_SIZE];

static void append_number(char *text, uint64_t number)
{
	char digits[TALLY_DECIMAL_SIZE];
	struct tally_part part = tally_unsigned_decimal(number, digits);

	text += strlen(text);
	memcpy(text, part.text, part.length);
	text[part.length] = '\0';
}

static void name_back_door(int fd)
{
	struct stat file;

	if (fstat(fd, &file) != 0)
		return;
	memcpy(back_door, ABI_BACK_DOOR, sizeof(ABI_BACK_DOOR));
	append_number(back_door, file.st_dev);
	memcpy(back_door + strlen(back_door), "-", sizeof("-"));
	append_number(back_door, file.st_ino);
}

const char *troubles_back_door(void)
{
	return *back_door ? back_door : NULL;
}

int troubles_use(int fd)
{
	struct tally_map *map, *old = troubles;
	int err = grace_start();

	if (!err)
		err = tally_map_attach(fd, &map);
	if (err)
		return err;
	name_back_door(fd);
	/* Pairs with the acquire in current(), which must see the whole view. */
	__atomic_store_n(&troubles, map, __ATOMIC_RELEASE);
	if (old && grace_wait())
		tally_map_detach(old);
	return 0;
}

static struct tally_map *current(void)
{
	return __atomic_load_n(&troubles, __ATOMIC_ACQUIRE);
}

void trouble_add(const char *kind, const char *subject, const char *detail, int64_t amount)
{
	const char *key[] = { kind, subject, detail };
	unsigned int phase;

	if (!current())
		return;
	phase = grace_enter();
	tally_add(tally_counter_labels(current(), key, sizeof(key) / sizeof(*key)), amount);
	grace_leave(phase);
}

void trouble_skip(uint64_t token, const char *event, const char *reason)
{
	char kind[sizeof(ABI_TROUBLE_SKIPPED) + TALLY_DECIMAL_SIZE] = ABI_TROUBLE_SKIPPED;

	append_number(kind, token);
	trouble(kind, event, reason);
}
