/*
 * Before it shows a thread to a tracer, the kernel here has already wound an interrupted call back
 * to its `svc`, and keeps to itself that it did and how the call is to go on. So a thread at an
 * `svc` is made to enter its call: once to learn those things, and again when it is let go.
 */
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "agent/join/arch/context.h"
#include "agent/join/stops.h"
#include "agent/process.h"

#define SVC 0xd4000001u
#define INSTRUCTION_SIZE 4u
#define STACK_ALIGNMENT 16u

/* How far below the stack pointer the kernel may have put a handler's copy of the registers. */
#define HANDLER_FRAME_REACH ((uint64_t)16 * 1024)

/* Register sets that are newer than some C libraries. */
#define SET_STREAMING_VECTORS 0x40b
#define SET_MATRIX 0x40c
#define SET_GUARDED_STACK 0x410

enum {
	CALL_NUMBER = 8,
	FUNCTION = 9,
	FRAME = 19,
	WAY_BACK = 20,
	LINK = 30
};

/* clang-format off */
const struct machine_code system_call_code = MACHINE_CODE(
	"\x01\x00\x00\xd4"	/* svc #0 */
	"\xc0\x03\x5f\xd6");	/* ret */

const struct machine_code sigreturn_code = MACHINE_CODE(
	"\x68\x11\x80\xd2"	/* mov x8, #SYS_rt_sigreturn */
	"\x01\x00\x00\xd4");	/* svc #0 */

/* BTI allows a function to be called, and any return. Only the callee signs anything. */
const struct machine_code caller_code = MACHINE_CODE(
	"\x20\x01\x3f\xd6"	/* blr x9 */
	"\xe1\x03\x00\xaa"	/* mov x1, x0 */
	"\x7f\x02\x00\x91"	/* mov sp, x19 */
	"\xfe\x03\x14\xaa"	/* mov x30, x20 */
	"\x88\x15\x80\xd2"	/* mov x8, #SYS_getpid */
	"\x01\x00\x00\xd4"	/* svc #0 */
	"\xc0\x03\x5f\xd6");	/* ret */
/* clang-format on */

/* The kernel's struct rt_sigframe. */
struct signal_frame {
	siginfo_t info;
	ucontext_t context;
};

/* What a frame has room for, between the fixed vectors and the mark at the end. */
#define SCALABLE_ROOM \
	(sizeof(((mcontext_t *)NULL)->__reserved) - sizeof(struct fpsimd_context) - STACK_ALIGNMENT)

static int get(pid_t thread, unsigned set, void *bytes, size_t size)
{
	long result = stop_registers(PTRACE_GETREGSET, thread, set, bytes, size);

	return result < 0 ? (int)result : 0;
}

static int set(pid_t thread, unsigned set, const void *bytes, size_t size)
{
	long result = stop_registers(PTRACE_SETREGSET, thread, set, (void *)bytes, size);

	return result < 0 ? (int)result : 0;
}

static int get_general(pid_t thread, struct user_regs_struct *registers)
{
	return get(thread, NT_PRSTATUS, registers, sizeof(*registers));
}

/* At a system call's stops, x7 neither reads as itself nor keeps what is written to it. */
static int set_general(pid_t thread, const struct user_regs_struct *registers)
{
	return set(thread, NT_PRSTATUS, registers, sizeof(*registers));
}

static bool is_svc(pid_t thread, uint64_t address)
{
	uint64_t word = (uint64_t)ptrace(PTRACE_PEEKTEXT, thread, address & -sizeof(word), NULL);

	return (uint32_t)(word >> address % sizeof(word) * 8) == SVC;
}

/* Signals are held back until it has entered, so that they interrupt the call. */
static int enter_call(pid_t thread)
{
	uint64_t deadline = clock_now_ns() + STOP_PATIENCE_NS, mask, held = 0;
	int status = stop_get_signal_mask(thread, &mask) ?: stop_step(thread, 0, deadline);

	while (status > 0 && stop_signal(status)) {
		held |= SIGNAL_BIT(stop_signal(status));
		status = stop_set_signal_mask(thread, mask | held)
				 ?: stop_step(thread, stop_signal(status), deadline);
	}
	if (held)
		stop_set_signal_mask(thread, mask);
	return status;
}

/* For a thread at an `svc`. If the call has nothing to wait for, it is done after this. */
static int try_call(pid_t thread, struct context *context)
{
	struct user_regs_struct *general = &context->machine.general, before = *general;
	int status = enter_call(thread), err;

	if (status > 0 && status >> 16 != PTRACE_EVENT_STOP)
		status = stop_halt(thread, true);
	if (status < 0)
		return status;
	err = WSTOPSIG(status) == SIGTRAP ? get_general(thread, general) : -EAGAIN;
	context->was_waiting = general->pc == before.pc;
	context->machine.resuming_call = general->regs[CALL_NUMBER];
	if (context->was_waiting)
		general->regs[CALL_NUMBER] = before.regs[CALL_NUMBER];
	return err;
}

