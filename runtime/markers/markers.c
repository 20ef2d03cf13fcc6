#include "runtime/markers/markers.h"

#include <errno.h>
#include <string.h>
#include <tally/event.h>

#include "runtime/grace.h"
#include "runtime/heap.h"
#include "runtime/libc/system.h"
#include "runtime/markers/targets.h"
#include "runtime/patch/code.h"

struct marker {
	struct marker_hook hook;
	struct marker *next;
	struct tracepoint *tracepoint;
	uint8_t *site;
	uintptr_t stub;
	bool is_prepared, is_patched;
	uint32_t argument_count;
	struct abi_operand arguments[];
};

static void marker_hit(struct hook *hook, struct registers *registers)
{
	const struct marker *marker = (const struct marker *)hook;

	targets_hit(marker->tracepoint, marker->arguments, marker->argument_count, registers);
}

static void add_marker(struct module *module, uint8_t *site, const char *const strings[3])
{
	struct tracepoint *tracepoint = tracepoint_intern(strings[0], strings[1]);
	struct abi_operand arguments[ABI_MAX_OPERANDS];
	struct abi_operand_symbol symbol;
	const char *cursor = strings[2];
	struct marker *marker;
	uint32_t count = 0;

	while (count < ABI_MAX_OPERANDS && abi_operand_next(&cursor, &arguments[count], &symbol)) {
		if (symbol.name)
			arguments[count].kind = ABI_OPERAND_UNKNOWN;
		count++;
	}
	marker = tracepoint ? heap_alloc(sizeof(*marker) + count * sizeof(*arguments)) : NULL;
	if (!marker)
		return;
	*marker = (struct marker){
		.hook = { { marker_hit }, &tracepoint->shortcut, __rseq_offset },
		.next = module->markers,
		.tracepoint = tracepoint,
		.site = site,
		.argument_count = count,
	};
	memcpy(marker->arguments, arguments, count * sizeof(*arguments));
	module->markers = marker;
	tracepoint->marker_count++;
	if (count > tracepoint->argument_count)
		tracepoint->argument_count = count;
}

static void read_note(struct module *module, const char *body, size_t size)
{
	const char *strings[3], *at = body + sizeof(int32_t), *end = body + size;
	uint8_t *site;

	if (size < sizeof(int32_t))
		return;
	site = (uint8_t *)body + *(const int32_t *)body;
	for (size_t i = 0; i < sizeof(strings) / sizeof(*strings); i++) {
		strings[i] = at;
		at = memchr(at, '\0', (size_t)(end - at));
		if (!at++)
			return;
	}
	if (module_holds(module, (uintptr_t)site, ARCH_MARKER_SIZE, PF_R | PF_X))
		add_marker(module, site, strings);
}

static void read_notes(struct module *module, const char *notes, size_t size, size_t alignment)
{
	static const char owner[] = TALLY_EVENT_NOTE_OWNER;

	for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
		const ElfW(Nhdr) *note = (const void *)(notes + at);
		size_t body = round_up(at + sizeof(*note) + note->n_namesz, alignment);

		if (body + note->n_descsz > size)
			return;
		if (note->n_type == TALLY_EVENT_NOTE_TYPE && note->n_namesz == sizeof(owner) &&
		    memcmp(note + 1, owner, sizeof(owner)) == 0)
			read_note(module, notes + body, note->n_descsz);
		at = round_up(body + note->n_descsz, alignment);
	}
}

static void read_module(struct module *module)
{
	if (module_describe(module) != 0)
		return;
	for_each_segment(segment, module) {
		uintptr_t notes = module->bias + segment->p_vaddr;

		if (segment->p_type == PT_NOTE &&
		    module_holds(module, notes, segment->p_memsz, PF_R))
			read_notes(module, (const char *)notes, segment->p_memsz,
				   segment->p_align == 8 ? 8 : 4);
	}
}

bool markers_discover(void)
{
	bool found = false;

	for (struct module *module = modules; module; module = module->next) {
		if (module->is_new) {
			read_module(module);
			module->is_new = false;
			found |= module->markers != NULL;
		}
	}
	return found;
}

/* Writes the stubs of all the module's markers, as a block cannot be added to once it runs. */
static int make_stubs(struct module *module)
{
	struct code_block *block;
	size_t size = 0;
	int err = grace_start();

	for (const struct marker *marker = module->markers; marker; marker = marker->next)
		size += ARCH_MAX_FRAGMENT;
	if (!err)
		err = code_block_new(module, size, size, 0, &block);
	if (err)
		return err;
	for (struct marker *marker = module->markers; marker; marker = marker->next) {
		stub_begin(&block->writer);
		marker->stub = stub_marker(&block->writer, &marker->hook, marker->site);
	}
	err = code_block_seal(block);
	module->has_marker_stubs = !err;
	return err;
}

static bool is_wanted(const struct marker *marker)
{
	return !marker->is_patched && marker->tracepoint->targets;
}

/* A marker that a tracer has rewritten is left to it: -EBUSY. */
static int redirect(struct module *module)
{
	int err;

	for (struct marker *marker = module->markers; marker; marker = marker->next) {
		if (is_wanted(marker) && arch_marker_is_intact(marker->site)) {
			arch_marker_prepare(marker->site, marker->stub);
			marker->is_prepared = true;
		}
	}
	err = code_synchronize();
	if (err)
		return err;
	for (struct marker *marker = module->markers; marker; marker = marker->next) {
		if (!is_wanted(marker))
			continue;
		if (marker->is_prepared)
			arch_marker_commit(marker->site, marker->stub);
		else
			err = -EBUSY;
		marker->is_patched = true;
	}
	/* Once the command has been answered, no processor may run the old bytes. */
	code_synchronize();
	return err;
}

static int patch_markers_of(struct module *module)
{
	const struct marker *wanted = module->markers;
	int err;

	while (wanted && !is_wanted(wanted))
		wanted = wanted->next;
	if (!wanted)
		return 0;
	err = code_unprotect(module);
	if (err)
		return err;
	if (!module->has_marker_stubs)
		err = make_stubs(module);
	if (!err)
		err = redirect(module);
	code_protect(module);
	return err;
}

int markers_patch(void)
{
	int err = 0;

	for (struct module *module = modules; module; module = module->next) {
		int result = patch_markers_of(module);

		err = err ? err : result;
	}
	return err;
}

void markers_forget(struct module *module)
{
	while (module->markers) {
		struct marker *marker = module->markers;

		module->markers = marker->next;
		marker->tracepoint->marker_count--;
		heap_free(marker);
	}
}
