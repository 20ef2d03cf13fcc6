/*
 * A file of rules, then a NUL and a marker's arguments. Rules that are saved must load as the same
 * rules, and each must compile to sound programs at any kind of site.
 */
#include <errno.h>

#include "abi/bytecode.h"
#include "agent/rule_file.h"
#include "probe/compile/compile.h"
#include "probe/compile/upstream.h"
#include "tests/fuzz/fuzz.h"

#define MAX_COMPILED 2 /* more rules would only take longer */

/* The sites are in this function, so that expressions have variables and types to name. */
struct order {
	struct order *next;
	const char *name;
	char code[12];
	int bits : 3;
	enum {
		SMALL,
		LARGE
	} size;
	union {
		double price;
		unsigned short grid[2][3];
	};
} order;

long take_order(struct order *first, int count, struct order copy);

long take_order(struct order *first, int count, struct order copy)
{
	return first->bits + count + copy.code[0];
}

static int open_debug_info(void *owner, struct debug_info **info, struct error *error)
{
	*info = owner;
	return owner ? 0 : error_set(error, -ENOENT, "there is no debug information");
}

static uint64_t open_self(struct site_module *self)
{
	struct debug_info *info = NULL;
	struct error error;

	require(!module_open_path("/proc/self/exe", &self->module, &error));
	require(!module_read_symbols(self->module, &error));
	debug_info_open(self->module, NULL, &info, &error);
	self->open_debug_info = open_debug_info;
	self->owner = info;
	vector_each(function, &self->module->functions)
		if (strcmp(function->name, "take_order") == 0)
			return function->address;
	abort();
}

static void compile_at(const struct rule *rule, enum site_kind kind, const char *arguments)
{
	static struct tracepoint_field fields[] = {
		{ "size", FIELD_INTEGER, 4, .is_signed = true },
		{ "name", FIELD_STRING, .word = 1 },
		{ "code", FIELD_TEXT, .word = 2 },
		{ "price", FIELD_FLOAT, .word = 4 },
		{ "grid", FIELD_ARRAY, .word = 5 },
	};
	static const struct tracepoint tracepoint = { .fields = { fields,
								  .count = ARRAY_SIZE(fields) } };
	static struct site_module self;
	static uint64_t address;
	struct table_builder builder = { 0 };
	struct program_store store = { .table = &builder };
	struct abi_binding binding = { 0 };
	struct compile_report report;

	address = address ?: open_self(&self);

	struct expression_site site = { &self,
					kind,
					debug_scope_at(address, kind != SITE_INSTRUCTION),
					arguments,
					.goes_by_convention = !*arguments,
					.tracepoint = &tracepoint };

	rule_never_passes(rule, &site);
	compile_binding(&store, rule, &site, &binding, &report);
	vector_each(program, &store.programs.entries)
		require(!abi_bytecode_check((const uint8_t *)program->key, program->length));
	require(report.outcome == COMPILE_DONE || report.span.end <= strlen(rule->text));
	program_store_free(&store);
	table_builder_free(&builder);
}

static void compile(const struct rule *rule, const char *arguments)
{
	struct upstream_rule upstream;

	rule_amount_can_be_negative(rule);
	if (place_is_event(&rule->place))
		rule_wants_event(rule, &rule->place, "shop", "sale");
	if (rule->place.kind == PLACE_TRACEPOINT) {
		compile_at(rule, SITE_TRACEPOINT, arguments);
		upstream_compile(rule, &upstream);
		upstream_free(&upstream);
	} else if (rule->place.kind == PLACE_MARKER) {
		compile_at(rule, SITE_MARKER, arguments);
	} else {
		compile_at(rule,
			   rule->place.kind == PLACE_ENTRY    ? SITE_ENTRY
			   : rule->place.kind == PLACE_RETURN ? SITE_EXIT
							      : SITE_INSTRUCTION,
			   arguments);
	}
}

static int load(const void *bytes, size_t size, struct rule_list *named, struct error *error)
{
	struct rule_list typed = { 0 };
	int err = rule_file_read(scratch_file("rules", bytes, size), &typed, count_warning, error);

	err = err ?: rule_list_name(named, &typed, &(struct rule_list){ 0 }, error);
	rule_list_free(&typed);
	return err;
}

static void save_and_load(const struct rule_list *list)
{
	char *saved = rule_file_text(list), *saved_again;
	struct rule_list loaded = { 0 };
	struct error error;
	int err = load(saved, strlen(saved), &loaded, &error);

	saved_again = rule_file_text(&loaded);
	require_text(err ? error.text : saved_again, saved);
	rule_list_free(&loaded);
	free(saved_again);
	free(saved);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	const uint8_t *end = memrchr(bytes, 0, size) ?: bytes + size;
	struct input rest = { end, size - (size_t)(end - bytes) };
	struct rule_list list = { 0 };
	struct rule_set set = { 0 };
	struct error error = { "" };
	char *arguments;

	input_number(&rest, 1);
	arguments = input_text(&rest);
	if (load(bytes, (size_t)(end - bytes), &list, &error) ||
	    rule_list_compile(&list, &set, &error)) {
		require(*error.text);
	} else {
		save_and_load(&list);
		for (size_t i = 0; i < set.rules.count && i < MAX_COMPILED; i++)
			compile(&set.rules.items[i], arguments);
	}
	rule_set_free(&set);
	rule_list_free(&list);
	free(arguments);
	return 0;
}
