#include "agent/process.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

struct path {
	char text[64];
};

static struct path path_of(pid_t pid, const char *file)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "/proc/%d/%s", pid, file);
	return path;
}

static void find_line(pid_t pid, const char *name, const char *prefix, char text[PROCESS_TEXT_SIZE])
{
	FILE *file = fopen(path_of(pid, name).text, "re");
	char *line = NULL;
	size_t room = 0;

	*text = '\0';
	while (file && getline(&line, &room, file) > 0) {
		if (strncmp(line, prefix, strlen(prefix)) == 0) {
			const char *value = line + strlen(prefix);

			snprintf(text, PROCESS_TEXT_SIZE, "%.*s", (int)strcspn(value, "\n"), value);
			break;
		}
	}
	if (file)
		fclose(file);
	free(line);
}

void process_text(pid_t pid, const char *file, char text[PROCESS_TEXT_SIZE])
{
	find_line(pid, file, "", text);
}

void process_status(pid_t pid, const char *field, char text[PROCESS_TEXT_SIZE])
{
	char *prefix = xasprintf("%s:\t", field);

	find_line(pid, "status", prefix, text);
	free(prefix);
}

long process_number(pid_t pid, const char *field)
{
	char text[PROCESS_TEXT_SIZE];

	process_status(pid, field, text);
	return strtol(text, NULL, 10);
}

struct process_system_call process_system_call(pid_t thread)
{
	struct process_system_call call;
	char text[PROCESS_TEXT_SIZE], *at;

	process_text(thread, "syscall", text);
	call.number = strtol(text, &at, 10);
	if (at == text)
		call.number = -1;
	for (size_t i = 0; i < ARRAY_SIZE(call.arguments); i++)
		call.arguments[i] = strtoull(at, &at, 16);
	return call;
}

uint64_t process_start_time(pid_t pid)
{
	const int fields_after_name = 20;
	char text[PROCESS_TEXT_SIZE];
	const char *at;

	process_text(pid, "stat", text);
	at = strrchr(text, ')');
	for (int field = 0; at && field < fields_after_name; field++)
		at = strchr(at + 1, ' ');
	return at ? strtoull(at, NULL, 10) : 0;
}

bool process_differs(pid_t pid, const char *link)
{
	struct stat ours, theirs;

	return stat(path_of(getpid(), link).text, &ours) == 0 &&
	       stat(path_of(pid, link).text, &theirs) == 0 &&
	       (ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino);
}

char *process_link(pid_t pid, const char *link)
{
	char target[PATH_MAX];
	ssize_t length = readlink(path_of(pid, link).text, target, sizeof(target));

	return length < 0 ? NULL : xstrndup(target, (size_t)length);
}

static void list_ids(const char *path, pids_t *ids)
{
	DIR *directory = opendir(path);
	const struct dirent *entry;

	while (directory && (entry = readdir(directory))) {
		pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);

		if (id > 0)
			vector_push(ids, id);
	}
	if (directory)
		closedir(directory);
}

static bool is_alive(pid_t thread)
{
	char state[PROCESS_TEXT_SIZE];

	process_status(thread, "State", state);
	return *state && *state != 'Z' && *state != 'X';
}

void process_threads(pid_t pid, pids_t *threads)
{
	pids_t all = { 0 };

	list_ids(path_of(pid, "task").text, &all);
	vector_each(thread, &all)
		if (is_alive(*thread))
			vector_push(threads, *thread);
	vector_free(&all);
}

pid_t process_living_thread(pid_t pid)
{
	pids_t threads = { 0 };

	if (is_alive(pid))
		return pid;
	process_threads(pid, &threads);
	pid = threads.count ? *threads.items : 0;
	vector_free(&threads);
	return pid;
}

char *process_program(pid_t pid)
{
	char name[PROCESS_TEXT_SIZE];

	process_text(pid, "comm", name);
	return process_link(process_living_thread(pid), "exe") ?: xstrdup(name);
}

