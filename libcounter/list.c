/* Which maps a directory holds. */
#include "libcounter/directory.h"
#include "libcounter/maps.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *tally_own_directory(void)
{
	static _Thread_local char buffer[TALLY_NUMBERED_SIZE];

	return tally_directory_path(buffer);
}

static size_t name_length(const struct dirent *entry)
{
	const char *suffix = strrchr(entry->d_name, '.');

	return suffix && strcmp(suffix, TALLY_SUFFIX) == 0 ? (size_t)(suffix - entry->d_name) : 0;
}

static int is_map(const struct dirent *entry)
{
	return name_length(entry) > 0;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Frees the entries. */
static int take_names(struct dirent **entries, size_t count, struct tally_names *list)
{
	list->names = calloc(count + 1, sizeof(*list->names));
	for (size_t i = 0; i < count; i++) {
		char *name =
			list->names ? strndup(entries[i]->d_name, name_length(entries[i])) : NULL;

		if (name)
			list->names[list->count++] = name;
		free(entries[i]);
	}
	free(entries);
	if (!list->names || list->count < count) {
		tally_names_free(list);
		return -ENOMEM;
	}
	qsort(list->names, count, sizeof(*list->names), compare_names);
	return 0;
}

int tally_list_maps(const char *path, struct tally_names *list)
{
	int directory = tally_directory_open(path);
	struct dirent **entries;
	int count, err;

	*list = (struct tally_names){ 0 };
	if (directory < 0)
		return directory == -ENOENT && !path ? 0 : directory;
	count = scandirat(directory, ".", &entries, is_map, NULL);
	err = count < 0 ? -errno : take_names(entries, (size_t)count, list);
	close(directory);
	return err;
}

void tally_names_free(struct tally_names *list)
{
	for (size_t i = 0; list->names && i < list->count; i++)
		free(list->names[i]);
	free(list->names);
	*list = (struct tally_names){ 0 };
}