/* Then an EINTR is the program's own. The frame is still there, with just these registers. */
static bool has_just_left_handler(pid_t thread, const struct user_regs_struct *general)
{
	enum {
		PIECE = 1024
	};
	char below[PIECE + sizeof(*general)];

	for (uint64_t depth = sizeof(below); depth < HANDLER_FRAME_REACH; depth += PIECE) {
		struct iovec to = { below, sizeof(below) },
			     from = { (void *)(general->sp - depth), sizeof(below) };

		if (process_vm_readv(thread, &to, 1, &from, 1, 0) == sizeof(below) &&
		    memmem(below, sizeof(below), general,
			   offsetof(struct user_regs_struct, pstate)))
			return true;
	}
	return false;
}

/* The result has replaced it. The kernel's copy shows in /proc while it has a call's number. */
static bool find_first_argument(pid_t thread, int number, unsigned long long *argument)
{
	struct process_system_call call;
	const int none = -1;

	if (set(thread, NT_ARM_SYSTEM_CALL, &number, sizeof(number)) != 0)
		return false;
	call = process_system_call(thread);
	set(thread, NT_ARM_SYSTEM_CALL, &none, sizeof(none));
	if (call.number == number)
		*argument = call.arguments[0];
	return call.number == number;
}

static int hide_interruption(pid_t thread, struct context *context)
{
	struct user_regs_struct *general = &context->machine.general;

	if ((long)general->regs[0] != -EINTR || !context_may_repeat(context->system_call) ||
	    has_just_left_handler(thread, general) ||
	    !find_first_argument(thread, (int)context->system_call, &general->regs[0]))
		return 0;
	general->pc -= INSTRUCTION_SIZE;
	context->was_waiting = context->machine.call_fails_if_stopped = true;
	context->machine.resuming_call = general->regs[CALL_NUMBER];
	return set_general(thread, general);
}

static bool has_scalable_vectors(const struct machine_state *state)
{
	return state->scalable.header.flags & SVE_PT_REGS_SVE;
}

static size_t scalable_record_size(const struct machine_state *state)
{
	size_t size = SVE_SIG_CONTEXT_SIZE((size_t)sve_vq_from_vl(state->scalable.header.vl));

	return (size + STACK_ALIGNMENT - 1) / STACK_ALIGNMENT * STACK_ALIGNMENT;
}

/* A set that the processor lacks stays all zeroes. The matrix has a header like the vectors'. */
static int take_vectors(pid_t thread, struct context *context)
{
	struct machine_state *state = &context->machine;
	struct user_sve_header streaming = { 0 }, matrix = { 0 };

	get(thread, NT_ARM_SVE, &state->scalable, sizeof(state->scalable));
	get(thread, SET_STREAMING_VECTORS, &streaming, sizeof(streaming));
	get(thread, SET_MATRIX, &matrix, sizeof(matrix));
	if (matrix.size > sizeof(matrix) || (streaming.flags & SVE_PT_REGS_SVE))
		context->hazard = "using the processor's matrix unit";
	else if (has_scalable_vectors(state) && scalable_record_size(state) > SCALABLE_ROOM)
		context->hazard = "using vectors that are too long to be saved";
	return get(thread, NT_PRFPREG, &state->vectors, sizeof(state->vectors));
}

int context_take(pid_t thread, struct context *context)
{
	struct user_regs_struct *general = &context->machine.general;
	int err = get_general(thread, general);

	if (!err && is_svc(thread, general->pc))
		err = try_call(thread, context);
	if (err)
		return err;
	context->system_call =
		context->was_waiting || is_svc(thread, general->pc - INSTRUCTION_SIZE)
			? (int)general->regs[CALL_NUMBER]
			: -1;
	if (!context->was_waiting)
		err = hide_interruption(thread, context);
	return err ?: take_vectors(thread, context);
}

int context_restore(pid_t thread, struct context *context)
{
	const struct machine_state *state = &context->machine;
	struct user_regs_struct general = state->general;
	int err = has_scalable_vectors(state)
			  ? set(thread, NT_ARM_SVE, &state->scalable, state->scalable.header.size)
			  : set(thread, NT_PRFPREG, &state->vectors, sizeof(state->vectors));

	if (context->was_waiting)
		general.regs[CALL_NUMBER] = state->resuming_call;
	return err ?: set_general(thread, &general);
}

static uint64_t signal_set(pid_t thread, const char *field)
{
	char text[PROCESS_TEXT_SIZE];

	process_status(thread, field, text);
	return strtoull(text, NULL, 16);
}

static bool has_handler_to_run(pid_t thread, const struct context *context)
{
	return (signal_set(thread, "SigPnd") | signal_set(thread, "ShdPnd")) &
	       signal_set(thread, "SigCgt") & ~context->signal_mask;
}

