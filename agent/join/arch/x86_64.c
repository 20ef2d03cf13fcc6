#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "agent/join/arch/context.h"
#include "agent/join/stops.h"
#include "agent/process.h"

#define RED_ZONE 128
#define SYSCALL_SIZE 2
#define DIRECTION_FLAG 0x400ull

/* The kernel's own results for a call that it will restart; only a tracer sees them. */
#define ERESTARTSYS 512
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516

#define XSAVE_ALIGNMENT 64
#define XSAVE_SOFTWARE_BYTES 464 /* XCR0 for ptrace; in a frame, struct _fpx_sw_bytes */
#define XSAVE_HEADER 512
#define XSAVE_LEAST_SIZE 576
#define XSAVE_TILE_DATA (1ull << 18) /* a thread's frames have no room for it until it is used */
#define CPUID_XSAVE 0xd

#define UC_FP_XSTATE 0x1
#define UC_SIGCONTEXT_SS 0x2

/* clang-format off */
const struct machine_code system_call_code = MACHINE_CODE(
	"\x0f\x05"			/* syscall */
	"\xc3");			/* ret */

const struct machine_code sigreturn_code = MACHINE_CODE(
	"\x48\xc7\xc0\x0f\x00\x00\x00"	/* mov $SYS_rt_sigreturn, %rax */
	"\x0f\x05");			/* syscall */

const struct machine_code caller_code = MACHINE_CODE(
	"\x41\xff\xd3"			/* call *%r11 */
	"\x48\x89\xc7"			/* mov %rax, %rdi */
	"\x48\x89\xdc"			/* mov %rbx, %rsp */
	"\xb8\x27\x00\x00\x00"		/* mov $SYS_getpid, %eax */
	"\x0f\x05"			/* syscall */
	"\xc3");			/* ret */
/* clang-format on */

/* The kernel's struct rt_sigframe, as far as rt_sigreturn reads it. */
struct signal_frame {
	uint64_t return_address;
	uint64_t flags, link;
	stack_t alternate_stack;
	struct sigcontext machine;
	uint64_t signal_mask;
};

static int set_general(pid_t thread, const struct user_regs_struct *registers)
{
	return stop_request(PTRACE_SETREGS, thread, 0, (uintptr_t)registers);
}

int context_take(pid_t thread, struct context *context)
{
	struct machine_state *state = &context->machine;
	struct user_regs_struct *general = &state->general;
	long size = stop_request(PTRACE_GETREGS, thread, 0, (uintptr_t)general)
			    ?: stop_registers(PTRACE_GETREGSET, thread, NT_X86_XSTATE,
					      state->extended, sizeof(state->extended));

	if (size < 0)
		return (int)size;
	state->extended_size = (size_t)size;
	context->system_call = (long)general->orig_rax;
	if (context_may_repeat(context->system_call) && (long)general->rax == -EINTR) {
		general->rax = (unsigned long long)-ERESTARTNOHAND;
		set_general(thread, general);
	}
	context->was_waiting = context->system_call >= 0 && (long)general->rax <= -ERESTARTSYS &&
			       (long)general->rax >= -ERESTART_RESTARTBLOCK;
	return 0;
}

int context_restore(pid_t thread, struct context *context)
{
	struct machine_state *state = &context->machine;
	long size = stop_registers(PTRACE_SETREGSET, thread, NT_X86_XSTATE, state->extended,
				   state->extended_size);

	return size < 0 ? (int)size : set_general(thread, &state->general);
}

/* The registers tell the kernel all that it needs. */
void context_resume(pid_t thread, const struct context *context)
{
	(void)thread, (void)context;
}

uint64_t context_pc(const struct context *context)
{
	return context->machine.general.rip;
}

void context_registers(const struct context *context, uint64_t registers[ABI_REGISTER_COUNT])
{
	const struct user_regs_struct *r = &context->machine.general;
	const uint64_t ordered[ABI_REGISTER_COUNT] = {
		r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp,
		r->r8,	r->r9,	r->r10, r->r11, r->r12, r->r13, r->r14, r->r15,
	};

	memcpy(registers, ordered, sizeof(ordered));
}

bool thread_has_shadow_stack(pid_t thread)
{
	char features[PROCESS_TEXT_SIZE];

	process_status(thread, "x86_Thread_features", features);
	return strstr(features, "shstk");
}

static struct _fpx_sw_bytes describe_extended(const struct context *context)
{
	struct _fpx_sw_bytes layout = { FP_XSTATE_MAGIC1, .xstate_size = XSAVE_LEAST_SIZE };
	uint64_t in_use;

