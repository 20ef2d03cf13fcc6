/*
 * ThreadSanitizer cannot see how liburcu orders things. These wrappers, which only its build of the
 * agent links, tell it what the library promises; so the agent's use of it is still checked.
 */
#include <sanitizer/tsan_interface.h>
#include <stdlib.h>
#include <urcu/urcu-bp.h>

#include <urcu/rculfhash.h>

#include "util/alloc.h"

/* NOLINTBEGIN(bugprone-reserved-identifier) */
#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name

WRAPPED(urcu_bp_read_unlock);
WRAPPED(urcu_bp_call_rcu);
WRAPPED(urcu_bp_barrier);
WRAPPED(cds_lfht_add_unique);
WRAPPED(cds_lfht_lookup);
WRAPPED(cds_lfht_first);
WRAPPED(cds_lfht_next);
const char *__tsan_default_suppressions(void);

/* The barrier allocates records of its own, which the library's thread frees. We never see them. */
const char *__tsan_default_suppressions(void)
{
	return "race:^urcu_bp_barrier$";
}

/* A callback follows its request and the read-side sections that have ended; a barrier, it. */

static char sections, callbacks;

struct request {
	struct rcu_head own; /* first, so that it is its request */
	struct rcu_head *head;
	void (*callback)(struct rcu_head *head);
};

void __wrap_urcu_bp_read_unlock(void)
{
	__tsan_release(&sections);
	__real_urcu_bp_read_unlock();
}

static void call_back(struct rcu_head *own)
{
	struct request *request = (struct request *)own;

	__tsan_acquire(request);
	__tsan_acquire(&sections);
	request->callback(request->head);
	free(request);
	__tsan_release(&callbacks);
}

void __wrap_urcu_bp_call_rcu(struct rcu_head *head, void (*callback)(struct rcu_head *head))
{
	struct request *request = xcalloc(1, sizeof(*request));

	*request = (struct request){ .head = head, .callback = callback };
	__tsan_release(request);
	__real_urcu_bp_call_rcu(&request->own, call_back);
}

void __wrap_urcu_bp_barrier(void)
{
	__real_urcu_bp_barrier();
	__tsan_acquire(&callbacks);
}

/* Whoever finds a node in a table sees what was written before it was added. */

struct search {
	cds_lfht_match_fct match;
	const void *key;
};

static int match_found(struct cds_lfht_node *node, const void *context)
{
	const struct search *search = context;

	__tsan_acquire(node);
	return search->match(node, search->key);
}

struct cds_lfht_node *__wrap_cds_lfht_add_unique(struct cds_lfht *table, unsigned long hash,
						 cds_lfht_match_fct match, const void *key,
						 struct cds_lfht_node *node)
{
	__tsan_release(node);
	return __real_cds_lfht_add_unique(table, hash, match_found, &(struct search){ match, key },
					  node);
}

void __wrap_cds_lfht_lookup(struct cds_lfht *table, unsigned long hash, cds_lfht_match_fct match,
			    const void *key, struct cds_lfht_iter *iterator)
{
	__real_cds_lfht_lookup(table, hash, match_found, &(struct search){ match, key }, iterator);
}

void __wrap_cds_lfht_first(struct cds_lfht *table, struct cds_lfht_iter *iterator)
{
	__real_cds_lfht_first(table, iterator);
	if (iterator->node)
		__tsan_acquire(iterator->node);
}

void __wrap_cds_lfht_next(struct cds_lfht *table, struct cds_lfht_iter *iterator)
{
	__real_cds_lfht_next(table, iterator);
	if (iterator->node)
		__tsan_acquire(iterator->node);
}
/* NOLINTEND(bugprone-reserved-identifier) */