/* Detaching interrupts a call that has been entered, and not every call goes on after that. */
void context_resume(pid_t thread, const struct context *context)
{
	if (context->was_waiting &&
	    (!context->machine.call_fails_if_stopped || has_handler_to_run(thread, context)))
		enter_call(thread);
}

uint64_t context_pc(const struct context *context)
{
	return context->machine.general.pc;
}

void context_registers(const struct context *context, uint64_t registers[ABI_REGISTER_COUNT])
{
	memcpy(registers, context->machine.general.regs, sizeof(context->machine.general.regs));
	registers[ABI_REGISTER_STACK_POINTER] = context->machine.general.sp;
}

/* This can be told only of a thread that we have stopped. */
bool thread_has_shadow_stack(pid_t thread)
{
	uint64_t features = 0;

	get(thread, SET_GUARDED_STACK, &features, sizeof(features));
	return features & 1;
}

/* The records that follow the general registers. Zeroes end them. */
static void write_vectors(const struct machine_state *state, unsigned char *records)
{
	struct fpsimd_context fixed = { { FPSIMD_MAGIC, sizeof(fixed) },
					.fpsr = state->vectors.fpsr,
					.fpcr = state->vectors.fpcr };
	struct sve_context scalable = { { SVE_MAGIC, (uint32_t)scalable_record_size(state) },
					.vl = state->scalable.header.vl };

	memcpy(fixed.vregs, state->vectors.vregs, sizeof(fixed.vregs));
	memcpy(records, &fixed, sizeof(fixed));
	if (!has_scalable_vectors(state))
		return;
	records += sizeof(fixed);
	memcpy(records, &scalable, sizeof(scalable));
	memcpy(records + SVE_SIG_REGS_OFFSET, state->scalable.bytes + SVE_PT_SVE_OFFSET,
	       SVE_SIG_REGS_SIZE((size_t)sve_vq_from_vl(scalable.vl)));
}

/* rt_sigreturn forgets how to resume a system call, so one that was waiting begins afresh. */
size_t context_make_frame(const struct context *context, struct detour *detour,
			  uint8_t bytes[CONTEXT_FRAME_ROOM])
{
	const struct user_regs_struct *general = &context->machine.general;
	struct signal_frame frame = {
		.context = {
			/* These flags make no sense, so the alternate stack stays as it is. */
			.uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE,
			.uc_mcontext = { .sp = general->sp, .pc = general->pc, .pstate = general->pstate },
		},
	};

	memcpy(&frame.context.uc_sigmask, &context->signal_mask, sizeof(context->signal_mask));
	memcpy(frame.context.uc_mcontext.regs, general->regs, sizeof(general->regs));
	write_vectors(&context->machine, frame.context.uc_mcontext.__reserved);
	detour->frame = (general->sp - sizeof(frame)) & -(uint64_t)STACK_ALIGNMENT;
	memcpy(bytes, &frame, sizeof(frame));
	return sizeof(frame);
}

static struct user_regs_struct with_arguments(const struct context *context,
					      const uint64_t *arguments)
{
	struct user_regs_struct registers = context->machine.general;

	/* It may have been stopped between an indirect branch and the check of its target. */
	registers.pstate &= ~(uint64_t)PSR_BTYPE_MASK;
	memcpy(registers.regs, arguments, CONTEXT_ARGUMENTS * sizeof(*arguments));
	return registers;
}

uint64_t detour_to_system_call(pid_t thread, const struct context *context,
			       const struct detour *detour, long number, const uint64_t *arguments)
{
	struct user_regs_struct registers = with_arguments(context, arguments);

	registers.regs[CALL_NUMBER] = (unsigned long long)number;
	registers.regs[LINK] = detour->sigreturn;
	registers.pc = detour->system_call;
	registers.sp = detour->frame;
	return set_general(thread, &registers) == 0 ? detour->system_call + INSTRUCTION_SIZE : 0;
}

uint64_t detour_to_function(pid_t thread, const struct context *context,
			    const struct detour *detour, uint64_t function,
			    const uint64_t *arguments)
{
	struct user_regs_struct registers = with_arguments(context, arguments);

	registers.regs[FUNCTION] = function;
	registers.regs[FRAME] = detour->frame;
	registers.regs[WAY_BACK] = detour->sigreturn;
	registers.pc = detour->caller;
	registers.sp = detour->stack;
	return set_general(thread, &registers) == 0
		       ? detour->caller + caller_code.size - INSTRUCTION_SIZE
		       : 0;
}

bool detour_has_ended(pid_t thread, const struct detour *detour, uint64_t end, uint64_t *result)
{
	struct user_regs_struct registers;

	if (get_general(thread, &registers) != 0 || registers.pc != end ||
	    registers.sp != detour->frame)
		return false;
	*result = registers.regs[end == detour->system_call + INSTRUCTION_SIZE ? 0 : 1];
	return true;
}
