#include "agent/catalog.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "probe/elf/vdso.h"

#define MAX_UNUSED_FILES 128 /* each of their tables holds a descriptor */
#define MAX_PATHS 512	     /* that are looked through for near names */
#define MAX_PATHS_PER_RULE 10000

void catalog_plan_release(struct catalog_plan *plan)
{
	if (!plan || --plan->references)
		return;
	vector_each(table, &plan->tables) {
		vector_free(&table->ifuncs);
		if (table->fd >= 0)
			close(table->fd);
	}
	vector_free(&plan->tables);
	vector_free(&plan->ifuncs);
	free(plan->failure);
	free(plan);
}

/* Whether the value of an entry stays. If not, it has been freed. */
typedef bool entry_filter(const struct dictionary_entry *entry, const void *context);

static void filter(struct dictionary *dictionary, entry_filter *keeps, const void *context)
{
	struct dictionary kept = { 0 };

	vector_each(entry, &dictionary->entries)
		if (keeps(entry, context))
			dictionary_add(&kept, entry->key, entry->length, NULL)->pointer =
				entry->pointer;
	dictionary_free(dictionary);
	*dictionary = kept;
}

static bool keeps_plan(const struct dictionary_entry *entry, const void *keys)
{
	struct catalog_plan *plan = entry->pointer;

	if (dictionary_find(keys, &plan->key, sizeof(plan->key)))
		return true;
	catalog_plan_release(plan);
	return false;
}

static void clear_outcome(struct rule_outcome *outcome)
{
	snapshot_free(&outcome->remarks);
	dictionary_free(&outcome->sites_by_path);
	vector_each(entry, &outcome->definers.entries)
		free(entry->pointer);
	dictionary_free(&outcome->definers);
	free(outcome->verdict.mistake);
}

static bool keeps_outcome(const struct dictionary_entry *entry, const void *tokens)
{
	if (dictionary_find(tokens, entry->key, entry->length))
		return true;
	clear_outcome(entry->pointer);
	free(entry->pointer);
	return false;
}

static bool keeps_file(const struct dictionary_entry *entry, const void *none)
{
	struct catalog_file *file = entry->pointer;

	if (file->users)
		return true;
	filter(&file->plans, keeps_plan, none);
	free(file->path);
	free(file);
	return false;
}

static const struct dictionary nothing;

void catalog_keep_only(struct catalog *catalog, const struct dictionary *keys)
{
	vector_each(entry, &catalog->files.entries)
		filter(&((struct catalog_file *)entry->pointer)->plans, keeps_plan, keys);
	filter(&catalog->outcomes, keeps_outcome, keys);
}

void catalog_free(struct catalog *catalog)
{
	if (catalog->vdso)
		catalog_unuse(catalog, catalog->vdso);
	filter(&catalog->files, keeps_file, &nothing);
	filter(&catalog->outcomes, keeps_outcome, &nothing);
	dictionary_free(&catalog->paths);
	clear_outcome(&catalog->general);
}

struct rule_outcome *catalog_outcome(struct catalog *catalog, uint64_t token)
{
	struct dictionary_entry *entry =
		dictionary_add(&catalog->outcomes, &token, sizeof(token), NULL);

	if (!entry->pointer)
		entry->pointer = xcalloc(1, sizeof(struct rule_outcome));
	return entry->pointer;
}

/* The program's own name for the file, unless that means another file from where we are. */
static char *path_of(int fd, const char *name, const struct stat *identity)
{
	char link[sizeof("/proc/self/fd/2147483647")], target[PATH_MAX];
	struct stat named;
	ssize_t length;

	if (strcmp(name, VDSO_NAME) == 0 ||
	    (stat(name, &named) == 0 && named.st_dev == identity->st_dev &&
	     named.st_ino == identity->st_ino))
		return xstrdup(name);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	length = readlink(link, target, sizeof(target));
	return length > 0 ? xstrndup(target, (size_t)length) : xstrdup(name);
}

