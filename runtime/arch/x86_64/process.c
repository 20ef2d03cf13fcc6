/* What the processor offers, and what libc has made of that in this process. */
#include "runtime/arch/arch.h"

void arch_start(void)
{
}

int arch_code_protection(const struct module *module)
{
	(void)module;
	return 0;
}

/* libc's thread control block points to itself twice, and shares the stack protector's guard. */
bool arch_is_libc_thread(uintptr_t thread_pointer, uintptr_t tid_address)
{
	const uintptr_t *block = (const uintptr_t *)thread_pointer;
	const uintptr_t *own = __builtin_thread_pointer();

	(void)tid_address;
	return block && block[0] == thread_pointer && block[2] == thread_pointer &&
	       block[5] == own[5];
}

bool arch_has_shadow_stack(void)
{
	uint64_t pointer = 0;

	/* A nop unless a shadow stack is in use. */
	__asm__ volatile("rdsspq %0" : "+r"(pointer));
	return pointer != 0;
}

ARCH_ALIGNS_STACK uintptr_t arch_call_resolver(uintptr_t resolver)
{
	return ((uintptr_t(*)(void))resolver)();
}
