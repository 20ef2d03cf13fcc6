/* The libraries that a program starts with, found as the loader finds them but running nothing. */
#pragma once

#include "probe/elf/module.h"
#include "probe/plan.h"

struct load_order {
	VECTOR(struct loaded_module) modules; /* the file itself, then in the order of loading */
	VECTOR(char *) faults;		      /* for each library that is left out, why */
};

/* A name without a slash is sought on $PATH, then here, then among the system's libraries. */
int load_order_open(struct load_order *program, const char *name, struct error *error);
void load_order_close(struct load_order *program);
