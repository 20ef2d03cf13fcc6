#include "libcounter/registry.h"

#include "libcounter/live.h"

#include <errno.h>
#include <sys/mman.h>

#define PAGE_ENTRIES 127

/* Entries are reused but never freed, so anyone may look at any entry at any time. */
struct entry {
	size_t taken;
	size_t references; /* nonzero while the members below are valid */
	size_t inode;	   /* as much of the map's as fits, to search by without a reference */
	struct tally_map *map;
};

struct page {
	struct entry entries[PAGE_ENTRIES];
	struct page *next;
};

static struct page first_page;

/* ThreadSanitizer sees our calls to libc but not our atomics, so it is told of these orderings. */
void __tsan_acquire(void *address) __attribute__((weak, visibility("default")));
void __tsan_release(void *address) __attribute__((weak, visibility("default")));

static void annotate(void (*ordering)(void *address), struct entry *entry)
{
	if (ordering)
		ordering(entry);
}

static bool hold(struct entry *entry)
{
	size_t references = tally_relaxed(&entry->references);

	/* Pairs with the release in tally_registry_add(). */
	while (references && !tally_exchange(&entry->references, &references, references + 1))
		;
	annotate(__tsan_acquire, entry);
	return references;
}

static void let_go(struct entry *entry)
{
	struct tally_map *map = entry->map;

	/* Pairs with itself: whoever unmaps the view comes after every use of it. */
	if (__atomic_sub_fetch(&entry->references, 1, __ATOMIC_ACQ_REL))
		return;
	__atomic_store_n(&entry->map, NULL, __ATOMIC_RELAXED);
	/* Pairs with the exchange in take_entry(): we finish before the entry is reused. */
	tally_release(&entry->taken, false);
	tally_live_close(map);
	tally_map_detach(map);
}

struct walk {
	struct page *page;
	size_t next;
};

static struct entry *next_entry(struct walk *walk)
{
	if (walk->next == PAGE_ENTRIES)
		*walk = (struct walk){ tally_acquire(&walk->page->next), 0 };
	return walk->page ? &walk->page->entries[walk->next++] : NULL;
}

struct tally_map *tally_registry_find(const struct stat *file)
{
	struct walk walk = { &first_page, 0 };

	for (struct entry *entry; (entry = next_entry(&walk));) {
		if (tally_relaxed(&entry->inode) != (size_t)file->st_ino || !hold(entry))
			continue;
		/* A mapped file keeps its number, even after it has been removed. */
		if (tally_is_view_of(entry->map, file))
			return entry->map;
		let_go(entry);
	}
	return NULL;
}

static struct page *page_after(struct page *page)
{
	struct page *found = tally_acquire(&page->next);
	struct page *fresh = found ? NULL : tally_private_pages(sizeof(*fresh));

	if (!fresh)
		return found;
	if (tally_exchange(&page->next, &found, fresh))
		return fresh;
	munmap(fresh, sizeof(*fresh));
	return found;
}

static struct entry *take_entry(void)
{
	for (struct page *page = &first_page; page; page = page_after(page)) {
		for (struct entry *entry = page->entries; entry < page->entries + PAGE_ENTRIES;
		     entry++) {
			size_t taken = tally_relaxed(&entry->taken);

			if (!taken && tally_exchange(&entry->taken, &taken, true))
				return entry;
		}
	}
	return NULL;
}

int tally_registry_add(struct tally_map *map)
{
	struct entry *entry = take_entry();

	if (!entry)
		return -ENOMEM;
	__atomic_store_n(&entry->inode, (size_t)map->inode, __ATOMIC_RELAXED);
	__atomic_store_n(&entry->map, map, __ATOMIC_RELAXED);
	annotate(__tsan_release, entry);
	/* Pairs with the exchange in hold(). */
	tally_release(&entry->references, 1);
	return 0;
}

void tally_registry_each(void (*visit)(struct tally_map *map))
{
	struct walk walk = { &first_page, 0 };

	for (struct entry *entry; (entry = next_entry(&walk));) {
		if (hold(entry)) {
			visit(entry->map);
			let_go(entry);
		}
	}
}

void tally_map_close(struct tally_map *map)
{
	struct walk walk = { &first_page, 0 };

	for (struct entry *entry; map && (entry = next_entry(&walk));) {
		if (tally_relaxed(&entry->map) == map) {
			let_go(entry);
			return;
		}
	}
}
