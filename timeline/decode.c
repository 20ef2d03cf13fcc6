/* Names are matched once for each class of events. After that, fields are fetched by position. */
#include "timeline/decode.h"

#include <linux/version.h>

#include "config.h"
#include "timeline/dialects.h"

struct field {
	bool present, is_signed, is_hex;
	uint32_t index;
};

enum argument_type {
	ARGUMENT_INTEGER,
	ARGUMENT_STRING,
	ARGUMENT_INTEGERS,
};

struct argument {
	enum argument_type type;
	struct field field;
	char *label; /* with what goes before and after it */
};

struct event_class {
	struct trace_class public;
	const bt_event_class *source;
	enum event_kind kind;
	char *name;
	bool from_kernel;
	struct field fields[ROLE_COUNT];
	struct field context_tid, context_pid;
	struct field common_pid, perf_tid, perf_pid, perf_cpu;
	VECTOR(struct argument) arguments;
	unsigned kernel_version;
	bool has_our_calls; /* system calls are numbered as on this machine */
};

static bool is_type(const bt_field_class *class, bt_field_class_type type)
{
	return bt_field_class_type_is(bt_field_class_get_type(class), type);
}

static uint64_t member_count(const bt_field_class *structure)
{
	return structure ? bt_field_class_structure_get_member_count(structure) : 0;
}

static const bt_field_class *member_at(const bt_field_class *structure, uint32_t index,
				       const char **name)
{
	const bt_field_class_structure_member *member =
		bt_field_class_structure_borrow_member_by_index_const(structure, index);

	*name = bt_field_class_structure_member_get_name(member);
	return bt_field_class_structure_member_borrow_field_class_const(member);
}

static struct field describe_field(const bt_field_class *class, uint32_t index)
{
	return (struct field){
		.present = true,
		.index = index,
		.is_signed = is_type(class, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER),
		.is_hex = is_type(class, BT_FIELD_CLASS_TYPE_INTEGER) &&
			  bt_field_class_integer_get_preferred_display_base(class) ==
				  BT_FIELD_CLASS_INTEGER_PREFERRED_DISPLAY_BASE_HEXADECIMAL,
	};
}

/* `taken`, if there is one, is not given again. */
static struct field find_field(const bt_field_class *structure, const char *pattern,
			       bt_field_class_type type, const struct field *taken)
{
	for (uint32_t i = 0; i < member_count(structure); i++) {
		const char *name;
		const bt_field_class *class = member_at(structure, i, &name);

		if (is_type(class, type) && !(taken && taken->present && taken->index == i) &&
		    dialect_matches(pattern, name))
			return describe_field(class, i);
	}
	return (struct field){ 0 };
}

static struct field find_integer(const bt_field_class *structure, const char *pattern)
{
	return find_field(structure, pattern, BT_FIELD_CLASS_TYPE_INTEGER, NULL);
}

static void find_roles(struct event_class *class, const struct dialect *dialect,
		       const bt_field_class *payload)
{
	for (enum role role = 0; role < ROLE_COUNT; role++) {
		const char *pattern = dialect->fields[role];

		if (!pattern)
			continue;
		class->fields[role] = find_field(payload, pattern,
						 role < ROLE_COMM ? BT_FIELD_CLASS_TYPE_INTEGER
								  : BT_FIELD_CLASS_TYPE_STRING,
						 &class->fields[ROLE_TID]);
		if (!class->fields[role].present && !dialect_matches(pattern, ""))
			class->public.missing_field = pattern;
	}
	class->kind = class->public.missing_field ? EVENT_OTHER : dialect->kind;
}

static void find_arguments(struct event_class *class, const bt_field_class *payload)
{
	for (uint32_t i = 0; i < member_count(payload); i++) {
		const char *name;
		const bt_field_class *field = member_at(payload, i, &name);
		enum argument_type type = ARGUMENT_INTEGER;

		if (class->common_pid.present && dialect_matches("@(perf_*|common_*|_*|id)", name))
			continue;
		if (is_type(field, BT_FIELD_CLASS_TYPE_ARRAY)) {
			type = ARGUMENT_INTEGERS;
			field = bt_field_class_array_borrow_element_field_class_const(field);
		} else if (is_type(field, BT_FIELD_CLASS_TYPE_STRING)) {
			type = ARGUMENT_STRING;
		}
		if (type == ARGUMENT_STRING || is_type(field, BT_FIELD_CLASS_TYPE_INTEGER))
			vector_push(&class->arguments,
				    (struct argument){
					    type, describe_field(field, i),
					    xasprintf("%s%s=", class->arguments.count ? ", " : "",
						      name) });
	}
}

