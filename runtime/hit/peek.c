#include "runtime/hit/peek.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "runtime/grace.h"
#include "runtime/hit/addresses.h"
#include "runtime/hit/file_pages.h"
#include "runtime/hit/fuse.h"
#include "runtime/libc/system.h"
#include "runtime/patch/sites.h"
#include "runtime/process/identity.h"
#include "runtime/troubles.h"

#define DRAINING_LOOKS 4096 /* a thread that is running ends its load long before */

struct peek_cache *peek_cache;

static bool is_watched, is_paused, is_distrusted;

/* For each slot, the threads in arch_fuse(). A child keeps them: too many only blow the fuse. */
static uint32_t loaders[PEEK_CACHED_PAGES];

int peek_start(void)
{
	/* A child may lack pages of its parent's, and lacks the threads that were unmapping. */
	if (!peek_cache)
		__atomic_store_n(&peek_cache, system_pages_wiped_on_fork(sizeof(*peek_cache)),
				 __ATOMIC_RELAXED);
	return peek_cache && file_pages_start() == 0 ? identity_start() : -ENOMEM;
}

/* Then a load faults unless its pointer has the memory's tag, which the kernel does not ask. */
static bool checks_tags(void)
{
	long control = ABI_PROT_TAGGED ? system_call(SYS_prctl, PR_GET_TAGGED_ADDR_CTRL) : 0;

	return control > 0 && ((unsigned long)control & PR_MTE_TCF_MASK);
}

static int prepare_to_call_off_loads(void)
{
	return __rseq_size ? system_membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ)
			   : fuse_start();
}

void peek_start_cache(void)
{
	if ((is_watched && !is_paused) || checks_tags() || peek_start() != 0 ||
	    grace_start() != 0 || file_pages_survey() != 0 ||
	    (!is_watched && prepare_to_call_off_loads() != 0))
		return;
	for (const struct module *module = modules; module; module = module->next)
		for (const struct site_set *set = module->sites; set; set = set->next)
			peek_trust(set->file, set->file_size);
	/* Pair with the loads in may_cache() and peek_is_caching(), which must see the survey. */
	__atomic_store_n(&is_paused, false, __ATOMIC_RELEASE);
	__atomic_store_n(&is_watched, true, __ATOMIC_RELEASE);
}

/* Empties the cache, and sets a flag that keeps it so. */
static void shut(bool *flag)
{
	if (__atomic_load_n(flag, __ATOMIC_ACQUIRE))
		return;
	peek_unmapping_begin(0, SIZE_MAX);
	/* Pairs with the acquire above: whoever skips the clearing knows that it has been done. */
	__atomic_store_n(flag, true, __ATOMIC_SEQ_CST);
	peek_unmapping_end();
}

void peek_pause_cache(void)
{
	if (is_watched)
		shut(&is_paused);
}

void peek_distrust_cache(void)
{
	shut(&is_distrusted);
}

void peek_trust(const void *start, size_t size)
{
	file_pages_set((uintptr_t)start, size, false);
}

static uint32_t *loaders_at(uintptr_t address)
{
	return &loaders[peek_slot(address) - peek_cache->pages];
}

bool peek_through_fuse(uintptr_t address, uint64_t *word)
{
	const uintptr_t *slot = peek_slot(address);
	bool is_loaded;

	/* Pairs with the release in peek_through_kernel(), which has seen the fuse. */
	if (__rseq_size || __atomic_load_n(slot, __ATOMIC_ACQUIRE) != peek_page_mark(address))
		return false;
	/* [loading] Pairs with call_off_loads(): it sees us, or we see that the slot is clear. */
	__atomic_fetch_add(loaders_at(address), 1, __ATOMIC_SEQ_CST);
	is_loaded = __atomic_load_n(slot, __ATOMIC_SEQ_CST) == peek_page_mark(address) &&
		    arch_fuse(address, word);
	/* Pairs with the load in has_drained(): ours is over. */
	__atomic_fetch_sub(loaders_at(address), 1, __ATOMIC_RELEASE);
	return is_loaded;
}

static bool has_drained(const uint32_t *count)
{
	for (int look = 0; look < DRAINING_LOOKS; look++)
		if (!__atomic_load_n(count, __ATOMIC_ACQUIRE))
			return true;
	return false;
}

/* For pages whose slots have been cleared. */
static void call_off_loads(uintptr_t start, size_t pages)
{
	if (__rseq_size) {
		system_membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ);
		return;
	}
	__atomic_thread_fence(__ATOMIC_SEQ_CST); /* [loading] */
	for (size_t i = 0; i < pages; i++) {
		if (!has_drained(loaders_at(start + i * PEEK_PAGE))) {
			fuse_blow();
			return;
		}
	}
}

void peek_unmapping_begin(uintptr_t start, size_t size)
{
	/* The kernel rounds both ends to its own pages. */
	size_t pages = MIN(size / PEEK_PAGE + 2 * page_size / PEEK_PAGE, PEEK_CACHED_PAGES);
	bool may_have_loads = false;

	if (!peek_cache)
		return;
	/* [unmapping] Pairs with peek_through_kernel(): it sees us, or we see its ticket. */
	__atomic_fetch_add(&peek_cache->unmappings, 1, __ATOMIC_SEQ_CST);
	for (size_t i = 0; i < pages; i++) {
		uintptr_t *slot = peek_slot(start + i * PEEK_PAGE);

		if (__atomic_load_n(slot, __ATOMIC_SEQ_CST)) {
			/* Pairs with that load in another unmapping, which then counts this one. */
			__atomic_store_n(slot, 0, __ATOMIC_RELEASE);
			may_have_loads = true;
		}
	}
	/* Another that cleared the same slots is still under way, or has called the loads off. */
	if (may_have_loads || __atomic_load_n(&peek_cache->unmappings, __ATOMIC_SEQ_CST) > 1)
		call_off_loads(start, pages);
}