static char *identity_of(const struct stat *status)
{
	return xasprintf("%jx %jx %jx %jx.%lx", (uintmax_t)status->st_dev,
			 (uintmax_t)status->st_ino, (uintmax_t)status->st_size,
			 (uintmax_t)status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
}

static struct catalog_file *find_file(struct catalog *catalog, int fd, const char *name,
				      bool is_main)
{
	struct catalog_file file = { .fd = -1, .is_main = is_main };
	struct dictionary_entry *entry;
	char *identity, *key;

	fstat(fd, &file.status);
	file.path = path_of(fd, name, &file.status);
	identity = identity_of(&file.status);
	key = xasprintf("%s %d %s", identity, is_main, file.path);
	entry = dictionary_add(&catalog->files, key, strlen(key), NULL);
	free(identity);
	free(key);
	if (entry->pointer) {
		free(file.path);
		return entry->pointer;
	}
	if (catalog->paths.entries.count < MAX_PATHS)
		dictionary_add(&catalog->paths, file.path, strlen(file.path), NULL)->number =
			is_main;
	catalog->unused_files++;
	return entry->pointer = memcpy(xcalloc(1, sizeof(file)), &file, sizeof(file));
}

struct catalog_file *catalog_use(struct catalog *catalog, int fd, const char *name, bool is_main)
{
	struct catalog_file *file = find_file(catalog, fd, name, is_main);

	if (file->users++) {
		close(fd);
	} else {
		file->fd = fd;
		catalog->unused_files--;
	}
	return file;
}

struct catalog_file *catalog_use_vdso(struct catalog *catalog)
{
	int fd;

	if (!catalog->vdso && (fd = vdso_open()) >= 0)
		catalog->vdso = catalog_use(catalog, fd, VDSO_NAME, false);
	if (catalog->vdso)
		catalog->vdso->users++;
	return catalog->vdso;
}

void catalog_unuse(struct catalog *catalog, struct catalog_file *file)
{
	if (--file->users)
		return;
	close(file->fd);
	if (++catalog->unused_files > MAX_UNUSED_FILES) {
		filter(&catalog->files, keeps_file, &nothing);
		catalog->unused_files = 0;
	}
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

struct planning {
	struct catalog *catalog;
	const struct catalog_file *file;
	const struct rule_set *rules;
	struct catalog_plan *result;
	const ifuncs_t *answers; /* NULL to go only as far as the questions, if there are any */
};

static void record_verdict(struct plan_verdict *overall, const struct plan_verdict *verdict)
{
	overall->end_matched |= verdict->end_matched;
	overall->makes_sense |= verdict->makes_sense;
	if (!verdict->mistake || overall->is_settled)
		return;
	free(overall->mistake);
	overall->mistake = xstrdup(verdict->mistake);
	overall->is_settled = verdict->is_settled;
}

/* A file counts once, however many plans it has had. */
static void record_sites(struct rule_outcome *outcome, const char *path, size_t taken)
{
	struct dictionary_entry *entry;

	if (!taken || outcome->sites_by_path.entries.count == MAX_PATHS_PER_RULE)
		return;
	entry = dictionary_add(&outcome->sites_by_path, path, strlen(path), NULL);
	if (taken > entry->number) {
		outcome->sites_taken += taken - entry->number;
		entry->number = taken;
	}
}

static struct rule_outcome *outcome_of(const struct planning *work, size_t rule)
{
	if (rule == PLAN_NO_RULE)
		return &work->catalog->general;
	return catalog_outcome(work->catalog, work->rules->rules.items[rule].token);
}

struct definer {
	bool is_main;
	bool is_noted;
	char module[];
};

/* An interposer finds the function that it wraps at run time, so its call cannot be taken back. */
static void record_export(const struct planning *work, const struct plan_remark *export)
{
	struct rule_outcome *outcome = outcome_of(work, export->rule);
	struct dictionary_entry *entry =
		dictionary_add(&outcome->definers, export->event, strlen(export->event), NULL);
	struct definer *first = entry->pointer;
	char *note;

	if (!first) {
		first = entry->pointer = xcalloc(1, sizeof(*first) + strlen(export->text) + 1);
		first->is_main = work->file->is_main;
		memcpy(first->module, export->text, strlen(export->text));
	}
	if (first->is_noted || strcmp(first->module, export->text) == 0 ||
	    (first->is_main && work->file->is_main))
		return;
	first->is_noted = true;
	note = xasprintf(
		"defined in both %s and %s, so a call that one passes on to the other counts twice; elf:MODULE:FUNC picks one",
		first->module, export->text);
	snapshot_note(&outcome->remarks, export->event, note);
	free(note);
}

static void record_findings(const struct planning *work, const struct plan *plan)
{
	for (size_t rule = 0; rule < work->rules->rules.count; rule++) {
		struct rule_outcome *outcome = outcome_of(work, rule);

		outcome->has_matched |= plan->matches[rule] > 0;
		record_verdict(&outcome->verdict, &plan->verdicts[rule]);
		record_sites(outcome, work->file->path, plan->taken[rule]);
	}
	vector_each(remark, &plan->skipped)
		snapshot_skip(&outcome_of(work, remark->rule)->remarks, remark->event,
			      remark->text);
	vector_each(remark, &plan->notes)
		snapshot_note(&outcome_of(work, remark->rule)->remarks, remark->event,
			      remark->text);
	vector_each(export, &plan->exports)
		record_export(work, export);
}

static void copy_ifuncs(ifuncs_t *to, const struct plan *plan)
{
	vector_each(ifunc, &plan->ifuncs)
		vector_push(to, *ifunc);
}

static int add_table(const struct planning *work, struct plan *plan, struct error *error)
{
	struct catalog_table table = { .fd = -1 };
	int err = plan_finish(plan, error);

	if (err)
		return err;
	if (plan->table && (table.fd = share_table(plan, error)) < 0)
		return table.fd;
	table.size = plan->table_size;
	copy_ifuncs(&table.ifuncs, plan);
	vector_push(&work->result->tables, table);
	record_findings(work, plan);
	return 0;
}

static int plan_module(const struct planning *work, struct module *module, struct error *error)
{
	const ifuncs_t *answers = work->answers;
	struct catalog_plan *result = work->result;
	struct plan plan;
	int err = plan_start(&plan, module, work->rules, result->flags, error);

	if (!err && !answers)
		copy_ifuncs(&result->ifuncs, &plan);
	for (size_t i = 0; !err && answers && i < answers->count && i < plan.ifuncs.count; i++)
		plan.ifuncs.items[i] = answers->items[i];
	if (!err && (answers || !plan.ifuncs.count))
		err = add_table(work, &plan, error);
	result->needs_relocation = result->ifuncs.count || plan.has_tracepoints ||
				   (module->has_text_relocations && plan.table);
	plan_free(&plan);
	return err;
}

static int open_unchanged(const struct catalog_file *file, struct module **module,
			  struct error *error)
{
	struct stat now;

	if (fstat(file->fd, &now) != 0 || now.st_size != file->status.st_size ||
	    memcmp(&now.st_mtim, &file->status.st_mtim, sizeof(now.st_mtim)) != 0)
		return error_set(error, -ESTALE,
				 "its file has been written to since it was loaded");
	return module_open(file->fd, file->path, module, error);
}

static void plan_file(const struct planning *work)
{
	struct module *module = NULL;
	struct error error;
	int err = open_unchanged(work->file, &module, &error);

	if (module) {
		err = plan_module(work, module, &error);
		module_close(module);
	}
	if (!err)
		return;
	work->result->failure = xstrdup(error.text);
	work->result->is_passing_failure = err == -EMFILE || err == -ENFILE || err == -ENOMEM;
}

static bool is_lasting(const struct catalog_plan *plan)
{
	return plan && !plan->is_passing_failure;
}

bool catalog_has_plan(const struct catalog_file *file, uint64_t key, unsigned flags)
{
	const uint64_t name[] = { key, flags };
	const struct dictionary_entry *entry = dictionary_find(&file->plans, name, sizeof(name));

	return entry && is_lasting(entry->pointer);
}

struct catalog_plan *catalog_plan(struct catalog *catalog, struct catalog_file *file,
				  const struct rule_set *rules, uint64_t key, unsigned flags)
{
	const uint64_t name[] = { key, flags };
	struct dictionary_entry *entry = dictionary_add(&file->plans, name, sizeof(name), NULL);
	struct catalog_plan *plan = entry->pointer;

	if (!is_lasting(plan)) {
		catalog_plan_release(plan);
		plan = entry->pointer = xcalloc(1, sizeof(*plan));
		*plan = (struct catalog_plan){ .references = 1,
					       .key = key,
					       .flags = flags | (file->is_main ? PLAN_MAIN : 0) };
		plan_file(&(struct planning){ catalog, file, rules, plan, NULL });
	}
	plan->references++;
	return plan;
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
					  struct catalog_plan *plan, const struct rule_set *rules,
					  const ifuncs_t *answers)
{
	vector_each(table, &plan->tables)
		if (same_answers(&table->ifuncs, answers))
			return table;
	if (!plan->failure)
		plan_file(&(struct planning){ catalog, file, rules, plan, answers });
	return plan->failure ? NULL : &plan->tables.items[plan->tables.count - 1];
}

int catalog_explain(const struct catalog *catalog, const struct rule *rule, struct error *error)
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
