#include "probe/search/index.h"

#include <ctype.h>
#include <string.h>

#include "probe/search/query.h"

/* Indexing the names costs about as much as looking through them so many times. */
#define SEARCHES_WORTH_AN_INDEX 8

/* A symbol is listed under the first bytes of each word in it: of what follows a non-letter. */
typedef uint32_t word_start;

struct function_list {
	uint32_t first; /* an index into the links plus one, or zero; and so is `next` */
	uint32_t length;
};

typedef void function_lister(struct search *search, uint32_t index);

static struct function_list *list_of(const struct function_lists *lists, uint64_t key)
{
	return &lists->lists[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - lists->bits)];
}

static void enlist(struct function_lists *lists, uint64_t key, uint32_t function)
{
	struct function_list *list = list_of(lists, key);

	if (lists->links.count && list->first &&
	    lists->links.items[list->first - 1].function == function)
		return;
	vector_push(&lists->links, (struct function_link){ function, list->first });
	list->first = (uint32_t)lists->links.count;
	list->length++;
}

/* A module gains functions when its debug file is read. */
static void keep_current(struct search *search, struct function_lists *lists, function_lister *add)
{
	size_t count = search->module->functions.count;

	if (lists->lists && lists->function_count == count)
		return;
	function_lists_free(lists);
	lists->function_count = count;
	lists->bits = 64 - (unsigned int)__builtin_clzll(count + 1);
	lists->lists = xcalloc((size_t)1 << lists->bits, sizeof(*lists->lists));
	while (count--)
		add(search, (uint32_t)count);
}

void function_lists_free(struct function_lists *lists)
{
	free(lists->lists);
	vector_free(&lists->links);
}

const struct module_function *function_walk_next(struct function_walk *walk)
{
	const module_functions_t *functions = &walk->module->functions;
	const struct function_link *link;

	if (!walk->lists)
		return walk->at < functions->count ? &functions->items[walk->at++] : NULL;
	if (!walk->at)
		return NULL;
	link = &walk->lists->links.items[walk->at - 1];
	walk->at = link->next;
	return &functions->items[link->function];
}

/* Gives the next word start from `*at` on, and steps past it. */
static bool next_word(const char *text, size_t length, size_t *at, word_start *word)
{
	while (*at && *at < length && isalpha((unsigned char)text[*at - 1]))
		++*at;
	if (*at + sizeof(*word) > length)
		return false;
	memcpy(word, text + (*at)++, sizeof(*word));
	return true;
}

static void list_by_name(struct search *search, uint32_t index)
{
	const char *name = search->module->functions.items[index].name;
	size_t length = strlen(name);
	word_start word;

	for (size_t at = 0; next_word(name, length, &at, &word);)
		enlist(&search->by_name, word, index);
}

struct function_walk search_functions_named(struct search *search,
					    const struct name_matcher *matcher)
{
	struct function_walk walk = { .module = search->module };
	uint32_t shortest = UINT32_MAX;
	word_start word;

	if (++search->name_searches <= SEARCHES_WORTH_AN_INDEX)
		return walk;
	keep_current(search, &search->by_name, list_by_name);
	for (size_t i = 0; i < matcher->needle_count; i++) {
		const struct name_needle *needle = &matcher->needles[i];
		size_t length = strlen(needle->text);

		for (size_t at = !needle->starts_word;
		     next_word(needle->text, length, &at, &word);) {
			const struct function_list *list = list_of(&search->by_name, word);

			if (list->length < shortest) {
				shortest = list->length;
				walk.lists = &search->by_name;
				walk.at = list->first;
			}
		}
	}
	return walk;
}

static void list_by_address(struct search *search, uint32_t index)
{
	struct module_function function = search->module->functions.items[index];

	if (!search_resolve_ifunc(search, &function))
		enlist(&search->by_address, function.address, index);
}

struct function_walk search_functions_at(struct search *search, uint64_t address)
{
	keep_current(search, &search->by_address, list_by_address);
	return (struct function_walk){ search->module, &search->by_address,
				       list_of(&search->by_address, address)->first };
}
