/*
 * A file that grows at two places, its head and its body, and can be read after every call.
 *
 * A VCD declares all signals before the first value, but we meet them on the way. So there is a
 * gap of blank lines after the head. When it is used up, a copy with a wider gap takes the file's
 * place. All functions return 0 or a negative errno.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct vcd_file {
	char *path;
	char *draft; /* the name of each copy until it is complete */
	int fd;	     /* -1 until the head is begun: so long, an older file is left alone */
	size_t head_size, body_start, body_size;
};

int vcd_file_open(struct vcd_file *file, const char *path);
int vcd_file_add_head(struct vcd_file *file, const char *text, size_t size);
int vcd_file_add_body(struct vcd_file *file, const char *text, size_t size);

/* Replaces the head, the gap and the first `skip` bytes of the body. `head` is lines of text. */
int vcd_file_finish(struct vcd_file *file, const char *head, size_t size, size_t skip);

void vcd_file_close(struct vcd_file *file);
