/*
 * LTTng's session files. The rules that one gives must compile, and those of them that can be saved
 * must load as they were.
 *
 * Few changes leave XML well formed, so an input that does not start with `<` is an outline of it:
 * the line `NAME TEXT` is a leaf, `NAME` opens an element, and an empty line closes one.
 */
#include "agent/session/session.h"

#include "agent/rule_file.h"
#include "tests/fuzz/fuzz.h"
#include "util/file.h"

static void put_leaf(FILE *out, const char *name, const char *text)
{
	if (*name == '?') {
		fprintf(out, "<%s %s?>\n", name, text);
		return;
	}
	fprintf(out, "<%s>", name);
	for (; *text; text++)
		if (strchr("&<>", *text))
			fprintf(out, "&#%d;", *text);
		else
			fputc(*text, out);
	fprintf(out, "</%s>\n", name);
}

static char *expand(char *outline)
{
	VECTOR(const char *) open = { 0 };
	struct text_stream out;

	text_stream_open(&out);
	for (char *text; (text = strsep(&outline, "\n")) || open.count;) {
		const char *name = strsep(&text, " ") ?: "";

		if (text)
			put_leaf(out.file, name, text);
		else if (*name)
			fprintf(out.file, "<%s>\n", *vector_push(&open, name));
		else if (open.count)
			fprintf(out.file, "</%s>\n", open.items[--open.count]);
	}
	vector_free(&open);
	return text_stream_close(&out);
}

static void save_and_load(const struct rule_list *list)
{
	const char *path = scratch_path("saved.lttng");
	struct rule_list typed = { 0 }, loaded = { 0 };
	struct error error;

	warning_count = 0;
	require(!rule_file_write(path, list, count_warning, &error));

	size_t saved = list->rules.count - warning_count;

	require(!rule_file_read(path, &typed, count_warning, &error));
	require(!rule_list_name(&loaded, &typed, &(struct rule_list){ 0 }, &error));
	vector_each(rule, &loaded.rules)
		require_text(rule_list_find(list, rule->text) ? rule->text : "", rule->text);
	require(loaded.rules.count == saved);
	rule_list_free(&loaded);
	rule_list_free(&typed);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	char *given = input_text(&(struct input){ bytes, size });
	char *text = *given == '<' ? xstrdup(given) : expand(given);
	struct rule_list typed = { 0 }, named = { 0 };
	struct rule_set set = { 0 };
	struct error error = { "" };

	if (session_read(text, strlen(text), "file", &typed, count_warning, &error)) {
		require(*error.text && !typed.rules.count);
	} else {
		int err = rule_list_name(&named, &typed, &(struct rule_list){ 0 }, &error)
				  ?: rule_list_compile(&named, &set, &error);

		require_text(err ? error.text : "", "");
		save_and_load(&named);
	}
	rule_set_free(&set);
	rule_list_free(&named);
	rule_list_free(&typed);
	free(text);
	free(given);
	return 0;
}
