/*
 * Reading memory through pointers that may be bad, with no signal handler.
 *
 * The kernel reads a page for us the first time. From then on the page is known to be readable and
 * is read directly, until one of the hooked system calls is about to unmap it. That calls off the
 * loads that are under way: as restartable sequences, or else by fuse.h. Anyone can cut a file
 * short unseen, so of those only modules are read directly. Everything here is lock-free and safe
 * in signal handlers.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "abi/arch/registers.h"
#include "libcounter/guest.h"
#include "runtime/arch/arch.h"

#define PEEK_PAGE ((uintptr_t)4096) /* no system has smaller ones */
#define PEEK_CACHED_PAGES 65536

/* Text is read to this length, and the words that hold it have room for a mark after that. */
#define PEEK_MAX_STRING 255
#define PEEK_STRING_WORDS 33

struct peek_cache {
	/* The odd mark of a readable page, the even ticket of a check under way, or zero. */
	uintptr_t pages[PEEK_CACHED_PAGES];
	uint32_t unmappings; /* and mappings, that are under way */
};

extern struct peek_cache *peek_cache;

/* Comes before any reading. Needs the control lock. */
int peek_start(void);

/* All of the modules' ways of unmapping memory are now hooked. Needs the control lock. */
void peek_start_cache(void);

/* That may no longer be so, until it is called again. Needs the control lock. */
void peek_pause_cache(void);

/* For a file of our own, which is sealed against shrinking. */
void peek_trust(const void *start, size_t size);

bool peek_is_caching(void);

/* Memory may be unmapped unseen, so from now on the kernel does all the reading. */
void peek_distrust_cache(void);

void peek_unmapping_begin(uintptr_t start, size_t size);
/* For a call that maps a file, which it adds to file_pages.h. It ends as an unmapping does. */
void peek_mapping_begin(void);
void peek_unmapping_end(void);

/* Bytes that lie within one page. */
bool peek_through_kernel(uintptr_t pointer, void *bytes, size_t size);

static inline uintptr_t *peek_slot(uintptr_t address)
{
	return &peek_cache->pages[address / PEEK_PAGE % PEEK_CACHED_PAGES];
}

static inline uintptr_t peek_page_mark(uintptr_t address)
{
	return address | (PEEK_PAGE - 1);
}

/* peek_known_word() for a process without rseq. */
bool peek_through_fuse(uintptr_t address, uint64_t *word);

/* A word that lies within one page, if that is known to be readable. */
static inline bool peek_known_word(uintptr_t pointer, uint64_t *word)
{
	uintptr_t address = abi_plain_data_address(pointer);
	uint64_t slow_word;

	if (__builtin_expect(
		    arch_load_if(peek_slot(address), peek_page_mark(address), address, word), 1))
		return true;
	if (!peek_through_fuse(address, &slow_word))
		return false;
	*word = slow_word;
	return true;
}

/* The same in any page. */
static inline bool peek_word(uintptr_t pointer, uint64_t *word)
{
	uint64_t slow_word;

	if (peek_known_word(pointer, word))
		return true;
	if (!peek_through_kernel(pointer, &slow_word, sizeof(slow_word)))
		return false;
	*word = slow_word;
	return true;
}

static inline bool peek_word_fits_page(uintptr_t address)
{
	return __builtin_expect(address % PEEK_PAGE <= PEEK_PAGE - sizeof(uint64_t), 1);
}

/* At least `size` bytes, where no word fits before the end of the page. */
bool peek_number_edge(uintptr_t address, unsigned int size, uint64_t *value);

/* An unsigned number of one to eight bytes. */
static inline bool peek_number(uintptr_t address, unsigned int size, uint64_t *value)
{
	uint64_t word, edge_word;

	if (peek_word_fits_page(address)) {
		if (!peek_word(address, &word))
			return false;
	} else if (peek_number_edge(address, size, &edge_word)) {
		word = edge_word;
	} else {
		return false;
	}
	*value = word & UINT64_MAX >> (sizeof(word) - size) * CHAR_BIT;
	return true;
}

/* The next eight bytes of a string, or as many as come before its end and the page's. */
bool peek_string_edge(uintptr_t address, uint64_t *word);

static inline bool peek_string_word(uintptr_t address, uint64_t *word)
{
	uint64_t edge_word;

	if (peek_word_fits_page(address))
		return peek_word(address, word);
	if (!peek_string_edge(address, &edge_word))
		return false;
	*word = edge_word;
	return true;
}

void peek_mark_cut(uint64_t *words);

/* As peek_string(), with one system call for each page. */
size_t peek_string_through_kernel(uintptr_t address, uint64_t words[PEEK_STRING_WORDS]);

/*
 * Copies a string and its NUL into whole words, padded with zeroes. A longer one is cut and ends
 * in "...". Gives the number of words, or zero if it cannot be read.
 */
static inline size_t peek_string(uintptr_t address, uint64_t words[PEEK_STRING_WORDS])
{
	for (size_t count = 0; count < PEEK_STRING_WORDS - 1; count++) {
		uintptr_t at = address + count * sizeof(*words);
		uint64_t word, zeroes;

		if (peek_word_fits_page(at)) {
			if (!peek_known_word(at, &word))
				return peek_string_through_kernel(address, words);
		} else if (!peek_string_word(at, &word)) {
			return 0;
		}
		zeroes = zero_bytes(word);
		words[count] = word & (zeroes ^ (zeroes - 1));
		if (zeroes)
			return count + 1;
	}
	peek_mark_cut(words);
	return PEEK_STRING_WORDS;
}
