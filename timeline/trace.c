/*
 * Each stream ends in a sink of its own, and a heap merges them. The library's muxer would look at
 * every stream for every event, and give up on a clock that steps back.
 */
#include "timeline/trace.h"

#include <errno.h>
#include <stdio.h>

#include "timeline/decode.h"
#include "timeline/sources.h"
#include "util/text.h"

struct stream {
	struct trace *trace;
	bt_message_iterator *iterator;
	bt_message_array_const messages; /* ours to put; the first is the next to be visited */
	uint64_t count;
	int64_t time_ns; /* of that one */
	uint32_t cpu;
	bool from_kernel; /* as its last event was */
};

struct trace {
	const char *directory;
	bt_graph *graph;
	struct stream *streams;
	size_t stream_count;
	VECTOR(struct stream *) heap; /* those that have more, the earliest first */
	struct decoder decoder;
	bool has_wall_clock, has_other_clock;

	trace_event_visitor *visit;
	void *context;
	struct error *error;
	int result;
};

static int refuse(const struct trace *trace, const char *fault)
{
	return error_set(trace->error, -EBADMSG, "the trace in %s %s", trace->directory, fault);
}

static int check_clock(struct trace *trace, const bt_stream *stream)
{
	const bt_clock_class *clock = bt_stream_class_borrow_default_clock_class_const(
		bt_stream_borrow_class_const(stream));

	if (!clock)
		return refuse(trace, "has events without times");
	if (bt_clock_class_origin_is_unix_epoch(clock))
		trace->has_wall_clock = true;
	else
		trace->has_other_clock = true;
	if (trace->has_wall_clock && trace->has_other_clock)
		return refuse(trace, "mixes clocks that cannot be compared; name one part of it");
	return 0;
}

static int take_time(struct stream *stream, const bt_clock_snapshot *time)
{
	if (bt_clock_snapshot_get_ns_from_origin(time, &stream->time_ns) !=
	    BT_CLOCK_SNAPSHOT_GET_NS_FROM_ORIGIN_STATUS_OK)
		return sources_explain(stream->trace->directory, stream->trace->error);
	return 1;
}

static int take_time_of_loss(struct stream *stream, const bt_message *message, bool of_packets)
{
	const bt_stream_class *class = bt_stream_borrow_class_const(
		of_packets ? bt_message_discarded_packets_borrow_stream_const(message)
			   : bt_message_discarded_events_borrow_stream_const(message));

	if (of_packets && bt_stream_class_discarded_packets_have_default_clock_snapshots(class))
		return take_time(
			stream,
			bt_message_discarded_packets_borrow_beginning_default_clock_snapshot_const(
				message));
	if (!of_packets && bt_stream_class_discarded_events_have_default_clock_snapshots(class))
		return take_time(
			stream,
			bt_message_discarded_events_borrow_beginning_default_clock_snapshot_const(
				message));
	return 1;
}

/* Returns 1 if the message is one to visit, and 0 if there is no more to do with it. */
static int examine(struct stream *stream, const bt_message *message)
{
	switch (bt_message_get_type(message)) {
	case BT_MESSAGE_TYPE_EVENT:
		return take_time(stream,
				 bt_message_event_borrow_default_clock_snapshot_const(message));
	case BT_MESSAGE_TYPE_DISCARDED_EVENTS:
		return take_time_of_loss(stream, message, false);
	case BT_MESSAGE_TYPE_DISCARDED_PACKETS:
		return take_time_of_loss(stream, message, true);
	case BT_MESSAGE_TYPE_STREAM_BEGINNING:
		return check_clock(stream->trace,
				   bt_message_stream_beginning_borrow_stream_const(message));
	case BT_MESSAGE_TYPE_PACKET_BEGINNING:
		stream->cpu = decode_cpu(bt_message_packet_beginning_borrow_packet_const(message));
		return 0;
	default:
		return 0;
	}
}

static void drop_message(struct stream *stream)
{
	bt_message_put_ref(*stream->messages++);
	stream->count--;
}

/* Moves to the next message to visit. Returns 1, or 0 at the end of the stream. */
static int seek(struct stream *stream)
{
	for (;; drop_message(stream)) {
		int result;

		if (!stream->count) {
			bt_message_iterator_next_status status = bt_message_iterator_next(
				stream->iterator, &stream->messages, &stream->count);

			if (status != BT_MESSAGE_ITERATOR_NEXT_STATUS_OK) {
				stream->count = 0;
				return status == BT_MESSAGE_ITERATOR_NEXT_STATUS_END
					       ? 0
					       : sources_explain(stream->trace->directory,
								 stream->trace->error);
			}
		}
		result = examine(stream, *stream->messages);
		if (result)
			return result;
	}
}

static bool is_before(const struct stream *a, const struct stream *b)
{
	return a->time_ns != b->time_ns ? a->time_ns < b->time_ns : a < b;
}

static void sift_down(struct trace *trace, size_t at)
{
	struct stream **heap = trace->heap.items, *moved = heap[at];

	for (size_t child; (child = 2 * at + 1) < trace->heap.count; at = child) {
		child += child + 1 < trace->heap.count && is_before(heap[child + 1], heap[child]);
		if (!is_before(heap[child], moved))
			break;
		heap[at] = heap[child];
	}
	heap[at] = moved;
}

