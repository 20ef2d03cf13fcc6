/* Obeying a controller: the agent, or any daemon that speaks the ABI. */
#pragma once

#include <stdbool.h>

#include "abi/link.h"

struct controller {
	struct abi_link link;
	int pid;		  /* in our namespace, or zero */
	bool is_extended;	  /* it is our agent */
	bool must_be_root;	  /* anyone could have taken the address */
	bool is_connected;	  /* kept up by the listener */
	bool gives_keys;	  /* its notify socket is in step */
	bool wants_kept;	  /* it has sent KEEP */
	uint32_t setups_finished; /* how often it has sent REGISTER_DONE on this connection */
};

/*
 * Connects to a path, or to an abstract name after an '@', and registers. The peer
 * must be our own user or root, since it can make us run anything.
 */
int controller_connect(struct controller *controller, const char *address, uint32_t flags);
void controller_disconnect(struct controller *controller);

/* Waits for a command; see abi_link_receive(). One thread at a time may do so. */
int controller_receive(struct controller *controller, int idle_ms, struct abi_received *received);

/* Carries it out and replies. Fails only if the socket does. Takes the control lock. */
int controller_obey(struct controller *controller, struct abi_received *received);
