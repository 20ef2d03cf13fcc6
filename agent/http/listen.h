/* From HOST:PORT to sockets that listen there. */
#pragma once

#include "util/error.h"
#include "util/vector.h"

typedef VECTOR(int) listen_sockets;

/*
 * Takes HOST:PORT, [IPV6]:PORT, :PORT for every interface, or PORT for loopback. A name gets a
 * socket for each of its addresses. Port 0 is any that is free. A failure leaves none open.
 */
int listen_on(const char *address, listen_sockets *sockets, struct error *error);

/* A socket's own address as it would stand in a URL, for the caller to free. */
char *listen_address_of(int fd);
