/* What /proc says of another process. A thread's id serves for its process too. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "util/vector.h"

typedef VECTOR(pid_t) pids_t;

#define PROCESS_TEXT_SIZE 256

/* The start of one of its files, such as "comm". Empty if that cannot be read. */
void process_text(pid_t pid, const char *file, char text[PROCESS_TEXT_SIZE]);

/* A field of its status, such as "State". Empty if there is none. */
void process_status(pid_t pid, const char *field, char text[PROCESS_TEXT_SIZE]);

/* The same as a number, which is zero if there is none. */
long process_number(pid_t pid, const char *field);

struct process_system_call {
	long number; /* negative if the thread is running, or waits outside any call */
	uint64_t arguments[6];
};

struct process_system_call process_system_call(pid_t thread);

/* In clock ticks since boot; zero if it cannot be told. */
uint64_t process_start_time(pid_t pid);

/* Whether one of its links, such as "ns/net" or "root", leads elsewhere than ours does. */
bool process_differs(pid_t pid, const char *link);

/* Where such a link leads, for the caller to free; or NULL, with errno set. */
char *process_link(pid_t pid, const char *link);

/* These append to the list. Those that have ended are left out. */
void process_threads(pid_t pid, pids_t *threads);
void process_family(pid_t ancestor, pids_t *family); /* parents first; without ourselves */

/* The first thread that is alive, which need not be the first that it had; or zero. */
pid_t process_living_thread(pid_t pid);

/* The path of its program or, failing that, its name. The caller frees it. */
char *process_program(pid_t pid);

bool process_has_thread_named(pid_t pid, const char *glob);

/* Whether a thread of that name is running, or waits only for a processor or a disk. */
bool process_thread_is_at_work(pid_t pid, const char *name);

struct process_mapping {
	uint64_t start, end;
	dev_t device;
	ino_t inode;
	bool is_shared_for_writing;
};

bool process_mapping_at(pid_t pid, uint64_t address, struct process_mapping *mapping);

/* Whether it has that file of ours mapped for writing. */
bool process_shares_file(pid_t pid, int fd);

/* Gives the path, as we can open it, of each file that it has mapped as code. */
void process_each_code_file(pid_t pid, void (*take)(const char *path, void *context),
			    void *context);
