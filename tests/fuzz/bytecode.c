/*
 * Bytecode, ours or LTTng-UST's, by the first byte. Whatever passes the checker is run, and the
 * short cuts for plain programs must give what the evaluator does.
 */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "abi/filter.h"
#include "runtime/hit/addresses.h"
#include "runtime/hit/evaluate.h"
#include "tests/fuzz/fuzz.h"

#define MEMORY_SIZE ((size_t)65536)
#define REACH ((size_t)4 << 30) /* more than that of a short cut's offset */

/* What the evaluator needs of the rest of the runtime. */

THREAD_LOCAL struct thread_identity thread_identity;
uint32_t *cached_pid = &(uint32_t){ 0 };
struct peek_cache *peek_cache = &(struct peek_cache){ 0 };

uint32_t identity_ask_pid(void)
{
	return (uint32_t)getpid();
}

uint32_t identity_tid(void)
{
	return (uint32_t)gettid();
}

static bool read_own(uintptr_t address, size_t size, uint64_t *word)
{
	struct iovec to = { word, size }, from = { (void *)address, size };

	*word = 0;
	return system_call(SYS_process_vm_readv, getpid(), &to, 1, &from, 1) == (long)size;
}

bool peek_through_fuse(uintptr_t address, uint64_t *word)
{
	return read_own(address, sizeof(*word), word);
}

bool peek_through_kernel(uintptr_t pointer, void *bytes, size_t size)
{
	return read_own(pointer, size, bytes);
}

size_t peek_string_through_kernel(uintptr_t address, uint64_t words[PEEK_STRING_WORDS])
{
	words[1] = 0;
	return read_own(address, sizeof(*words), words) ? 2 : 0;
}

bool peek_number_edge(uintptr_t address, unsigned int size, uint64_t *value)
{
	return read_own(address, size, value);
}

bool peek_string_edge(uintptr_t address, uint64_t *word)
{
	return read_own(address, sizeof(*word), word);
}

void peek_mark_cut(uint64_t *words)
{
	words[PEEK_STRING_WORDS - 1] = 0;
}

const char *address_function(uintptr_t address)
{
	return address & 1 ? "main" : "";
}

uint64_t address_user_caller(uint64_t return_address, uint64_t stack_pointer,
			     uint64_t frame_pointer)
{
	return return_address + stack_pointer + frame_pointer;
}

/* Numbers, and pointers into a text that ends, without a NUL, where its memory does. */
static const struct registers *make_registers(void)
{
	static struct registers registers;
	char *memory = mmap(NULL, 2 * REACH, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED);
	memory += REACH;
	require(!mprotect(memory, MEMORY_SIZE, PROT_READ | PROT_WRITE));
	memset(memory, 'a', MEMORY_SIZE);
	memcpy(memory + PEEK_PAGE - 2, "sale", sizeof("sale"));

	const uint64_t values[] = { (uintptr_t)memory + PEEK_PAGE - 2,
				    (uintptr_t)memory + MEMORY_SIZE - 3,
				    (uintptr_t)memory,
				    0,
				    UINT64_MAX,
				    (uint64_t)INT64_MIN };

	for (size_t i = 0; i < ARRAY_SIZE(registers.value); i++)
		registers.value[i] = values[i % ARRAY_SIZE(values)];
	return &registers;
}

static void run(const uint8_t *code, size_t size)
{
	static const struct registers *registers;
	struct source source = source_from(&(struct abi_table){ .data = (const char *)code },
					   &(struct abi_program){ .size = (uint16_t)size }, 0);
	uint64_t value = 0, short_value = 0;
	struct hit hit;
	bool has_value;

	registers = registers ?: make_registers();
	hit_init(&hit, registers);
	has_value = evaluate(code, 0, &hit, &value);
	if (source.kind == SOURCE_PROGRAM)
		return;
	require(source_read(&source, &hit, &short_value) == has_value);
	require(!has_value || short_value == value);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static struct abi_linked_filter linked;
	struct input input = { bytes, size };
	size_t names_size = input_number(&input, 1);
	struct tally_abi_filter filter = { .size = (uint32_t)input.size, .bytecode = input.bytes };

	if (!names_size--) {
		if (input.size <= UINT16_MAX && !abi_bytecode_check(input.bytes, input.size))
			run(input.bytes, input.size);
	} else if (names_size <= input.size) {
		filter.relocations = (uint32_t)(input.size - names_size);
		if (!abi_filter_link(&filter, &linked))
			run(linked.code, linked.size);
	}
	return 0;
}
