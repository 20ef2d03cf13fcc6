/* Why the runtime cannot get into a program. */
#pragma once

#include <stdbool.h>

/*
 * A phrase such as "it is statically linked, so ...", for the caller to free; or NULL if nothing
 * about the file stands in the way. A script is judged by its interpreter.
 */
char *program_obstacle(const char *path);

/* What holds however the runtime is loaded: NULL, or such as "is statically linked, so ...". */
const char *program_file_obstacle(const char *path);

/* The program or, for a script, its interpreter. The caller frees it. */
char *program_image(const char *path);

/* Whether the file is the dynamic loader, which gives the program that it runs another name. */
bool program_is_loader(const char *path);