static const char *environment(const bt_trace *trace, const char *name)
{
	const bt_value *value = bt_trace_borrow_environment_entry_value_by_name_const(trace, name);

	return value && bt_value_is_string(value) ? bt_value_string_get(value) : NULL;
}

static void read_environment(struct event_class *class, const bt_trace *trace)
{
	const char *release = environment(trace, "kernel_release") ?: environment(trace, "release");
	char *rest;
	unsigned long major = strtoul(release ?: "", &rest, 10);

	class->kernel_version =
		*rest == '.' ? (unsigned)KERNEL_VERSION(major, strtoul(rest + 1, NULL, 10), 0)
			     : LINUX_VERSION_CODE;
	class->has_our_calls = strcmp(environment(trace, "machine") ?: "", HOST_MACHINE) == 0;
	class->from_kernel = strcmp(environment(trace, "domain") ?: "", "ust") != 0;
}

static struct event_class *new_class(const bt_event *event)
{
	const bt_event_class *source = bt_event_borrow_class_const(event);
	const bt_field_class *payload = bt_event_class_borrow_payload_field_class_const(source);
	const bt_field_class *context =
		bt_stream_class_borrow_event_common_context_field_class_const(
			bt_event_class_borrow_stream_class_const(source));
	struct event_class *class = xcalloc(1, sizeof(*class));
	const struct dialect *dialect;

	bt_event_class_get_ref(source);
	class->source = source;
	class->public.name = bt_event_class_get_name(source) ?: "";
	read_environment(class, bt_stream_borrow_trace_const(bt_event_borrow_stream_const(event)));
	class->context_tid = find_integer(context, class->from_kernel ? "tid" : "vtid");
	class->context_pid = find_integer(context, "pid");
	class->common_pid = find_integer(payload, "common_pid");
	class->perf_tid = find_integer(payload, "perf_tid");
	class->perf_pid = find_integer(payload, "perf_pid");
	class->perf_cpu = find_integer(payload, "perf_cpu");
	dialect = dialect_of(class->public.name, &class->name);
	if (dialect)
		find_roles(class, dialect, payload);
	if (class->kind == EVENT_CALL_ENTRY)
		find_arguments(class, payload);
	return class;
}

static const bt_field *member(const bt_field *structure, struct field field)
{
	return bt_field_structure_borrow_member_field_by_index_const(structure, field.index);
}

static int64_t value_of(const bt_field *integer, struct field field)
{
	return field.is_signed ? bt_field_integer_signed_get_value(integer)
			       : (int64_t)bt_field_integer_unsigned_get_value(integer);
}

static int64_t integer(const bt_field *structure, struct field field)
{
	return field.present ? value_of(member(structure, field), field) : NO_TASK;
}

static const char *string(const bt_field *structure, struct field field)
{
	return field.present ? bt_field_string_get_value(member(structure, field)) ?: "" : NULL;
}

static uint32_t as_cpu(int64_t number)
{
	return (uint64_t)number < EVENT_CPU_LIMIT ? (uint32_t)number : EVENT_CPU_LIMIT;
}

static void add_integer(struct line *line, const bt_field *from, struct field field)
{
	int64_t value = value_of(from, field);

	if (field.is_hex)
		line_add_hex(line, (uint64_t)value);
	else
		line_add_value(line, value);
}

static void add_argument(struct line *line, const bt_field *payload,
			 const struct argument *argument)
{
	const bt_field *from = member(payload, argument->field);

	line_add(line, argument->label);
	if (argument->type == ARGUMENT_INTEGER) {
		add_integer(line, from, argument->field);
	} else if (argument->type == ARGUMENT_STRING) {
		line_add(line, "\"");
		line_add(line, bt_field_string_get_value(from) ?: "");
		line_add(line, "\"");
	} else {
		line_add(line, "[");
		for (uint64_t i = 0; i < bt_field_array_get_length(from); i++) {
			line_add(line, i ? ", " : "");
			add_integer(line,
				    bt_field_array_borrow_element_field_by_index_const(from, i),
				    argument->field);
		}
		line_add(line, "]");
	}
}

