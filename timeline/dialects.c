#include "timeline/dialects.h"

#include <fnmatch.h>
#include <linux/version.h>
#include <string.h>

#include "util/alloc.h"

/* perf puts the subsystem before a name, and says pid where LTTng says tid. */
#define TASK [ROLE_TID] = "[tp]id", [ROLE_COMM] = "comm"
#define VECTOR_EVENT "@(x86_irq_vectors_|irq_vectors:)*"

/* clang-format off */
static const struct dialect dialects[] = {
	{ "?(sched:)sched_switch", EVENT_SWITCH,
	  { [ROLE_TID] = "prev_[tp]id", [ROLE_COMM] = "prev_comm", [ROLE_NUMBER] = "prev_state",
	    [ROLE_OTHER] = "next_[tp]id", [ROLE_TEXT] = "next_comm" }, NULL },
	{ "?(sched:)sched_wak@(ing|eup|eup_new)", EVENT_WAKEUP, { TASK }, NULL },
	{ "?(sched:)sched_migrate_task", EVENT_MIGRATE,
	  { TASK, [ROLE_NUMBER] = "orig_cpu", [ROLE_VALUE] = "dest_cpu" }, NULL },
	{ "?(sched:)sched_process_fork", EVENT_FORK,
	  { [ROLE_TID] = "child_[tp]id", [ROLE_PID] = "?(child_pid)", [ROLE_COMM] = "child_comm",
	    [ROLE_OTHER] = "parent_[tp]id", [ROLE_TEXT] = "parent_comm" }, NULL },
	{ "?(sched:)sched_process_exec", EVENT_EXEC,
	  { [ROLE_TID] = "[tp]id", [ROLE_OTHER] = "?(old_[tp]id)", [ROLE_TEXT] = "filename" }, NULL },
	{ "?(sched:)sched_process_exit", EVENT_EXIT, { TASK }, NULL },
	{ "?(sched:)sched_process_free", EVENT_FREE, { TASK }, NULL },
	{ "?(sched:)sched_stat_runtime", EVENT_TASK_NAME, { TASK }, NULL },
	{ "lttng_statedump_process_state", EVENT_TASK_NAME,
	  { [ROLE_TID] = "tid", [ROLE_PID] = "pid", [ROLE_COMM] = "name" }, NULL },

	{ "raw_syscalls:sys_enter", EVENT_CALL_ENTRY, { [ROLE_NUMBER] = "id" }, NULL },
	{ "@(?(compat_)sys?(call_entry)_|syscalls:sys_enter_)*", EVENT_CALL_ENTRY, { NULL }, "*" },
	{ "@(exit_syscall|?(compat_)syscall_exit_*|?(raw_)syscalls:sys_exit*)", EVENT_CALL_EXIT,
	  { [ROLE_VALUE] = "ret" }, NULL },
	{ "?(signal:)signal_generate", EVENT_SIGNAL_SENT, { TASK, [ROLE_NUMBER] = "sig" }, NULL },
	{ "?(signal:)signal_deliver", EVENT_SIGNAL_DELIVERED, { [ROLE_NUMBER] = "sig" }, NULL },
	{ "@(x86_exceptions_|exceptions:)page_fault_@(user|kernel)", EVENT_PAGE_FAULT,
	  { [ROLE_VALUE] = "address", [ROLE_ADDRESS] = "ip", [ROLE_NUMBER] = "error_code" }, NULL },

	{ "?(irq:)irq_handler_entry", EVENT_IRQ_ENTRY,
	  { [ROLE_NUMBER] = "irq", [ROLE_TEXT] = "?(name)" }, NULL },
	{ "?(irq:)irq_handler_exit", EVENT_IRQ_EXIT, { [ROLE_NUMBER] = "irq" }, NULL },
	{ VECTOR_EVENT "_entry", EVENT_VECTOR_ENTRY, { [ROLE_NUMBER] = "vector" }, "*" },
	{ VECTOR_EVENT "_exit", EVENT_VECTOR_EXIT, { [ROLE_NUMBER] = "vector" }, "*" },
	{ "?(irq[_:])softirq_raise", EVENT_SOFTIRQ_RAISE, { [ROLE_NUMBER] = "vec" }, NULL },
	{ "?(irq[_:])softirq_entry", EVENT_SOFTIRQ_ENTRY, { [ROLE_NUMBER] = "vec" }, NULL },
	{ "?(irq[_:])softirq_exit", EVENT_SOFTIRQ_EXIT, { [ROLE_NUMBER] = "vec" }, NULL },
	{ "?(irq[_:])tasklet_?(low_|high_)entry", EVENT_TASKLET_ENTRY, { [ROLE_NUMBER] = "func" }, NULL },
	{ "?(irq[_:])tasklet_?(low_|high_)exit", EVENT_TASKLET_EXIT, { [ROLE_NUMBER] = "func" }, NULL },
	{ "?(timer[_:])?(hr)timer_expire_entry", EVENT_TIMER_ENTRY, { [ROLE_ADDRESS] = "function" }, NULL },
	{ "?(timer[_:])?(hr)timer_expire_exit", EVENT_TIMER_EXIT, { NULL }, NULL },

	{ "user?(space):event_start", EVENT_INTERVAL_START, { [ROLE_NUMBER] = "event_start" }, "user event " },
	{ "user?(space):event_stop", EVENT_INTERVAL_STOP, { [ROLE_NUMBER] = "event_stop" }, "user event " },
	{ "user_kevent_start", EVENT_INTERVAL_START, { [ROLE_NUMBER] = "@(event_start|id)" }, "kernel event " },
	{ "user_kevent_stop", EVENT_INTERVAL_STOP, { [ROLE_NUMBER] = "@(event_stop|id)" }, "kernel event " },
	{ "ardupilot:begin", EVENT_INTERVAL_START, { [ROLE_TEXT] = "name_field" }, "" },
	{ "ardupilot:end", EVENT_INTERVAL_STOP, { [ROLE_TEXT] = "name_field" }, "" },
	{ "user?(space):message", EVENT_MESSAGE, { [ROLE_TEXT] = "message" }, "user messages" },
	{ "lttng_@(logger|ust_tracef:event|ust_tracelog:*)", EVENT_MESSAGE, { [ROLE_TEXT] = "msg" }, "user messages" },
	{ "user_kmessage", EVENT_MESSAGE, { [ROLE_TEXT] = "message" }, "kernel messages" },
	{ "?(printk[_:])console", EVENT_MESSAGE, { [ROLE_TEXT] = "msg" }, "kernel messages" },
};
/* clang-format on */