static void decode(struct stream *stream, struct event *event)
{
	const bt_message *message = *stream->messages;
	bt_message_type type = bt_message_get_type(message);
	uint64_t lost; /* at least one, if the tracer does not say */

	event->cpu = stream->cpu;
	event->time_ns = stream->time_ns;
	event->from_kernel = stream->from_kernel;
	if (type == BT_MESSAGE_TYPE_EVENT) {
		decode_event(&stream->trace->decoder, bt_message_event_borrow_event_const(message),
			     event);
		stream->from_kernel = event->from_kernel;
	} else if (type == BT_MESSAGE_TYPE_DISCARDED_EVENTS) {
		event->kind = EVENT_LOST_EVENTS;
		event->number =
			bt_message_discarded_events_get_count(message, &lost) ? (int64_t)lost : 1;
	} else {
		event->kind = EVENT_LOST_PACKETS;
		event->number =
			bt_message_discarded_packets_get_count(message, &lost) ? (int64_t)lost : 1;
	}
}

static int fill_heap(struct trace *trace)
{
	for (size_t i = 0; i < trace->stream_count; i++) {
		struct stream *stream = &trace->streams[i];
		int result = seek(stream);

		if (result < 0)
			return result;
		if (result)
			vector_push(&trace->heap, stream);
		if (result && stream->cpu < EVENT_CPU_LIMIT)
			trace->visit(trace->context,
				     &(struct event){ .kind = EVENT_STREAM, .cpu = stream->cpu });
	}
	for (size_t i = trace->heap.count / 2; i--;)
		sift_down(trace, i);
	return trace->heap.count ? 0 : refuse(trace, "has no events");
}

static int merge(struct trace *trace)
{
	struct event event = { 0 };
	int result = fill_heap(trace);

	while (result >= 0 && trace->heap.count) {
		struct stream *stream = trace->heap.items[0];

		decode(stream, &event);
		if (event.cpu == EVENT_CPU_LIMIT)
			return refuse(trace, "is damaged: it names a CPU beyond the " SPELL(EVENT_CPU_LIMIT) " that Linux can have");
		if (!trace->visit(trace->context, &event))
			break;
		drop_message(stream);
		result = seek(stream);
		if (!result)
			trace->heap.items[0] = trace->heap.items[--trace->heap.count];
		sift_down(trace, 0);
	}
	return result < 0 ? result : 0;
}

static bt_graph_simple_sink_component_initialize_func_status
keep_iterator(bt_message_iterator *iterator, void *data)
{
	((struct stream *)data)->iterator = iterator;
	return BT_GRAPH_SIMPLE_SINK_COMPONENT_INITIALIZE_FUNC_STATUS_OK;
}

/* The one sink that gets a turn reads for all of them. */
static bt_graph_simple_sink_component_consume_func_status
consume(bt_message_iterator *iterator __attribute__((unused)), void *data)
{
	struct trace *trace = ((struct stream *)data)->trace;

	trace->result = merge(trace);
	return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_OK;
}

static int add_sink(struct trace *trace, const bt_port_output *port)
{
	struct stream *stream = &trace->streams[trace->stream_count++];
	const bt_component_sink *sink;
	char name[32];

	stream->trace = trace;
	snprintf(name, sizeof(name), "tally sink %zu", trace->stream_count);
	if (bt_graph_add_simple_sink_component(trace->graph, name, keep_iterator, consume, NULL,
					       stream, &sink) != BT_GRAPH_ADD_COMPONENT_STATUS_OK ||
	    bt_graph_connect_ports(trace->graph, port,
				   bt_component_sink_borrow_input_port_by_index_const(sink, 0),
				   NULL) != BT_GRAPH_CONNECT_PORTS_STATUS_OK)
		return sources_explain(trace->directory, trace->error);
	return 0;
}

int trace_open(const char *directory, struct trace **out, struct error *error)
{
	struct trace *trace = xcalloc(1, sizeof(*trace));
	source_ports_t ports = { 0 };
	int err;

	trace->directory = directory;
	trace->error = error;
	trace->graph = alloc_checked(bt_graph_create(bt_get_maximal_mip_version()));
	err = sources_add(trace->graph, directory, &ports, error);
	if (!err && !ports.count)
		err = refuse(trace, "has no events");
	trace->streams = xcalloc(ports.count + 1, sizeof(*trace->streams));
	vector_each(port, &ports)
		err = err ?: add_sink(trace, *port);
	vector_free(&ports);
	if (err)
		trace_close(trace);
	else
		*out = trace;
	return err;
}

int trace_read(struct trace *trace, trace_event_visitor *visit, void *context, struct error *error)
{
	trace->visit = visit;
	trace->context = context;
	trace->error = error;
	if (bt_graph_run_once(trace->graph) != BT_GRAPH_RUN_ONCE_STATUS_OK)
		return sources_explain(trace->directory, error);
	return trace->result;
}

void trace_each_class(const struct trace *trace, trace_class_visitor *visit, void *context)
{
	decoder_each_class(&trace->decoder, visit, context);
}

void trace_close(struct trace *trace)
{
	for (size_t i = 0; i < trace->stream_count; i++)
		while (trace->streams[i].count)
			drop_message(&trace->streams[i]);
	decoder_free(&trace->decoder);
	bt_graph_put_ref(trace->graph);
	vector_free(&trace->heap);
	free(trace->streams);
	free(trace);
}
