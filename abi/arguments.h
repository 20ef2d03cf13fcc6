/* The arguments of each command: their layouts, their order and what makes them valid. */
#pragma once

#include <tally/abi.h>

#include "abi/layout.h"

typedef void abi_code_arguments(struct abi_coder *coder, struct tally_abi_command *command);

abi_code_arguments abi_code_counter, abi_code_cpu_shard, abi_code_global_shard, abi_code_event;
abi_code_arguments abi_code_map, abi_code_patch, abi_code_resolve, abi_code_defer;

/* These have a head, which version 10 puts in the command's header, and then their data. */
extern const struct abi_layout abi_filter_head, abi_exclusion_head;
abi_code_arguments abi_code_filter, abi_code_exclusion;
