#include "report/format/writers.h"

const char *const format_names[] = {
	[FORMAT_TABLE] = "table",
	[FORMAT_JSON] = "json",
	[FORMAT_CSV] = "csv",
	[FORMAT_PROMETHEUS] = "prometheus",
	[FORMAT_OPENMETRICS] = "openmetrics",
	[FORMAT_SQL] = "sql",
};

enum format format_of_path(const char *path)
{
	static const struct {
		const char *extension;
		enum format format;
	} short_forms[] = {
		{ "jsonl", FORMAT_JSON },
		{ "ndjson", FORMAT_JSON },
		{ "prom", FORMAT_PROMETHEUS },
		{ "om", FORMAT_OPENMETRICS },
	};
	const char *dot = strrchr(path, '.');

	for (enum format format = 0; dot && format < FORMAT_COUNT; format++)
		if (strcasecmp(dot + 1, format_names[format]) == 0)
			return format;
	for (size_t i = 0; dot && i < ARRAY_SIZE(short_forms); i++)
		if (strcasecmp(dot + 1, short_forms[i].extension) == 0)
			return short_forms[i].format;
	return FORMAT_TABLE;
}

bool format_is_metrics(enum format format)
{
	return format == FORMAT_PROMETHEUS || format == FORMAT_OPENMETRICS;
}

int format_write(struct format_writer *writer, const struct snapshot *snapshot)
{
	static __typeof__(write_table) *const writers[] = {
		[FORMAT_TABLE] = write_table,
		[FORMAT_JSON] = write_json,
		[FORMAT_CSV] = write_csv,
		[FORMAT_PROMETHEUS] = write_metrics,
		[FORMAT_OPENMETRICS] = write_metrics,
		[FORMAT_SQL] = write_sql,
	};
	struct sink sink;

	sink_open(&sink, writer->file);
	writers[writer->format](&sink, writer, snapshot);
	writer->written++;
	return sink_close(&sink);
}
