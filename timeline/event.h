/* One event of a trace, in the same terms whichever tracer, of whichever age, recorded it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define EVENT_CPU_LIMIT 8192 /* the most that Linux can be built for */
#define NO_TASK (-1)

/* Each comment lists what the kind fills in. */
enum event_kind {
	EVENT_OTHER,
	EVENT_STREAM,	    /* not from the tracer: the CPU has a stream. These come first */
	EVENT_LOST_EVENTS,  /* number: how many */
	EVENT_LOST_PACKETS, /* likewise */

	EVENT_SWITCH,	  /* tid, comm, other, text: the next task; number, value: enum departure */
	EVENT_WAKEUP,	  /* tid, comm */
	EVENT_MIGRATE,	  /* tid, comm; number, value: the old CPU and the new one */
	EVENT_FORK,	  /* tid, comm, pid: the child; other, text: the parent */
	EVENT_EXEC,	  /* tid; other: its tid until now; text: the file */
	EVENT_EXIT,	  /* tid, comm */
	EVENT_FREE,	  /* tid, comm */
	EVENT_TASK_NAME,  /* tid, comm, pid */
	EVENT_CALL_ENTRY, /* name; text: the call with its arguments */
	EVENT_CALL_EXIT,  /* value */
	EVENT_SIGNAL_SENT,	/* tid, comm, number */
	EVENT_SIGNAL_DELIVERED, /* number */
	EVENT_PAGE_FAULT,	/* address: of the code; value: of the data; number: error code */

	EVENT_IRQ_ENTRY, /* number, text */
	EVENT_IRQ_EXIT,
	EVENT_VECTOR_ENTRY, /* number, name */
	EVENT_VECTOR_EXIT,
	EVENT_SOFTIRQ_RAISE, /* number */
	EVENT_SOFTIRQ_ENTRY,
	EVENT_SOFTIRQ_EXIT,
	EVENT_TASKLET_ENTRY, /* number: the function */
	EVENT_TASKLET_EXIT,
	EVENT_TIMER_ENTRY, /* address */
	EVENT_TIMER_EXIT,

	EVENT_INTERVAL_START, /* name; number or text */
	EVENT_INTERVAL_STOP,
	EVENT_MESSAGE, /* name, text */
};

/* Why a task left its CPU. */
enum departure {
	DEPARTURE_ASLEEP,
	DEPARTURE_PREEMPTED,
	DEPARTURE_DEAD,
};

struct event {
	enum event_kind kind;
	uint32_t cpu;
	int64_t time_ns; /* from the origin of the trace's clock */
	bool from_kernel;
	int64_t own_tid, own_pid; /* of the task that caused it, or NO_TASK if that is not told */

	int64_t tid, pid, other, number, value, address; /* NO_TASK in those that it lacks */
	const char *name, *comm, *text;			 /* NULL likewise */
};
