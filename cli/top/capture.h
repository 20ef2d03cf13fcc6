/* Keeping a command off the terminal while that shows our screen, and giving its output later. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "util/error.h"

#define CAPTURE_SIZE ((size_t)64 * 1024)

struct capture {
	int fd;	      /* readable when there is output; -1 if there will be no more */
	int saved[3]; /* our standard descriptors, or -1 for those that were not the terminal */
	size_t size;  /* of all that has come */
	char ring[CAPTURE_SIZE];
};

/* A command that is started between these two is captured. The second follows a failure too. */
int capture_begin(struct capture *capture, struct error *error);
void capture_end(struct capture *capture);

/* Takes some of what has come, without waiting. Gives whether there was any. */
bool capture_read(struct capture *capture);

/* Writes the end of what has come since the last time. */
void capture_replay(struct capture *capture, int fd);
