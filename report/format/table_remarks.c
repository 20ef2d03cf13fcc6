/* Remarks in a table, gathered by their text: hundreds of sites are often skipped for one reason.
 */
#include "report/format/table.h"

#define MOST_GROUPS 20
#define MOST_SUBJECTS 8

struct group {
	const struct snapshot_remark *shown[MOST_SUBJECTS];
	size_t subjects;
};

static void write_more(struct table *table, const char *before, size_t count)
{
	sink_text(table->sink, before);
	table_count(table, count);
	sink_text(table->sink, " more");
}

static void write_group(struct table *table, const struct group *group, bool counted)
{
	sink_text(table->sink, "   ");
	for (size_t i = 0; i < group->subjects && i < MOST_SUBJECTS; i++) {
		sink_text(table->sink, i ? ", " : "");
		table_text(table, group->shown[i]->subject);
		if (counted && group->shown[i]->count > 1) {
			sink_text(table->sink, " (");
			table_count(table, group->shown[i]->count);
			sink_char(table->sink, ')');
		}
	}
	if (group->subjects > MOST_SUBJECTS)
		write_more(table, " and ", group->subjects - MOST_SUBJECTS);
	if (group->subjects > 1 || *group->shown[0]->subject)
		sink_text(table->sink, ": ");
	table_text(table, group->shown[0]->text);
	sink_char(table->sink, '\n');
}

/* Returns whether anything was left out. */
static bool write_groups(struct table *table, const struct snapshot_remarks *remarks, bool counted)
{
	struct group groups[MOST_GROUPS];
	size_t count = 0, others = 0;
	bool cut = false;

	vector_each(remark, &remarks->list) {
		size_t at = 0;

		while (at < count && strcmp(groups[at].shown[0]->text, remark->text) != 0)
			at++;
		if (at == MOST_GROUPS) {
			others++;
			continue;
		}
		if (at == count)
			groups[count++].subjects = 0;
		if (groups[at].subjects++ < MOST_SUBJECTS)
			groups[at].shown[groups[at].subjects - 1] = remark;
		else
			cut = true;
	}
	for (size_t i = 0; i < count; i++)
		write_group(table, &groups[i], counted);
	if (others) {
		write_more(table, "   and ", others);
		sink_char(table->sink, '\n');
	}
	return cut || others;
}

static void write_total(struct table *table, const struct snapshot_remarks *remarks,
			const char *one, const char *many)
{
	uint64_t total = 0;

	vector_each(remark, &remarks->list)
		total += remark->count;
	table_paragraph(table);
	sink_char(table->sink, ' ');
	table_count(table, total);
	sink_text(table->sink, total == 1 ? one : many);
}

void table_remarks(struct table *table, const struct snapshot *snapshot)
{
	bool cut = false;

	if (snapshot->notes.list.count) {
		table_paragraph(table);
		sink_text(table->sink, " Notes:\n");
		cut |= write_groups(table, &snapshot->notes, false);
	}
	if (snapshot->skipped.list.count) {
		write_total(table, &snapshot->skipped, " site was skipped, and is not counted:\n",
			    " sites were skipped, and are not counted:\n");
		cut |= write_groups(table, &snapshot->skipped, true);
	}
	if (snapshot->unobserved.list.count) {
		write_total(table, &snapshot->unobserved, " process or library ran unobserved:\n",
			    " processes or libraries ran unobserved:\n");
		cut |= write_groups(table, &snapshot->unobserved, true);
	}
	if (cut) {
		table_paragraph(table);
		sink_text(table->sink, " --format json lists them all.\n");
	}
}
