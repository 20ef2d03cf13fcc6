#include "probe/compile/symbols.h"

#include <string.h>

#include "probe/search/query.h"

static int compare_functions(const void *left, const void *right)
{
	const struct module_function *a = left, *b = right;

	return COMPARE(a->address, b->address)
		       ?: COMPARE(function_privacy(a), function_privacy(b))
		       ?: COMPARE(strlen(a->name), strlen(b->name))
		       ?: strcmp(a->name, b->name);
}

static void add_symbol(struct search *search, struct table_builder *table,
		       const struct module_function *function)
{
	if (table->symbols.count) {
		struct abi_symbol *last = &table->symbols.items[table->symbols.count - 1];

		if (function->address == last->address)
			return;
		if (function->address - last->address < last->size)
			last->size = (uint32_t)(function->address - last->address);
	}

	char *name = symbol_source_name(function->name, false);

	vector_push(&table->symbols,
		    (struct abi_symbol){
			    .address = function->address,
			    .size = (uint32_t)function->size,
			    .name = table_builder_add_string(table, search_shorten(search, name)),
		    });
	free(name);
}

int symbols_add_all(struct search *search, struct table_builder *table, struct error *error)
{
	struct module *module = search->module;
	struct debug_info *info = search_debug_info(search);
	module_functions_t sorted = { 0 };
	int err = module_read_symbols(module, error);

	if (!err && info && debug_info_is_separate(info))
		err = module_add_debug_symbols(module, debug_info_elf(info), error);
	if (err)
		return err;
	vector_each(function, &module->functions)
		if (function->size && function->size <= UINT32_MAX && !function->ifunc &&
		    module_segment_at(module, function->address))
			vector_push(&sorted, *function);
	vector_sort(&sorted, compare_functions);
	vector_each(function, &sorted)
		add_symbol(search, table, function);
	vector_free(&sorted);
	return 0;
}