	memcpy(&layout.xstate_bv, context->machine.extended + XSAVE_SOFTWARE_BYTES,
	       sizeof(uint64_t));
	memcpy(&in_use, context->machine.extended + XSAVE_HEADER, sizeof(in_use));
	layout.xstate_bv &= in_use | ~XSAVE_TILE_DATA;
	for (unsigned int feature = 2; feature < 64; feature++) {
		unsigned int size, offset, unused;

		if (layout.xstate_bv >> feature & 1 &&
		    __get_cpuid_count(CPUID_XSAVE, feature, &size, &offset, &unused, &unused) &&
		    offset + size > layout.xstate_size)
			layout.xstate_size = offset + size;
	}
	layout.extended_size = layout.xstate_size + (uint32_t)FP_XSTATE_MAGIC2_SIZE;
	return layout;
}

/* rt_sigreturn forgets how to resume a system call, so one that was waiting begins afresh. */
static struct sigcontext machine_context(const struct context *context, uint64_t extended)
{
	const struct user_regs_struct *r = &context->machine.general;
	bool repeats = context->was_waiting;

	/* clang-format off */
	return (struct sigcontext){
		.r8 = r->r8, .r9 = r->r9, .r10 = r->r10, .r11 = r->r11,
		.r12 = r->r12, .r13 = r->r13, .r14 = r->r14, .r15 = r->r15,
		.rdi = r->rdi, .rsi = r->rsi, .rbp = r->rbp, .rbx = r->rbx,
		.rdx = r->rdx, .rcx = r->rcx, .rsp = r->rsp, .eflags = r->eflags,
		.rax = repeats ? r->orig_rax : r->rax,
		.rip = repeats ? r->rip - SYSCALL_SIZE : r->rip,
		.cs = (unsigned short)r->cs, .__pad0 = (unsigned short)r->ss,
		.__fpstate_word = extended,
	};
	/* clang-format on */
}

size_t context_make_frame(const struct context *context, struct detour *detour,
			  uint8_t bytes[CONTEXT_FRAME_ROOM])
{
	static const uint32_t end_mark = FP_XSTATE_MAGIC2;
	struct _fpx_sw_bytes layout = describe_extended(context);
	uint64_t extended = (context->machine.general.rsp - RED_ZONE - layout.extended_size) &
			    -(uint64_t)XSAVE_ALIGNMENT;
	struct signal_frame frame = {
		.return_address = detour->sigreturn,
		.flags = UC_FP_XSTATE | UC_SIGCONTEXT_SS,
		/* These flags make no sense, so the kernel leaves the alternate stack as it is. */
		.alternate_stack.ss_flags = SS_ONSTACK | SS_DISABLE,
		.machine = machine_context(context, extended),
		.signal_mask = context->signal_mask,
	};

	if (layout.xstate_size > context->machine.extended_size)
		return 0;
	detour->frame = extended - sizeof(frame);
	bytes = mempcpy(bytes, &frame, sizeof(frame));
	memcpy(bytes, context->machine.extended, layout.xstate_size);
	memcpy(bytes + XSAVE_SOFTWARE_BYTES, &layout, sizeof(layout));
	memcpy(bytes + layout.xstate_size, &end_mark, sizeof(end_mark));
	return sizeof(frame) + layout.extended_size;
}

static struct user_regs_struct with_arguments(const struct context *context,
					      const uint64_t *arguments)
{
	struct user_regs_struct registers = context->machine.general;

	registers.orig_rax = (unsigned long long)-1;
	registers.eflags &= ~DIRECTION_FLAG;
	registers.rdi = arguments[0];
	registers.rsi = arguments[1];
	registers.rdx = arguments[2];
	registers.rcx = registers.r10 = arguments[3];
	registers.r8 = arguments[4];
	registers.r9 = arguments[5];
	return registers;
}

uint64_t detour_to_system_call(pid_t thread, const struct context *context,
			       const struct detour *detour, long number, const uint64_t *arguments)
{
	struct user_regs_struct registers = with_arguments(context, arguments);

	registers.rax = (unsigned long long)number;
	registers.rip = detour->system_call;
	registers.rsp = detour->frame;
	return set_general(thread, &registers) == 0 ? detour->system_call + SYSCALL_SIZE : 0;
}

uint64_t detour_to_function(pid_t thread, const struct context *context,
			    const struct detour *detour, uint64_t function,
			    const uint64_t *arguments)
{
	struct user_regs_struct registers = with_arguments(context, arguments);

	registers.rax = 0;
	registers.r11 = function;
	registers.rbx = detour->frame;
	registers.rip = detour->caller;
	registers.rsp = detour->stack;
	return set_general(thread, &registers) == 0 ? detour->caller + caller_code.size - 1 : 0;
}

bool detour_has_ended(pid_t thread, const struct detour *detour, uint64_t end, uint64_t *result)
{
	struct user_regs_struct registers;

	if (ptrace(PTRACE_GETREGS, thread, NULL, &registers) != 0 || registers.rip != end ||
	    registers.rsp != detour->frame)
		return false;
	*result = end == detour->system_call + SYSCALL_SIZE ? registers.rax : registers.rdi;
	return true;
}