/* A call that is known only by a foreign number keeps a NULL name. */
static void decode_call(struct line *line, const struct event_class *class, const bt_field *payload,
			struct event *event)
{
	static const char *const names[] = { HOST_SYSTEM_CALLS };

	if (!event->name && class->has_our_calls && (uint64_t)event->number < ARRAY_SIZE(names))
		event->name = names[event->number];
	line->length = 0;
	if (event->name)
		line_add(line, event->name);
	else
		line_add_decimal(line, event->number);
	line_add(line, "(");
	vector_each(argument, &class->arguments)
		add_argument(line, payload, argument);
	line_add(line, ")");
	event->text = line_text(line);
}

static void decode_owner(const struct event_class *class, const bt_event *from,
			 const bt_field *payload, struct event *event)
{
	event->own_tid = event->own_pid = NO_TASK;
	if (class->context_tid.present) {
		const bt_field *context = bt_event_borrow_common_context_field_const(from);

		event->own_tid = integer(context, class->context_tid);
		event->own_pid = integer(context, class->context_pid);
	} else if (class->common_pid.present) {
		event->own_tid = integer(payload, class->common_pid);
		/* perf's own fields count in its pid namespace, and the kernel's in the first. */
		if (integer(payload, class->perf_tid) == event->own_tid)
			event->own_pid = integer(payload, class->perf_pid);
	}
	if (class->perf_cpu.present)
		event->cpu = as_cpu(integer(payload, class->perf_cpu));
}

void decode_event(struct decoder *decoder, const bt_event *from, struct event *event)
{
	const bt_event_class *source = bt_event_borrow_class_const(from);
	const bt_field *payload = bt_event_borrow_payload_field_const(from);
	struct dictionary_entry *entry =
		dictionary_add(&decoder->classes, &source, sizeof(source), NULL);
	struct event_class *class = entry->pointer ?: (entry->pointer = new_class(from));

	class->public.count++;
	event->kind = class->kind;
	event->name = class->name;
	event->from_kernel = class->from_kernel;
	decode_owner(class, from, payload, event);
	if (event->kind == EVENT_OTHER)
		return;
	event->tid = integer(payload, class->fields[ROLE_TID]);
	event->pid = integer(payload, class->fields[ROLE_PID]);
	event->other = integer(payload, class->fields[ROLE_OTHER]);
	event->number = integer(payload, class->fields[ROLE_NUMBER]);
	event->value = integer(payload, class->fields[ROLE_VALUE]);
	event->address = integer(payload, class->fields[ROLE_ADDRESS]);
	event->comm = string(payload, class->fields[ROLE_COMM]);
	event->text = string(payload, class->fields[ROLE_TEXT]);
	if (event->kind == EVENT_CALL_ENTRY)
		decode_call(&decoder->call, class, payload, event);
	else if (event->kind == EVENT_SWITCH)
		event->value = dialect_departure(event->number, class->kernel_version);
}

uint32_t decode_cpu(const bt_packet *packet)
{
	const bt_field *context = bt_packet_borrow_context_field_const(packet);
	struct field cpu =
		find_integer(context ? bt_field_borrow_class_const(context) : NULL, "cpu_id");

	return cpu.present ? as_cpu(integer(context, cpu)) : 0;
}

void decoder_each_class(const struct decoder *decoder, trace_class_visitor *visit, void *context)
{
	vector_each(entry, &decoder->classes.entries)
		visit(context, &((const struct event_class *)entry->pointer)->public);
}

void decoder_free(struct decoder *decoder)
{
	vector_each(entry, &decoder->classes.entries) {
		struct event_class *class = entry->pointer;

		vector_each(argument, &class->arguments)
			free(argument->label);
		vector_free(&class->arguments);
		free(class->name);
		bt_event_class_put_ref(class->source);
		free(class);
	}
	dictionary_free(&decoder->classes);
}
