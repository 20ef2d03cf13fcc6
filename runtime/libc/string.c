#include <stdint.h>
#include <string.h>

typedef uint64_t unaligned_word __attribute__((aligned(1), may_alias));

/* Keeps the compiler from turning a loop into a call to the function that it is in. */
#define KEEP_LOOP(index) __asm__("" : "+r"(index))

static void *copy_forward(void *to, const void *from, size_t size)
{
	size_t at = 0;

	for (; at + sizeof(unaligned_word) <= size; at += sizeof(unaligned_word)) {
		*(unaligned_word *)((char *)to + at) =
			*(const unaligned_word *)((const char *)from + at);
		KEEP_LOOP(at);
	}
	for (; at < size; at++) {
		((char *)to)[at] = ((const char *)from)[at];
		KEEP_LOOP(at);
	}
	return to;
}

void *memcpy(void *to, const void *from, size_t size)
{
	return copy_forward(to, from, size);
}

void *memmove(void *to, const void *from, size_t size)
{
	if ((uintptr_t)to - (uintptr_t)from >= size)
		return copy_forward(to, from, size);
	while (size--) {
		((char *)to)[size] = ((const char *)from)[size];
		KEEP_LOOP(size);
	}
	return to;
}

void *memset(void *to, int byte, size_t size)
{
	uint64_t word = (uint8_t)byte * (UINT64_MAX / UINT8_MAX);
	size_t at = 0;

	for (; at + sizeof(word) <= size; at += sizeof(word)) {
		*(unaligned_word *)((char *)to + at) = word;
		KEEP_LOOP(at);
	}
	for (; at < size; at++) {
		((char *)to)[at] = (char)byte;
		KEEP_LOOP(at);
	}
	return to;
}

int memcmp(const void *left, const void *right, size_t size)
{
	const unsigned char *a = left, *b = right;
	size_t at = 0;

	while (at + sizeof(unaligned_word) <= size &&
	       *(const unaligned_word *)(a + at) == *(const unaligned_word *)(b + at))
		at += sizeof(unaligned_word);
	while (at < size && a[at] == b[at])
		at++;
	return at < size ? a[at] - b[at] : 0;
}

/* clang calls this where only equality matters. */
int bcmp(const void *left, const void *right, size_t size) __attribute__((alias("memcmp")));

void *memchr(const void *memory, int byte, size_t size)
{
	for (const char *at = memory; size--; at++)
		if (*at == (char)byte)
			return (void *)at;
	return NULL;
}

size_t strnlen(const char *text, size_t limit)
{
	size_t length = 0;

	while (length < limit && text[length]) {
		length++;
		KEEP_LOOP(length);
	}
	return length;
}

size_t strlen(const char *text)
{
	size_t limit = PTRDIFF_MAX;

	KEEP_LOOP(limit);
	return strnlen(text, limit);
}

int strncmp(const char *left, const char *right, size_t limit)
{
	for (; limit--; left++, right++)
		if (*left != *right || !*left)
			return (unsigned char)*left - (unsigned char)*right;
	return 0;
}

int strcmp(const char *left, const char *right)
{
	size_t limit = PTRDIFF_MAX;

	KEEP_LOOP(limit);
	return strncmp(left, right, limit);
}

char *strchr(const char *text, int character)
{
	return memchr(text, character, strlen(text) + 1);
}
