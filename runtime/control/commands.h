/* What each command of the ABI does. Both calls need the control lock. */
#pragma once

#include "runtime/control/controller.h"

/* Gives a new handle, 0 or a negative errno. */
int command_run(struct controller *controller, const struct tally_abi_command *command,
		struct tally_abi_reply *reply);

/* For one that could not be decoded. Only its handle and type are looked at. */
void command_refused(const struct controller *controller, const struct tally_abi_command *command);
