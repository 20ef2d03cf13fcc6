/* Whole files, read and replaced. The path "-" is standard input or output. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/resource.h>

#include "util/arena.h"
#include "util/error.h"

/* Gives the bytes, with a NUL after them, for the caller to free. -EFBIG: more than `limit`. */
int file_read(const char *path, size_t limit, char **bytes, size_t *size, struct error *error);

/* The same for the rest of an open file, pipe or socket. */
int file_read_to_end(int fd, size_t limit, char **bytes, size_t *size);

/* Goes on after a short write or a signal. */
int file_write_all(int fd, const char *bytes, size_t size);

/* A regular file's bytes, without a copy. All zeroes is an empty one. */
struct mapped_file {
	char *bytes;
	size_t size;
};

int file_map(const char *path, struct mapped_file *file, struct error *error);
void file_unmap(struct mapped_file *file);

enum file_flag {
	FILE_PRIVATE = 0x1, /* it is for its owner alone, and has one writer */
	FILE_DURABLE = 0x2, /* it is on the disk when the call returns */
};

/*
 * Whatever happens, the file has its old contents or the new ones. It keeps its mode, and a link
 * to it stays one. A device or a pipe is just written to.
 */
int file_replace(const char *path, const void *bytes, size_t size, unsigned flags,
		 struct error *error);

/* Allows all the descriptors that the hard limit does, and gives the limits as they were. */
struct rlimit file_raise_limit(void);

/* A text that is printed to memory. It must not move while it is open. */
struct text_stream {
	FILE *file;
	char *text;
	size_t size;
};

void text_stream_open(struct text_stream *stream);

/* Gives the text, for the caller to free. */
char *text_stream_close(struct text_stream *stream);

/* The same, but the arena has it. */
char *text_stream_close_into(struct text_stream *stream, struct arena *arena);
