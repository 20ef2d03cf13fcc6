#include "agent/catalog.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "probe/module.h"

#define MAX_FILES 512 /* each may hold a descriptor */

void catalog_init(struct catalog *catalog, struct ledger *ledger)
{
	*catalog = (struct catalog){
		.ledger = ledger,
		.outcomes = xcalloc(ledger->rules->rules.count, sizeof(*catalog->outcomes)),
	};
}

static void forget_files(struct catalog *catalog)
{
	vector_each(entry, &catalog->files.entries) {
		struct catalog_file *file = entry->pointer;

		vector_each(table, &file->tables) {
			vector_free(&table->ifuncs);
			if (table->fd >= 0)
				close(table->fd);
		}
		vector_free(&file->tables);
		vector_free(&file->ifuncs);
		free(file->failure);
		free(file->path);
		free(file);
	}
	dictionary_free(&catalog->files);
}

void catalog_trim(struct catalog *catalog)
{
	if (catalog->files.entries.count > MAX_FILES)
		forget_files(catalog);
}

void catalog_free(struct catalog *catalog)
{
	forget_files(catalog);
	dictionary_free(&catalog->paths);
	for (size_t rule = 0; rule < catalog->ledger->rules->rules.count; rule++)
		free(catalog->outcomes[rule].verdict.mistake);
	free(catalog->outcomes);
	free(catalog->mistake);
}

/* Sealed, since programs check it once and then trust it. */
static int share_table(const struct plan *plan, struct error *error)
{
	int fd = memfd_create("tally-patches", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	int err;

	if (fd >= 0 && write(fd, plan->table, plan->table_size) == (ssize_t)plan->table_size &&
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL) == 0)
		return fd;
	err = error_from_errno(error, "cannot store its patches");
	if (fd >= 0)
		close(fd);
	return err ? err : -ENOSPC;
}

static void record_outcome(struct rule_outcome *outcome, size_t matches,
			   const struct plan_verdict *verdict)
{
	outcome->has_matched |= matches > 0;
	outcome->verdict.end_matched |= verdict->end_matched;
	outcome->verdict.makes_sense |= verdict->makes_sense;
	if (!verdict->mistake || outcome->verdict.is_settled)
		return;
	free(outcome->verdict.mistake);
	outcome->verdict.mistake = xstrdup(verdict->mistake);
	outcome->verdict.is_settled = verdict->is_settled;
}

void catalog_settle(struct catalog *catalog)
{
	for (size_t rule = 0; rule < catalog->ledger->rules->rules.count; rule++) {
		const struct plan_verdict *verdict = &catalog->outcomes[rule].verdict;

		if (!catalog->has_released && !catalog->mistake && verdict->is_settled &&
		    !verdict->makes_sense)
			catalog->mistake = xstrdup(verdict->mistake);
	}
}

static void record_findings(struct catalog *catalog, const struct plan *plan)
{
	for (size_t rule = 0; rule < catalog->ledger->rules->rules.count; rule++)
		record_outcome(&catalog->outcomes[rule], plan->matches[rule],
			       &plan->verdicts[rule]);
	vector_each(remark, &plan->skipped)
		ledger_trouble(catalog->ledger, ABI_TROUBLE_SKIPPED, remark->event, remark->text,
			       1);
	vector_each(remark, &plan->notes)
		ledger_trouble(catalog->ledger, ABI_TROUBLE_NOTE, remark->event, remark->text, 1);
}

static void copy_ifuncs(ifuncs_t *to, const struct plan_ifunc *from, size_t count)
{
	for (size_t i = 0; i < count; i++)
		vector_push(to, from[i]);
}

static int add_table(struct catalog *catalog, struct catalog_file *file, struct plan *plan,
		     struct error *error)
{
	struct catalog_table table = { .fd = -1 };
	int err = plan_finish(plan, error);

	if (err)
		return err;
	if (plan->table && (table.fd = share_table(plan, error)) < 0)
		return table.fd;
	table.size = plan->table_size;
	copy_ifuncs(&table.ifuncs, plan->ifuncs.items, plan->ifuncs.count);
	vector_push(&file->tables, table);
	record_findings(catalog, plan);
	return 0;
}

