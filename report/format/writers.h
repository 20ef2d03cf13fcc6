/* What format.c needs of each format. */
#pragma once

#include "report/format/format.h"
#include "report/format/sink.h"

void write_table(struct sink *, struct format_writer *, const struct snapshot *);
void write_json(struct sink *, struct format_writer *, const struct snapshot *);
void write_csv(struct sink *, struct format_writer *, const struct snapshot *);
void write_metrics(struct sink *, struct format_writer *, const struct snapshot *);
void write_sql(struct sink *, struct format_writer *, const struct snapshot *);

/* The last members of that document, each after a comma. */
void write_json_remarks(struct sink *, const struct snapshot *, bool one_line);
