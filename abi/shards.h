/* The inside of a set of shards, for a daemon that makes their files itself. */
#pragma once

#include "abi/plain.h"

struct tally_abi_shards {
	struct plain_counter counter;
	uint32_t count; /* of files: the CPUs' in order, then maybe the global one */
	int fds[];
};

/* One with no files yet, for a valid counter; or NULL. */
struct tally_abi_shards *abi_shards_alloc(const struct tally_abi_counter *counter);
