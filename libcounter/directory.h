/* Where named maps live, and who may touch them. All of it is async-signal-safe. */
#pragma once

#include "libcounter/create.h"

#include <sys/stat.h>

#define TALLY_SUFFIX ".tally"
#define TALLY_FILE_NAME_SIZE (TALLY_NAME_MAX + sizeof(TALLY_SUFFIX))
#define TALLY_NUMBERED_SIZE 48

/* Gives -EINVAL or -ENAMETOOLONG for what cannot be a map's name. */
int tally_file_name(const char *name, char file[TALLY_FILE_NAME_SIZE]);

/* The user's own directory. The result may be in `buffer`. */
const char *tally_directory_path(char buffer[TALLY_NUMBERED_SIZE]);

/* These return descriptors. */

/* Opens a directory to look into, NULL being the user's own. */
int tally_directory_open(const char *path);

/* Opens the user's own directory to count into, making it if need be. */
int tally_directory_enter(void);

/* Opens a map's file; `access` is O_RDWR or O_RDONLY. */
int tally_file_open(int directory, const char *file, int access);

/* Opens one of the user's own for writing. If there is none, one appears, complete. */
int tally_file_open_or_create(int directory, const char *file, const struct tally_recipe *recipe,
			      struct stat *status);
