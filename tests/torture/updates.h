/* Every way to count, each with its entry in the books. */
#pragma once

#include <tally/tally.h>

#include "books.h"

/* A thread, or its signal handler. */
struct writer {
	volatile struct books *books;
	volatile struct seat *seat;
	volatile struct account *account;
	unsigned int number; /* of that account */
	struct tally_map *fresh;
	uint64_t random;
};

uint32_t pick(struct writer *writer, uint32_t choices);

void open_map(const char *name, struct tally_options options, struct tally_map **map);
void open_lasting_maps(void);

/* These are safe in a signal handler. */
void update_anything(struct writer *writer);
void call_a_place(struct writer *writer);
void add_a_new_key(struct writer *writer);