void peek_unmapping_end(void)
{
	/* Pairs with may_cache(), which must then see the call's effect and the file pages. */
	if (peek_cache)
		__atomic_fetch_sub(&peek_cache->unmappings, 1, __ATOMIC_SEQ_CST);
}

void peek_mapping_begin(void)
{
	/* [mapping] Pairs with is_steady(). */
	if (peek_cache)
		__atomic_fetch_add(&peek_cache->unmappings, 1, __ATOMIC_SEQ_CST);
}

bool peek_is_caching(void)
{
	/* Pairs with the release in peek_start_cache(). */
	return __atomic_load_n(&is_watched, __ATOMIC_ACQUIRE);
}

static bool may_cache(void)
{
	return peek_is_caching() && !__atomic_load_n(&peek_cache->unmappings, __ATOMIC_SEQ_CST) &&
	       !__atomic_load_n(&is_paused, __ATOMIC_SEQ_CST) &&
	       !__atomic_load_n(&is_distrusted, __ATOMIC_SEQ_CST);
}

/*
 * For a page that has just been read. [mapping] If it is new, either its call is still under way
 * or what kind it is has been noted. A program does not outlive the cutting of its own modules.
 */
static bool is_steady(uintptr_t address)
{
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return may_cache() && (!file_pages_have(address) || address_is_in_module(address));
}

bool peek_through_kernel(uintptr_t pointer, void *bytes, size_t size)
{
	uintptr_t address = abi_plain_data_address(pointer);
	struct iovec to = { bytes, size }, from = { (void *)address, size };
	uintptr_t *slot = peek_slot(address), ticket = (uintptr_t)&to; /* no other check has it */
	bool is_cacheable;
	long result;

	if (address < PEEK_PAGE)
		return false;
	/* A ticket that is left behind tells an unmapping that a displaced page may have loads. */
	__atomic_store_n(slot, ticket, __ATOMIC_SEQ_CST); /* [unmapping] */
	is_cacheable = may_cache();
	/* The thread's id, as the first thread may have exited. */
	result = system_call(SYS_process_vm_readv, identity_tid(), &to, 1, &from, 1);
	if (result < 0 && result != -EFAULT)
		trouble(ABI_TROUBLE_NOTE, "process_vm_readv",
			"a process was refused this system call, so its memory counts as unreadable");
	if (result != (long)size)
		return false;
	/* Pairs with the acquire in peek_through_fuse(). */
	if (is_cacheable && is_steady(address))
		__atomic_compare_exchange_n(slot, &ticket, peek_page_mark(address), false,
					    __ATOMIC_RELEASE, __ATOMIC_RELAXED);
	return true;
}

static unsigned int bytes_left_in_page(uintptr_t address)
{
	return (unsigned int)(PEEK_PAGE - address % PEEK_PAGE);
}

/* The last few bytes of a page, from the address on. */
static bool peek_page_end(uintptr_t address, uint64_t *bytes)
{
	unsigned int before = (unsigned int)sizeof(*bytes) - bytes_left_in_page(address);

	if (!peek_word(address - before, bytes))
		return false;
	*bytes >>= before * CHAR_BIT;
	return true;
}

/* Fills up the word from the next page. */
static bool peek_page_start(uintptr_t address, uint64_t *bytes)
{
	unsigned int have = bytes_left_in_page(address);
	uint64_t next;

	if (!peek_word(address + have, &next))
		return false;
	*bytes |= next << have * CHAR_BIT;
	return true;
}

bool peek_number_edge(uintptr_t address, unsigned int size, uint64_t *value)
{
	return peek_page_end(address, value) &&
	       (size <= bytes_left_in_page(address) || peek_page_start(address, value));
}

bool peek_string_edge(uintptr_t address, uint64_t *word)
{
	uint64_t past_the_page = UINT64_MAX << bytes_left_in_page(address) * CHAR_BIT;

	if (!peek_page_end(address, word))
		return false;
	return zero_bytes(*word | past_the_page) || peek_page_start(address, word);
}

void peek_mark_cut(uint64_t *words)
{
	words[PEEK_STRING_WORDS - 1] = 0;
	memcpy((char *)words + PEEK_MAX_STRING, "...", sizeof("..."));
}

size_t peek_string_through_kernel(uintptr_t address, uint64_t words[PEEK_STRING_WORDS])
{
	const size_t most = PEEK_MAX_STRING + 1;
	char *text = (char *)words;

	for (size_t have = 0, size; have < most; have += size) {
		size_t length;

		size = bytes_left_in_page(address + have);
		size = size < most - have ? size : most - have;
		if (!peek_through_kernel(address + have, text + have, size))
			return 0;
		length = have + strnlen(text + have, size);
		if (length < have + size) {
			memset(text + length, 0, sizeof(*words) - length % sizeof(*words));
			return length / sizeof(*words) + 1;
		}
	}
	peek_mark_cut(words);
	return PEEK_STRING_WORDS;
}
