/* Why a point cannot be had. docs/patching.md explains each. */
#pragma once

#define REFUSAL_GO "it is in a module with Go code, whose stacks are too small to count on"
#define REFUSAL_TEXT_RELOCATIONS "the loader rewrites this module's code (text relocations)"
#define REFUSAL_DAMAGED "the module is damaged"
#define REFUSAL_NOT_CODE "its address is not in the module's code"
#define REFUSAL_NO_BOUNDS "no symbol or unwind information says where its instructions start"
#define REFUSAL_UNDECODABLE "its function holds data or instructions that cannot be decoded"
#define REFUSAL_NOT_AN_INSTRUCTION "its address is in the middle of an instruction"
#define REFUSAL_WRONG_INSTRUCTION "the instruction there is not of the expected kind"
#define REFUSAL_RSEQ "it is inside a restartable sequence"

#define NO_ROOM "there is no room for a jump: "
#define REFUSAL_TOO_SHORT NO_ROOM "other code follows too closely"
#define REFUSAL_FIXED NO_ROOM "an instruction there cannot be moved"
#define REFUSAL_BRANCH NO_ROOM "a branch lands just after it"
#define REFUSAL_RETURN_ADDRESS NO_ROOM "a call returns just after it"
#define REFUSAL_LANDING_PAD NO_ROOM "an exception handler starts just after it"
#define REFUSAL_TABLE NO_ROOM "a jump table leads just after it"
#define REFUSAL_ADDRESS_TAKEN NO_ROOM "the program holds an address just after it"
#define REFUSAL_UNKNOWN_LANDING NO_ROOM "a computed jump may land just after it"
#define REFUSAL_LOOP "a loop returns to its first instruction, and cannot be told from a call"

#define REFUSAL_NOT_AN_ENTRY "it starts inside another function"
#define REFUSAL_SHARED "it shares code with another function, so their returns are the same"
#define REFUSAL_RUNS_ON "it runs on into the next function"
#define REFUSAL_ODD_RETURN "it uses a return instruction as a jump"
#define REFUSAL_UNCLEAR_JUMP "one of its indirect jumps may or may not leave it"
