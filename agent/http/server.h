/* /metrics, served by a thread of its own, so that no scrape delays the control loop. */
#pragma once

#include "agent/daemon/daemon.h"
#include "agent/maps/open_maps.h"

#define HTTP_DEFAULT_ADDRESS "127.0.0.1:9825"

struct http_server;

/*
 * Listens where the daemon's options say. *server is NULL if they say "none", and also if they say
 * nothing and the default address cannot be had. Stop it after a failure too.
 */
int http_start(const struct daemon *daemon, struct open_maps *open, struct http_server **server,
	       struct error *error);
void http_stop(struct http_server *server);
