/* Making a borrowed thread load and start the runtime. */
#pragma once

#include "agent/join/image.h"
#include "agent/join/tracee.h"
#include "util/error.h"

/* Its errno and what dlerror() would tell it stay as they were. The words are a phrase. */
int load_runtime(struct tracee *tracee, const struct image *image, const char *runtime_path,
		 const char *agent_address, struct error *error);