bool dialect_matches(const char *pattern, const char *text)
{
	return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

/* The part of `text` that stands for the pattern's only '*', which plain text follows. */
static char *starred_part(const char *pattern, const char *text)
{
	const char *star = strchr(pattern, '*');
	char *before = xstrndup(pattern, (size_t)(star - pattern)), *start = xstrdup(text);
	size_t end = strlen(text) - strlen(star + 1), length = end;

	for (start[length] = '\0'; length && !dialect_matches(before, start);)
		start[--length] = '\0';
	free(start);
	free(before);
	return xstrndup(text + length, end - length);
}

const struct dialect *dialect_of(const char *event_name, char **name)
{
	*name = NULL;
	for (const struct dialect *at = dialects; at < dialects + ARRAY_SIZE(dialects); at++) {
		if (!dialect_matches(at->pattern, event_name))
			continue;
		if (at->name)
			*name = *at->name == '*' ? starred_part(at->pattern, event_name)
						 : xstrdup(at->name);
		return at;
	}
	return NULL;
}

/* The bits above the states mark preemption. Which one does has changed with every new state. */
enum departure dialect_departure(int64_t state, unsigned kernel_version)
{
	const int64_t states = 0xff, dead_or_zombie = 0x30, old_dead = 0x40, old_parked = 0x200;
	bool old = kernel_version < KERNEL_VERSION(4, 15, 0);

	if (state & (dead_or_zombie | (old ? old_dead : 0)))
		return DEPARTURE_DEAD;
	if (state == old_parked && old && kernel_version >= KERNEL_VERSION(3, 9, 0))
		return DEPARTURE_ASLEEP;
	return state & states ? DEPARTURE_ASLEEP : DEPARTURE_PREEMPTED;
}
