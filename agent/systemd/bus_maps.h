/* Maps and texts as the values of a D-Bus reply. */
#pragma once

#include <systemd/sd-bus.h>

#include "agent/maps/open_maps.h"

#define BUS_LIST_TYPE "a(ssas)"
#define BUS_SERIES_TYPE "asxtua(tt)"
#define BUS_MAP_TYPE "sasta(" BUS_SERIES_TYPE ")"

/* With constant types and clean text, these fail only when memory runs out. */
#define bus_checked(reply, result) ((void)alloc_checked((result) < 0 ? NULL : (reply)))
#define bus_append(reply, ...) bus_checked(reply, sd_bus_message_append(reply, __VA_ARGS__))
#define bus_begin(reply, ...) bus_checked(reply, sd_bus_message_open_container(reply, __VA_ARGS__))
#define bus_end(reply) bus_checked(reply, sd_bus_message_close_container(reply))

/* A copy to free, in which bytes that D-Bus allows in no string are spelt as \xNN. */
char *bus_text(const char *text);

void bus_append_text(sd_bus_message *reply, const char *text);

/* The name, kind and labels of each map in the agent's own directory that can be read. */
int bus_append_list(sd_bus_message *reply, struct open_maps *open, struct error *error);

/* One map's kind, labels, dropped count and series. */
int bus_append_map(sd_bus_message *reply, struct open_maps *open, const char *name,
		   struct error *error);