/* Without answers, goes only as far as the questions, if there are any. */
static int plan_module(struct catalog *catalog, struct catalog_file *file, struct module *module,
		       const ifuncs_t *answers, struct error *error)
{
	struct plan plan;
	int err = plan_start(&plan, module, catalog->ledger->rules, file->is_main ? PLAN_MAIN : 0,
			     error);

	if (!err && !answers)
		copy_ifuncs(&file->ifuncs, plan.ifuncs.items, plan.ifuncs.count);
	for (size_t i = 0; !err && answers && i < answers->count && i < plan.ifuncs.count; i++)
		plan.ifuncs.items[i] = answers->items[i];
	if (!err && (answers || !plan.ifuncs.count))
		err = add_table(catalog, file, &plan, error);
	file->needs_relocation = file->ifuncs.count || (module->has_text_relocations && plan.table);
	plan_free(&plan);
	return err;
}

static void plan_file(struct catalog *catalog, struct catalog_file *file, int fd,
		      const ifuncs_t *answers)
{
	struct module *module;
	struct error error;
	int err = module_open(fd, file->path, &module, &error);

	if (!err) {
		err = plan_module(catalog, file, module, answers, &error);
		module_close(module);
	}
	if (err == -EINVAL && !catalog->mistake)
		catalog->mistake = xstrdup(error.text);
	if (err)
		file->failure = xstrdup(err == -EINVAL ? "a rule does not suit it" : error.text);
}

/* The program's own name for the file, unless that means another file from where we are. */
static char *path_of(int fd, const char *name, const struct stat *identity)
{
	char link[sizeof("/proc/self/fd/2147483647")], target[PATH_MAX];
	struct stat named;
	ssize_t length;

	if (stat(name, &named) == 0 && named.st_dev == identity->st_dev &&
	    named.st_ino == identity->st_ino)
		return xstrdup(name);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	length = readlink(link, target, sizeof(target));
	return length > 0 ? xstrndup(target, (size_t)length) : xstrdup(name);
}

struct catalog_file *catalog_add(struct catalog *catalog, int fd, const char *name, bool is_main)
{
	struct dictionary_entry *entry;
	struct catalog_file *file;
	struct stat status = { 0 };
	char *path, *key;

	fstat(fd, &status);
	path = path_of(fd, name, &status);
	key = xasprintf("%jx %jx %jx %jx.%lx %d %s", (uintmax_t)status.st_dev,
			(uintmax_t)status.st_ino, (uintmax_t)status.st_size,
			(uintmax_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec, is_main, path);
	entry = dictionary_add(&catalog->files, key, strlen(key), NULL);
	free(key);
	if (entry->pointer) {
		free(path);
		return entry->pointer;
	}
	if (catalog->paths.entries.count < MAX_FILES)
		dictionary_add(&catalog->paths, path, strlen(path), NULL)->number = is_main;
	file = entry->pointer = xcalloc(1, sizeof(*file));
	file->path = path;
	file->is_main = is_main;
	plan_file(catalog, file, fd, NULL);
	return file;
}

static bool same_answers(const ifuncs_t *a, const ifuncs_t *b)
{
	for (size_t i = 0; i < a->count && i < b->count; i++)
		if (a->items[i].answer != b->items[i].answer ||
		    a->items[i].implementation != b->items[i].implementation)
			return false;
	return true;
}

const struct catalog_table *catalog_table(struct catalog *catalog, struct catalog_file *file,
					  int fd, const ifuncs_t *answers)
{
	vector_each(table, &file->tables)
		if (same_answers(&table->ifuncs, answers))
			return table;
	if (!file->failure)
		plan_file(catalog, file, fd, answers);
	return file->failure ? NULL : &file->tables.items[file->tables.count - 1];
}

static int explain_no_match(const struct catalog *catalog, const struct rule *rule,
			    struct error *error)
{
	VECTOR(struct loaded_module) loaded = { 0 };

	vector_each(entry, &catalog->paths.entries) {
		struct module *module;

		if (module_open_path(entry->key, &module, error) == 0)
			vector_push(&loaded, (struct loaded_module){ module, entry->number });
	}
	plan_explain_no_match(rule, loaded.items, loaded.count, error);
	vector_each(item, &loaded)
		module_close(item->module);
	vector_free(&loaded);
	return -ENOENT;
}

int catalog_judge(const struct catalog *catalog, size_t rule, struct error *error)
{
	const struct rule_outcome *outcome = &catalog->outcomes[rule];
	struct rule copy = catalog->ledger->rules->rules.items[rule];

	if (!outcome->has_matched)
		return explain_no_match(catalog, &copy, error);
	if (outcome->verdict.mistake && !outcome->verdict.makes_sense)
		return error_set(error, -EINVAL, "%s", outcome->verdict.mistake);
	copy.place = copy.end;
	if (copy.action == RULE_TIME_TO && !outcome->verdict.end_matched)
		return explain_no_match(catalog, &copy, error);
	return 0;
}
