#include "runtime/process/environment.h"

#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>

#include "abi/troubles.h"
#include "runtime/heap.h"
#include "runtime/libc/system.h"
#include "runtime/process/modules.h"

#define PRELOAD "LD_PRELOAD"
#define LENT_MARK '+' /* before the address */
#define LENT_PREFIX ABI_STAT_VARIABLE "=+"
#define MAX_VARIABLES 2048 /* posix_spawn() gives its child 32 kB of stack */

static char *lent_address; /* the whole variable */

static const char *value_of(const char *variable, const char *name)
{
	size_t length = strlen(name);

	return strncmp(variable, name, length) == 0 && variable[length] == '='
		       ? variable + length + 1
		       : NULL;
}

const char *environment_get(char *const *environment, const char *name)
{
	const char *last = NULL, *value;

	for (; *environment; environment++)
		if ((value = value_of(*environment, name)))
			last = value;
	return last && *last ? last : NULL;
}

static char *append(char *end, const char *text, size_t length)
{
	memcpy(end, text, length);
	end[length] = '\0';
	return end + length;
}

/* The auxiliary vector follows the environment, and some programs find it that way. */
static void take_back(char **environment, const char *address)
{
	char **end = environment;

	while (*end)
		end++;
	if (end - environment < 2 || !value_of(end[-2], PRELOAD) ||
	    value_of(end[-1], ABI_STAT_VARIABLE) != address)
		return;
	end[-2] = NULL;
	end[-1] = (char *)AT_IGNORE;
}

/* The copy is never freed, as a thread may be passing it to exec. */
const char *environment_lend(const char *address)
{
	char *variable = address ? heap_alloc(sizeof(LENT_PREFIX) + strlen(address)) : NULL;

	if (variable)
		append(append(variable, LENT_PREFIX, strlen(LENT_PREFIX)), address,
		       strlen(address));
	/* Pairs with the acquire in environment_pass(), which must see the text. */
	__atomic_store_n(&lent_address, variable, __ATOMIC_RELEASE);
	return variable ? variable + strlen(LENT_PREFIX) : NULL;
}

/* The address is copied, since programs that set a process title write over their environment. */
const char *environment_claim(char **environment)
{
	const char *address = environment_get(environment, ABI_STAT_VARIABLE);

	if (address && *address == LENT_MARK)
		take_back(environment, address++);
	return environment_lend(address);
}

/* The kernel reads a new signal mask before it finds the request invalid. */
static bool is_readable(const void *address, uintptr_t *known_page)
{
	uintptr_t page = (uintptr_t)address & -page_size;

	if (page != *known_page &&
	    (!page || system_call(SYS_rt_sigprocmask, -1, page, NULL, sizeof(uint64_t)) == -EFAULT))
		return false;
	*known_page = page;
	return true;
}

/* The number of variables, or more than MAX_VARIABLES if they cannot all be read. */
static size_t count_variables(char *const *environment)
{
	uintptr_t list_page = 1, text_page = 1;

	for (size_t count = 0;
	     count <= MAX_VARIABLES && is_readable(&environment[count], &list_page); count++) {
		const char *text = environment[count];

		if (!text)
			return count;
		do {
			if (!is_readable(text, &text_page))
				return SIZE_MAX;
		} while (*text++);
	}
	return SIZE_MAX;
}

/* Appends each library of a list but the runtime, with a colon. Gives whether that was there. */
static bool copy_others(const char *list, char **end)
{
	size_t own_length = strlen(runtime_path);
	bool has_runtime = false;

	while (*list) {
		size_t length = 0;

		while (list[length] && list[length] != ':' && list[length] != ' ')
			length++;
		if (length == own_length && memcmp(list, runtime_path, length) == 0)
			has_runtime = true;
		else if (length)
			*end = append(append(*end, list, length), ":", 1);
		list += length + (list[length] != '\0');
	}
	return has_runtime;
}

/* Without a variable to lend, the runtime is taken out. */
static long pass_copy(char **environment, size_t count, const char *list, char *lent,
		      environment_user *use, const void *context)
{
	char preload[sizeof(PRELOAD "=:") + strlen(list) + strlen(runtime_path)];
	char *start = append(preload, PRELOAD "=", strlen(PRELOAD "=")), *end = start;
	char *copy[count + 3], **next = copy;
	bool has_runtime = copy_others(list, &end);

	if (lent ? has_runtime && environment_get(environment, ABI_STAT_VARIABLE) : !has_runtime)
		return use(environment, context);
	for (size_t i = 0; i < count; i++)
		if (lent || !value_of(environment[i], PRELOAD))
			*next++ = environment[i];
	if (lent) {
		append(end, runtime_path, strlen(runtime_path));
		*next++ = preload;
		*next++ = lent;
	} else if (end > start) {
		end[-1] = '\0';
		*next++ = preload;
	}
	*next = NULL;
	return use(copy, context);
}

long environment_pass(char **environment, bool with_runtime, environment_user *use,
		      const void *context)
{
	static char *empty[] = { NULL };
	char **variables = environment ? environment : empty;
	char *lent = with_runtime ? __atomic_load_n(&lent_address, __ATOMIC_ACQUIRE) : NULL;
	size_t count = with_runtime && !lent ? SIZE_MAX : count_variables(variables);
	const char *list = count <= MAX_VARIABLES ? environment_get(variables, PRELOAD) : NULL;

	if (count > MAX_VARIABLES || (list && strlen(list) > PATH_MAX))
		return use(environment, context);
	return pass_copy(variables, count, list ? list : "", lent, use, context);
}
