#include "agent/rule_list.h"

#include <errno.h>
#include <string.h>

#include "libcounter/maps.h"
#include "probe/compile/compile.h"

/* How many bytes go together: a string, a character constant, an escape, or just one. */
static size_t unit_length(const char *text)
{
	size_t length = 1;

	if (text[0] == '\\' && text[1])
		return 2;
	if (text[0] == '\'' && text[1] && text[2] == '\'')
		return 3;
	if (text[0] != '"')
		return 1;
	while (text[length] && text[length] != '"')
		length += text[length] == '\\' && text[length + 1] ? 2 : 1;
	return length + (text[length] == '"');
}

/* Editors and web pages leave no-break spaces, and joined files leave byte order marks. */
static size_t blank_length(const char *text)
{
	if (strncmp(text, "\u00a0", 2) == 0)
		return 2;
	return strncmp(text, "\ufeff", 3) == 0 ? 3 : is_blank(*text);
}

/* Leaves one space for each run of blanks; or, for a key, only for those between two words. */
static char *tidy(const char *text, bool is_key)
{
	char *result = xcalloc(strlen(text) + 1, 1), *to = result;

	for (bool is_apart = true; *text && !(is_apart && *text == '#');) {
		size_t length = blank_length(text);

		if (length) {
			text += length;
			is_apart = true;
			continue;
		}
		if (is_apart && to > result &&
		    (!is_key || (is_identifier_char(to[-1]) && is_identifier_char(*text))))
			*to++ = ' ';
		length = unit_length(text);
		to = mempcpy(to, text, length);
		text += length;
		is_apart = false;
	}
	return result;
}

static struct dictionary_entry *find_text(const struct dictionary *index, const char *text)
{
	char *key = tidy(text, true);
	struct dictionary_entry *entry = dictionary_find(index, key, strlen(key));

	free(key);
	return entry;
}

static struct dictionary_entry *add_text(struct dictionary *index, const char *text)
{
	char *key = tidy(text, true);
	struct dictionary_entry *entry = dictionary_add(index, key, strlen(key), NULL);

	free(key);
	return entry;
}

static char *copy_or_null(const char *text)
{
	return text ? xstrdup(text) : NULL;
}

void rule_list_add(struct rule_list *list, const struct listed_rule *rule)
{
	if (rule->name)
		add_text(&list->index, rule->text)->number = list->rules.count;
	vector_push(&list->rules,
		    (struct listed_rule){ copy_or_null(rule->name), xstrdup(rule->text),
					  copy_or_null(rule->origin), rule->settings });
}

void rule_list_add_typed(struct rule_list *list, const char *text, const char *origin,
			 const struct map_settings *settings)
{
	struct listed_rule rule = { .text = tidy(text, false), .origin = (char *)origin };

	if (settings)
		rule.settings = *settings;
	if (*rule.text)
		rule_list_add(list, &rule);
	free(rule.text);
}

const struct listed_rule *rule_list_find(const struct rule_list *list, const char *text)
{
	const struct dictionary_entry *entry = find_text(&list->index, text);

	return entry ? &list->rules.items[entry->number] : NULL;
}

void rule_list_add_all(struct rule_list *list, const struct rule_list *from,
		       const struct rule_list *except)
{
	vector_each(rule, &from->rules)
		if (!except || !rule_list_find(except, rule->text))
			rule_list_add(list, rule);
}

int rule_blame(const struct listed_rule *rule, int err, struct error *error)
{
	if (!err || !rule->origin)
		return err;
	return error_set(error, err, "%s: %s", rule->origin, error->text);
}

/* The first rule of a map makes it, so that one needs the settings of all. */
static void set_settings(struct rule_set *set, size_t index, const struct map_settings *settings)
{
	struct map_settings *first = &set->rules.items[set->rules.items[index].leader].settings;

	set->rules.items[index].settings = *settings;
	first->capacity = first->capacity ?: settings->capacity;
	first->width = first->width ?: settings->width;
	first->saturate |= settings->saturate;
}

static int compile_rule(const struct listed_rule *rule, struct rule_set *set, struct error *error)
{
	size_t first = set->rules.count;
	int err = strpbrk(rule->text, "\r\n") ? error_set(error, -EINVAL, "a rule is one line")
					      : rule_set_add(set, rule->text, error);

	for (size_t i = first; i < set->rules.count; i++) {
		set_settings(set, i, &rule->settings);
		err = err ?: rule_check(&set->rules.items[i], error);
	}
	return rule_blame(rule, err, error);
}

int rule_list_compile(const struct rule_list *list, struct rule_set *set, struct error *error)
{
	int err = 0;

	vector_each(rule, &list->rules)
		err = err ?: compile_rule(rule, set, error);
	return err;
}

