/* The modules of another process: their symbols, and the frames of a thread that is stopped. */
#pragma once

#include <elfutils/libdwfl.h>

#include "agent/join/tracee.h"
#include "util/vector.h"

enum module_role {
	MODULE_UNKNOWN, /* no module at all: code that was made at run time */
	MODULE_ORDINARY,
	MODULE_LIBC,
	MODULE_LOADER,
	MODULE_RUNTIME,
	MODULE_VDSO,
	MODULE_ALLOCATOR, /* it has a malloc of its own */
};

/* Start with all zeroes. It must not move. */
struct image {
	Dwfl *dwfl;
	const struct tracee *tracee;
	Dwfl_Module *libc; /* or NULL */
	uint64_t vdso;	   /* or zero */
	bool has_runtime;
};

struct image_frame {
	uint64_t address, stack_pointer;
	enum module_role role;
	const char *function; /* if it is one that libc exports; else empty */
	bool was_interrupted; /* by a signal, whose handler the frames before it belong to */
};

typedef VECTOR(struct image_frame) image_frames_t;

/* Catches up with the process, by way of a thread that we have stopped. */
bool image_update(struct image *image, const struct tracee *tracee);
void image_close(struct image *image);

/* Its address, or zero. For thread-local variables, only differences have a meaning. */
uint64_t image_libc_symbol(const struct image *image, const char *name);

/* Appends that thread's frames, innermost first, as far as they can be told. */
void image_frames(const struct image *image, image_frames_t *frames);
