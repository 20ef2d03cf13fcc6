/*
 * The map in which the runtime counts what it could not do. A map needs no connection, so this
 * works from any context, and outlives the program. A key is a kind, a subject and a detail.
 */
#pragma once

#define ABI_TROUBLE_LABELS "kind,subject,detail"

/*
 * An event that is not counted in some process; the detail is the reason. The kind goes on with the
 * token of the rule, in decimal.
 */
#define ABI_TROUBLE_SKIPPED "skipped "

/* A library or a program that ran unobserved; the detail is the reason. */
#define ABI_TROUBLE_UNOBSERVED "unobserved"

/* Something to know about an event's count; the value is the number of hits concerned. */
#define ABI_TROUBLE_NOTE "note"

/*
 * A path that was passed to exec. It goes up before the call, and down when the call fails or the
 * new program is under control. What remains is the number that ran unobserved. A daemon
 * takes the latter step itself, and never below zero, since nobody saw its first programs start.
 */
#define ABI_TROUBLE_EXEC "exec"

/* The socket of the daemon, in the directory of maps. */
#define ABI_AGENT_SOCKET "agent.sock"

/*
 * A daemon that is root also has this abstract socket, for programs that had its map of troubles
 * and then changed their user or root directory. The name goes on with DEVICE-INODE of that map.
 */
#define ABI_BACK_DOOR "@tally-agent-"

/* A program that has no daemon tries those sockets at least this often. */
#define ABI_LONGEST_RETRY_MS 400

/* The variable that names the socket of `tally stat`, in the abstract namespace. */
#define ABI_STAT_VARIABLE "TALLY_STAT"