struct naming {
	struct dictionary stems;   /* the default names that are wanted, to the last number tried */
	struct dictionary taken;   /* names of rules and of maps */
	struct dictionary earlier; /* from a rule spelled with its stem to its name, in `taken` */
};

/* The length of `name` without a final "_2" or the like. */
static size_t stem_length(const char *name)
{
	const char *suffix = strrchr(name, '_');

	if (suffix && suffix[1] && !suffix[1 + strspn(suffix + 1, "0123456789")])
		return (size_t)(suffix - name);
	return strlen(name);
}

/* `text` may be NULL, or not a rule at all. */
static void take_name(struct naming *naming, const char *name, const char *text)
{
	size_t length = strlen(name);
	char *copy = dictionary_add(&naming->taken, name, length, NULL)->key;
	char *with_stem;

	if (!text || strncmp(text, name, length) != 0)
		return;
	with_stem = xasprintf("%.*s%s", (int)stem_length(name), name, text + length);
	add_text(&naming->earlier, with_stem)->pointer = copy;
	add_text(&naming->earlier, text)->pointer = copy;
	free(with_stem);
}

/* A map that one rule fills has that rule for its help. */
static void take_names_of_maps(struct naming *naming)
{
	struct tally_names list;

	if (!naming->stems.entries.count || tally_list_maps(NULL, &list))
		return;
	for (char **name = list.names; name < list.names + list.count; name++) {
		struct tally_map *map = NULL;

		if (dictionary_find(&naming->stems, *name, strlen(*name)) ||
		    dictionary_find(&naming->stems, *name, stem_length(*name)))
			tally_map_find(NULL, *name, &map);
		take_name(naming, *name, map ? tally_map_options(map)->help : NULL);
		tally_map_release(map);
	}
	tally_names_free(&list);
}

static char *free_name(struct naming *naming, const char *stem)
{
	struct dictionary_entry *last = dictionary_add(&naming->stems, stem, strlen(stem), NULL);
	char *name = NULL;

	do {
		free(name);
		name = last->number++ ? xasprintf("%s_%ju", stem, (uintmax_t)last->number)
				      : xstrdup(stem);
	} while (dictionary_find(&naming->taken, name, strlen(name)));
	return name;
}

static char *choose_name(struct naming *naming, const struct rule *rule)
{
	char *stem = rule_default_name(rule), *text = rule_spell(rule, stem), *name;
	const struct dictionary_entry *earlier = find_text(&naming->earlier, text);

	name = earlier ? xstrdup(earlier->pointer) : free_name(naming, stem);
	free(stem);
	free(text);
	return name;
}

static void add_named(struct rule_list *named, struct naming *naming, const struct rule *rule,
		      const struct listed_rule *typed)
{
	struct listed_rule listed = *typed;

	listed.name = rule->name.end ? xstrdup(rule->map) : choose_name(naming, rule);
	listed.text = rule_spell(rule, listed.name);
	if (!find_text(&named->index, listed.text))
		rule_list_add(named, &listed);
	take_name(naming, listed.name, listed.text);
	free(listed.name);
	free(listed.text);
}

static void survey(struct naming *naming, const struct rule_set *set)
{
	vector_each(rule, &set->rules) {
		char *text = rule->name.end ? rule_spell(rule, rule->map) : rule_default_name(rule);

		if (rule->name.end)
			take_name(naming, rule->map, text);
		else
			dictionary_add(&naming->stems, text, strlen(text), NULL);
		free(text);
	}
}

int rule_list_name(struct rule_list *named, const struct rule_list *typed,
		   const struct rule_list *known, struct error *error)
{
	struct rule_set *sets = xcalloc(typed->rules.count, sizeof(*sets));
	struct naming naming = { 0 };
	size_t count = 0, places = 0, bytes = 0;
	int err = 0;

	for (; !err && count < typed->rules.count; count++) {
		err = compile_rule(&typed->rules.items[count], &sets[count], error);
		survey(&naming, &sets[count]);
		places += sets[count].rules.count;
		bytes += sets[count].bytes;
		err = err
			      ?: rule_blame(&typed->rules.items[count],
					    rule_set_check_size(places, bytes, error), error);
	}
	take_names_of_maps(&naming);
	vector_each(rule, &known->rules)
		take_name(&naming, rule->name, rule->text);
	for (size_t i = 0; i < count; i++) {
		vector_each(rule, &sets[i].rules)
			add_named(named, &naming, rule, &typed->rules.items[i]);
		rule_set_free(&sets[i]);
	}
	free(sets);
	dictionary_free(&naming.stems);
	dictionary_free(&naming.taken);
	dictionary_free(&naming.earlier);
	return err;
}

void rule_list_free(struct rule_list *list)
{
	vector_each(rule, &list->rules) {
		free(rule->name);
		free(rule->text);
		free(rule->origin);
	}
	vector_free(&list->rules);
	dictionary_free(&list->index);
}
