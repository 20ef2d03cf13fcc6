/* What the processor offers, and what the kernel and libc have made of that in this process. */
#include <sys/auxv.h>
#include <sys/ifunc.h>
#include <sys/mman.h>

#include "runtime/arch/aarch64/instructions.h"
#include "runtime/libc/system.h"
#include "runtime/process/exports.h"
#include "runtime/process/modules.h"

/* Older C libraries lack these. */
#ifndef HWCAP2_SME
#define HWCAP2_SME (1 << 23)
#endif
#ifndef AT_HWCAP3
#define AT_HWCAP3 29
#define AT_HWCAP4 30
#endif

#define MOST_THREAD_DESCRIPTOR 8192
#define THREAD_MARK 0x74616c6c79746c73

/* What the loader gives resolvers. It has grown, and says how large it is. */
static struct {
	unsigned long size, hwcap, hwcap2, hwcap3, hwcap4;
} capabilities;

/* In system_call.S. */
extern bool aarch64_has_sve, aarch64_has_sme;

/*
 * libgcc's atomics choose by this, and its own would be set through libc. Without LSE they are
 * loops, which cost more under contention and never end under a debugger that steps naively.
 */
bool __aarch64_have_lse_atomics;

static THREAD_LOCAL volatile uint64_t thread_mark = THREAD_MARK;

void arch_start(void)
{
	/* Asking for what the kernel lacks sets the program's errno. */
	int *program_errno = ((int *(*)(void))exports_find_in_libc("__errno_location"))();
	int saved_errno = *program_errno;

	capabilities.size = sizeof(capabilities);
	capabilities.hwcap = getauxval(AT_HWCAP);
	capabilities.hwcap2 = getauxval(AT_HWCAP2);
	capabilities.hwcap3 = getauxval(AT_HWCAP3);
	capabilities.hwcap4 = getauxval(AT_HWCAP4);
	*program_errno = saved_errno;
	__aarch64_have_lse_atomics = capabilities.hwcap & HWCAP_ATOMICS;
	aarch64_has_sve = capabilities.hwcap & HWCAP_SVE;
	aarch64_has_sme = capabilities.hwcap2 & HWCAP2_SME;
}

uintptr_t arch_call_resolver(uintptr_t resolver)
{
	return ((uintptr_t(*)(uint64_t, const void *))resolver)(
		capabilities.hwcap | _IFUNC_ARG_HWCAP, &capabilities);
}

/* libc keeps the id just below the thread pointer, and has filled in the variables above it. */
bool arch_is_libc_thread(uintptr_t thread_pointer, uintptr_t tid_address)
{
	uintptr_t shift = thread_pointer - (uintptr_t)__builtin_thread_pointer();

	return tid_address < thread_pointer &&
	       thread_pointer - tid_address < MOST_THREAD_DESCRIPTOR &&
	       *(const uint64_t *)((uintptr_t)&thread_mark + shift) == THREAD_MARK;
}

bool arch_has_shadow_stack(void)
{
	register uint64_t features __asm__("x16") = 1;

	/* chkfeat clears the bit if a guarded control stack is in use. It was once a nop. */
	__asm__ volatile("hint #40" : "+r"(features));
	return !features;
}

/* The words of a note of properties: its header, its owner, and each one's type, size and value. */
static bool asks_for_bti(const uint32_t *words, size_t count)
{
	for (size_t at = 4; at + 3 <= count; at += 2 + round_up(words[at + 1], 8) / sizeof(*words))
		if (words[at] == GNU_PROPERTY_AARCH64_FEATURE_1_AND)
			return words[at + 2] & GNU_PROPERTY_AARCH64_FEATURE_1_BTI;
	return false;
}

/* The kernel guards the vDSO if it was built for that, which no note tells. */
static bool is_guarded(const struct module *module)
{
	if (module->is_vdso) {
		const uint32_t *leaf =
			exports_find_in_image((const void *)module->start, "__kernel_clock_getres");

		return leaf && *leaf == BTI_C;
	}
	for_each_segment(segment, module) {
		uintptr_t note = module->bias + segment->p_vaddr;

		if (segment->p_type == PT_GNU_PROPERTY &&
		    module_holds(module, note, segment->p_memsz, PF_R))
			return asks_for_bti((const uint32_t *)note,
					    segment->p_memsz / sizeof(uint32_t));
	}
	return false;
}

int arch_code_protection(const struct module *module)
{
	return (capabilities.hwcap2 & HWCAP2_BTI) && is_guarded(module) ? PROT_BTI : 0;
}