void process_family(pid_t ancestor, pids_t *family)
{
	pids_t all = { 0 }, parents = { 0 };
	size_t next = family->count;

	list_ids("/proc", &all);
	vector_each(pid, &all)
		vector_push(&parents, *pid == getpid() ? 0 : (pid_t)process_number(*pid, "PPid"));
	if (process_living_thread(ancestor))
		vector_push(family, ancestor);
	for (; next < family->count; next++)
		for (size_t i = 0; i < parents.count; i++)
			if (parents.items[i] == family->items[next] && all.items[i] != ancestor &&
			    process_living_thread(all.items[i]))
				vector_push(family, all.items[i]);
	vector_free(&all);
	vector_free(&parents);
}

bool process_has_thread_named(pid_t pid, const char *glob)
{
	char text[PROCESS_TEXT_SIZE];
	pids_t threads = { 0 };
	bool has_one = false;

	list_ids(path_of(pid, "task").text, &threads);
	vector_each(thread, &threads) {
		process_text(*thread, "comm", text);
		has_one |= *thread != pid && fnmatch(glob, text, 0) == 0;
	}
	vector_free(&threads);
	return has_one;
}

bool process_thread_is_at_work(pid_t pid, const char *name)
{
	char text[PROCESS_TEXT_SIZE];
	pids_t threads = { 0 };
	bool is_at_work = false;

	process_threads(pid, &threads);
	vector_each(thread, &threads) {
		process_status(*thread, "Name", text);
		if (strcmp(text, name) != 0)
			continue;
		process_status(*thread, "State", text);
		is_at_work |= *text == 'R' || *text == 'D';
	}
	vector_free(&threads);
	return is_at_work;
}

/* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
static struct process_mapping parse_mapping(char *line)
{
	struct process_mapping mapping = { .start = strtoull(line, &line, 16) };
	unsigned major;

	mapping.end = strtoull(line + 1, &line, 16);
	mapping.is_shared_for_writing = strncmp(line, " rw-s", strlen(" rw-s")) == 0;
	for (int field = 0; field < 2; field++)
		line += 1 + strcspn(line + 1, " ");
	major = (unsigned)strtoul(line, &line, 16);
	mapping.device = makedev(major, (unsigned)strtoul(line + 1, &line, 16));
	mapping.inode = strtoull(line, NULL, 10);
	return mapping;
}

typedef bool mapping_test(const struct process_mapping *mapping, const void *context);

static bool find_mapping(pid_t pid, mapping_test *is_wanted, const void *context,
			 struct process_mapping *mapping)
{
	FILE *file = fopen(path_of(pid, "maps").text, "re");
	bool is_found = false;
	char *line = NULL;
	size_t room = 0;

	while (file && !is_found && getline(&line, &room, file) > 0) {
		*mapping = parse_mapping(line);
		is_found = is_wanted(mapping, context);
	}
	if (file)
		fclose(file);
	free(line);
	return is_found;
}

static bool holds_address(const struct process_mapping *mapping, const void *context)
{
	const uint64_t *address = context;

	return *address >= mapping->start && *address < mapping->end;
}

bool process_mapping_at(pid_t pid, uint64_t address, struct process_mapping *mapping)
{
	return find_mapping(pid, holds_address, &address, mapping);
}

static bool writes_to_file(const struct process_mapping *mapping, const void *context)
{
	const struct stat *file = context;

	return mapping->is_shared_for_writing && mapping->device == file->st_dev &&
	       mapping->inode == file->st_ino;
}

bool process_shares_file(pid_t pid, int fd)
{
	struct process_mapping mapping;
	struct stat file;

	return fstat(fd, &file) == 0 && find_mapping(pid, writes_to_file, &file, &mapping);
}

void process_each_code_file(pid_t pid, void (*take)(const char *path, void *context), void *context)
{
	FILE *file = fopen(path_of(pid, "maps").text, "re");
	char *line = NULL;
	size_t room = 0;

	while (file && getline(&line, &room, file) > 0) {
		const char *name = strchr(line, '/');
		char *path;

		if (!name || strncmp(strchr(line, ' '), " r-x", strlen(" r-x")) != 0)
			continue;
		path = xasprintf("%s%.*s", path_of(pid, "root").text, (int)strcspn(name, "\n"),
				 name);
		take(path, context);
		free(path);
	}
	if (file)
		fclose(file);
	free(line);
}
