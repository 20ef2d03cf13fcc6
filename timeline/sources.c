#include "timeline/sources.h"

#include <errno.h>
#include <fts.h>
#include <string.h>

#include "timeline/checks.h"
#include "util/dictionary.h"

struct search {
	const bt_component_class_source *reader;
	struct dictionary traces; /* the array of its directories, by a trace's identity */
};

/* The library follows its words with ": " and a list of fields, which are for its own authors. */
static int words_length(const char *cause)
{
	const char *fields = strstr(cause, "-addr=");

	while (fields && fields > cause && *fields != ':')
		fields--;
	return (int)(fields && fields > cause ? (size_t)(fields - cause) : strlen(cause));
}

int sources_explain(const char *path, struct error *error)
{
	const bt_error *failure = bt_current_thread_take_error();
	const char *cause = "no cause is given";

	if (failure && bt_error_get_cause_count(failure))
		cause = bt_error_cause_get_message(bt_error_borrow_cause_by_index(failure, 0));
	error_set(error, 0, "the trace in %s is truncated or damaged\nlibbabeltrace2 says: %.*s",
		  path, words_length(cause), cause);
	if (failure)
		bt_error_release(failure);
	return -EBADMSG;
}

static void add_to_trace(struct search *search, const char *identity, const char *directory)
{
	struct dictionary_entry *trace =
		dictionary_add(&search->traces, identity, strlen(identity), NULL);

	if (!trace->pointer)
		trace->pointer = alloc_checked(bt_value_array_create());
	bt_value_array_append_string_element(trace->pointer, directory);
}

/* A session that was rotated has one trace in several directories. The reader knows which. */
static int add_directory(struct search *search, const char *directory, struct error *error)
{
	bt_value *question = alloc_checked(bt_value_map_create());
	const bt_value *answer = NULL, *group;
	bt_query_executor *query;
	int err = 0;

	bt_value_map_insert_string_entry(question, "type", "directory");
	bt_value_map_insert_string_entry(question, "input", directory);
	query = alloc_checked(bt_query_executor_create(
		bt_component_class_source_as_component_class_const(search->reader),
		"babeltrace.support-info", question));
	if (bt_query_executor_query(query, &answer) == BT_QUERY_EXECUTOR_QUERY_STATUS_OK) {
		group = bt_value_is_map(answer)
				? bt_value_map_borrow_entry_value_const(answer, "group")
				: NULL;
		add_to_trace(search,
			     group && bt_value_is_string(group) ? bt_value_string_get(group)
								: directory,
			     directory);
	} else {
		/* The library gives no cause here, and has read nothing but the metadata. */
		bt_current_thread_clear_error();
		err = error_set(
			error, -EBADMSG,
			"the trace in %s is truncated or damaged: its metadata cannot be parsed",
			directory);
	}
	bt_value_put_ref(answer);
	bt_query_executor_put_ref(query);
	bt_value_put_ref(question);
	return err;
}

static int visit_file(struct search *search, const FTSENT *file, struct error *error)
{
	char *directory;
	int err;

	if (file->fts_info == FTS_DNR || file->fts_info == FTS_ERR || file->fts_info == FTS_NS)
		return error_set(error, -file->fts_errno, "cannot read %s: %s", file->fts_path,
				 strerror(file->fts_errno));
	if (file->fts_info == FTS_F && file->fts_level == FTS_ROOTLEVEL)
		return error_set(error, -ENOTDIR,
				 "%s is a file, and a CTF trace is a directory\n"
				 "For perf's data, run 'perf data convert --to-ctf DIR' first.",
				 file->fts_path);
	if (file->fts_info != FTS_F || strcmp(file->fts_name, "metadata") != 0)
		return 0;
	directory = xstrndup(file->fts_path, file->fts_pathlen - strlen("/metadata"));
	err = check_metadata(directory, file->fts_path, error)
		      ?: check_streams(directory, error)
		      ?: add_directory(search, directory, error);
	free(directory);
	return err;
}

static int compare_files(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

static int find_traces(struct search *search, const char *directory, struct error *error)
{
	FTS *walk = fts_open((char *[]){ (char *)directory, NULL }, FTS_LOGICAL, compare_files);
	int err = 0;

	if (!walk)
		return error_from_errno(error, "cannot read '%s'", directory);
	for (const FTSENT *file; !err && (file = fts_read(walk));)
		err = visit_file(search, file, error);
	fts_close(walk);
	if (!err && !search->traces.entries.count)
		return error_set(error, -ENOENT,
				 "there is no CTF trace under %s: it has no file named 'metadata'",
				 directory);
	return err;
}

static int add_source(bt_graph *graph, const struct search *search, bt_value *directories,
		      source_ports_t *ports, struct error *error)
{
	const char *first =
		bt_value_string_get(bt_value_array_borrow_element_by_index(directories, 0));
	bt_value *parameters = alloc_checked(bt_value_map_create());
	const bt_component_source *source;
	bool added;

	bt_value_map_insert_entry(parameters, "inputs", directories);
	added = bt_graph_add_source_component(graph, search->reader, first, parameters,
					      BT_LOGGING_LEVEL_NONE,
					      &source) == BT_GRAPH_ADD_COMPONENT_STATUS_OK;
	bt_value_put_ref(parameters);
	if (!added)
		return sources_explain(first, error);
	for (uint64_t i = 0; i < bt_component_source_get_output_port_count(source); i++)
		vector_push(ports,
			    bt_component_source_borrow_output_port_by_index_const(source, i));
	return 0;
}

int sources_add(bt_graph *graph, const char *directory, source_ports_t *ports, struct error *error)
{
	struct search search = { 0 };
	const bt_plugin *plugin;
	int err;

	if (bt_plugin_find("ctf", BT_TRUE, BT_FALSE, BT_TRUE, BT_TRUE, BT_FALSE, &plugin) !=
	    BT_PLUGIN_FIND_STATUS_OK)
		return error_set(error, -ENOENT, "libbabeltrace2's 'ctf' plug-in is not installed");
	search.reader = bt_plugin_borrow_source_component_class_by_name_const(plugin, "fs");
	err = find_traces(&search, directory, error);
	vector_each(trace, &search.traces.entries) {
		err = err ?: add_source(graph, &search, trace->pointer, ports, error);
		bt_value_put_ref(trace->pointer);
	}
	dictionary_free(&search.traces);
	bt_plugin_put_ref(plugin);
	return err;
}
