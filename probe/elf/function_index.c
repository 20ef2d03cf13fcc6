#include "probe/elf/function_index.h"

#include <ctype.h>
#include <string.h>

#include "probe/elf/names.h"

/* A name is listed under the first bytes of each word in it: of what follows a non-letter. */
typedef uint32_t word_start;

struct function_list {
	uint32_t first; /* an index into the links plus one, or zero; and so is `next` */
	uint32_t length;
};

static struct function_list *list_of(const struct function_index *index, uint64_t key)
{
	return &index->lists[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - index->bits)];
}

void function_index_reset(struct function_index *index, size_t function_count)
{
	function_index_free(index);
	index->function_count = function_count;
	index->bits = 64 - (unsigned int)__builtin_clzll(function_count + 1);
	index->lists = xcalloc((size_t)1 << index->bits, sizeof(*index->lists));
}

void function_index_add(struct function_index *index, uint64_t key, uint32_t function)
{
	struct function_list *list = list_of(index, key);

	if (index->links.count && list->first &&
	    index->links.items[list->first - 1].function == function)
		return;
	vector_push(&index->links, (struct function_link){ function, list->first });
	list->first = (uint32_t)index->links.count;
	list->length++;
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

void function_index_add_name(struct function_index *index, const char *name, uint32_t function)
{
	size_t length = strlen(name);
	word_start word;

	for (size_t at = 0; next_word(name, length, &at, &word);)
		function_index_add(index, word, function);
}

void function_index_free(struct function_index *index)
{
	free(index->lists);
	vector_free(&index->links);
}

struct function_walk function_index_at(const struct function_index *index, uint64_t key)
{
	return (struct function_walk){ .index = index, .at = list_of(index, key)->first };
}

struct function_walk function_index_named(const struct function_index *index,
					  const struct name_matcher *matcher)
{
	struct function_walk walk = { .count = index->function_count };
	uint32_t shortest = UINT32_MAX;
	word_start word;

	for (size_t i = 0; i < matcher->needle_count; i++) {
		const struct name_needle *needle = &matcher->needles[i];
		size_t length = strlen(needle->text);

		for (size_t at = !needle->starts_word;
		     next_word(needle->text, length, &at, &word);) {
			if (list_of(index, word)->length < shortest) {
				shortest = list_of(index, word)->length;
				walk = function_index_at(index, word);
			}
		}
	}
	return walk;
}

bool function_walk_next(struct function_walk *walk, size_t *function)
{
	const struct function_link *link;

	if (!walk->index) {
		*function = walk->at++;
		return *function < walk->count;
	}
	if (!walk->at)
		return false;
	link = &walk->index->links.items[walk->at - 1];
	walk->at = link->next;
	*function = link->function;
	return true;
}
