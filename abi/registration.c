#include "abi/registration.h"

#include <errno.h>
#include <string.h>

#include "abi/layout.h"

#define MAGIC 0xC57C57C5u
#define OLDEST_REGISTRATION 8

struct record {
	uint32_t magic;
	struct tally_abi_registration is;
};

static const struct abi_layout layout = {
	.size = { ABI_REGISTRATION_SIZE, ABI_REGISTRATION_SIZE },
	.fields = {
		ABI_FIELD(record, magic, 0, 0),
		ABI_FIELD(record, is.major, 4, 4),
		ABI_FIELD(record, is.minor, 8, 8),
		ABI_FIELD(record, is.pid, 12, 12),
		ABI_FIELD(record, is.ppid, 16, 16),
		ABI_FIELD(record, is.uid, 20, 20),
		ABI_FIELD(record, is.gid, 24, 24),
		ABI_FIELD(record, is.long_bits, 28, 28),
		ABI_FIELD(record, is.alignments, 32, 32),
		ABI_FIELD(record, is.socket_type, 52, 52),
		/* The name may fill its 16 bytes, so the struct has one more. */
		{ offsetof(struct record, is.name), 16, { 56, 56 }, false },
		ABI_FIELD(record, is.flags, 72, 72),
		ABI_FIELD(record, is.cookie, 76, 76),
	},
};

void abi_registration_encode(const struct tally_abi_registration *registration,
			     unsigned char bytes[ABI_REGISTRATION_SIZE])
{
	abi_pack(&layout, ABI_NEWEST_VERSION, &(struct record){ MAGIC, *registration }, bytes);
}

int abi_registration_decode(const unsigned char bytes[ABI_REGISTRATION_SIZE],
			    struct tally_abi_registration *registration)
{
	struct record record;

	memset(&record, 0, sizeof(record));
	abi_unpack(&layout, ABI_NEWEST_VERSION, bytes, &record);
	if (record.magic != MAGIC)
		return record.magic == __builtin_bswap32(MAGIC) ? -EPROTONOSUPPORT : -EPROTO;
	if (record.is.major < OLDEST_REGISTRATION || record.is.major > ABI_NEWEST_VERSION)
		return -EPROTONOSUPPORT;
	if (record.is.socket_type > TALLY_ABI_SOLE_SOCKET)
		return -EPROTO;
	*registration = record.is;
	return 0;
}
