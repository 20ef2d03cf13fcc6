#include "runtime/hit/addresses.h"

#include <string.h>

#include "abi/arch/registers.h"
#include "runtime/grace.h"
#include "runtime/hit/peek.h"

#define MAX_LIBRARIES 8 /* with frames: libc and libstdc++, in a few namespaces */
#define MAX_FRAMES 256

uint64_t addresses_epoch;

static const struct module *libraries[MAX_LIBRARIES];

static void begin_epoch(void)
{
	/* Pairs with the fence in address_text(). */
	__atomic_store_n(&addresses_epoch, addresses_epoch + 1, __ATOMIC_RELEASE);
}

/* The releases pair with the acquires in function_at() and library_at(). */
bool addresses_learn(struct module *module, const struct abi_table *table)
{
	size_t at = 0;

	if (table->counts[ABI_TABLE_SYMBOLS] && !module->symbols) {
		__atomic_store_n(&module->symbols, table, __ATOMIC_RELEASE);
		begin_epoch();
	}
	while (at < MAX_LIBRARIES && libraries[at])
		at++;
	if (table->counts[ABI_TABLE_FRAMES] && !module->frames && at < MAX_LIBRARIES) {
		module->frames = table;
		__atomic_store_n(&libraries[at], module, __ATOMIC_RELEASE);
	}
	return module->symbols == table || module->frames == table;
}

void addresses_forget(const struct module *module)
{
	for (size_t at = 0; at < MAX_LIBRARIES; at++)
		if (libraries[at] == module)
			__atomic_store_n(&libraries[at], NULL, __ATOMIC_RELAXED);
	begin_epoch();
}

static bool spans(const struct module *module, uintptr_t address)
{
	/* Pairs with the release in adopt_segments(). Until then the start is zero. */
	return address < __atomic_load_n(&module->end, __ATOMIC_ACQUIRE) &&
	       address >= module->start;
}

static const struct module *module_at(uintptr_t address)
{
	const struct module *module = modules_next(&modules);

	while (module && !spans(module, address))
		module = modules_next(&module->next);
	return module;
}

bool address_is_in_module(uintptr_t address)
{
	unsigned int phase = grace_enter();
	const struct module *module = module_at(address);
	/* The kernel leaves the gaps between segments free for any mapping. */
	bool is_inside = module && module_holds(module, address, 1, PF_R);

	grace_leave(phase);
	return is_inside;
}

/* The last of some records, sorted by address, that starts at or before `wanted`; or NULL. */
#define LAST_AT_OR_BEFORE(records, count, wanted)                  \
	({                                                         \
		size_t low = 0, high = (count);                    \
		while (low < high) {                               \
			size_t middle = (low + high) / 2;          \
			if ((records)[middle].address <= (wanted)) \
				low = middle + 1;                  \
			else                                       \
				high = middle;                     \
		}                                                  \
		low ? &(records)[low - 1] : NULL;                  \
	})

static const char *function_at(const struct module *module, uintptr_t address)
{
	const struct abi_table *table =
		module ? __atomic_load_n(&module->symbols, __ATOMIC_ACQUIRE) : NULL;
	const struct abi_symbol *symbol;

	if (!table)
		return NULL;
	address -= module->bias;
	symbol = LAST_AT_OR_BEFORE(table->symbols, table->counts[ABI_TABLE_SYMBOLS], address);
	return symbol && address - symbol->address < symbol->size ? table->data + symbol->name
								  : NULL;
}

const char *address_function(uintptr_t address)
{
	unsigned int phase = grace_enter();
	const char *name = function_at(module_at(address), address);

	grace_leave(phase);
	return name ? name : "";
}

struct tally_part address_in_hex(uint64_t address, char buffer[ADDRESS_TEXT_SIZE])
{
	char *end = buffer + ADDRESS_TEXT_SIZE, *start = end;

	do
		*--start = "0123456789abcdef"[address % 16];
	while (address /= 16);
	*--start = 'x';
	*--start = '0';
	return (struct tally_part){ start, (size_t)(end - start) };
}

struct tally_part address_text(uintptr_t address, char buffer[ADDRESS_TEXT_SIZE])
{
	const struct module *module;
	struct tally_part number;
	const char *name;
	char *start;

	/*
	 * After the caller's load of the epoch; pairs with the release in begin_epoch(). Else an
	 * old name could be remembered under the new epoch, for good.
	 */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	module = module_at(address);
	name = function_at(module, address);
	if (name)
		return (struct tally_part){ name, strlen(name) };
	if (!module)
		return address_in_hex(address, buffer);
	number = address_in_hex(address - module->bias, buffer);
	start = buffer + (number.text - buffer);
	*--start = '+';
	/* The last part of the module's name, or as much of its end as fits. */
	for (name = module->name + strlen(module->name);
	     name > module->name && name[-1] != '/' && start > buffer;)
		*--start = *--name;
	return (struct tally_part){ start, (size_t)(buffer + ADDRESS_TEXT_SIZE - start) };
}

static const struct module *library_at(uintptr_t address)
{
	for (size_t at = 0; at < MAX_LIBRARIES; at++) {
		const struct module *module = __atomic_load_n(&libraries[at], __ATOMIC_ACQUIRE);

		if (module && spans(module, address))
			return module;
	}
	return NULL;
}

struct frame {
	uint64_t return_address, stack_pointer, frame_pointer;
};

static bool step_out(const struct module *library, struct frame *frame)
{
	const struct abi_table *table = library->frames;
	uint64_t call = frame->return_address - 1 - library->bias;
	const struct abi_frame_row *row =
		LAST_AT_OR_BEFORE(table->frames, table->counts[ABI_TABLE_FRAMES], call);
	uint64_t caller;

	if (!row || row->base == ABI_FRAME_UNKNOWN)
		return false;
	caller = (row->base == ABI_FRAME_STACK_POINTER ? frame->stack_pointer
						       : frame->frame_pointer) +
		 (uint64_t)row->size;
	frame->stack_pointer = caller;
	return peek_number(caller + (uint64_t)row->return_address, sizeof(caller),
			   &frame->return_address) &&
	       (!row->frame_pointer || peek_number(caller + (uint64_t)row->frame_pointer,
						   sizeof(caller), &frame->frame_pointer));
}

/* A stack that never leaves those modules, as at a thread's start, gives its outermost frame. */
uint64_t address_user_caller(uint64_t return_address, uint64_t stack_pointer,
			     uint64_t frame_pointer)
{
	struct frame frame = { return_address, stack_pointer, frame_pointer };
	unsigned int phase = grace_enter();

	for (int depth = 0; depth < MAX_FRAMES; depth++) {
		const struct module *library = library_at(frame.return_address);

		if (!library || !step_out(library, &frame))
			break;
		return_address = frame.return_address =
			abi_plain_return_address(frame.return_address);
	}
	grace_leave(phase);
	return return_address;
}
