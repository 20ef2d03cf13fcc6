#include "benchmarks/subjects.h"
#include "config.h"

#ifdef HAVE_PROMETHEUS_CPP

#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <vector>

namespace
{

struct Counters {
	workload load;
	prometheus::Family<prometheus::Counter> family{ "subject", "", {} };
	std::vector<prometheus::Counter *> handles{};
};

struct Observations {
	workload load;
	prometheus::Histogram histogram;
};

struct Sets {
	size_t count;
	prometheus::Gauge gauge{};
};

void *open_empty(const workload *load)
{
	return new Counters{ *load };
}

void *open_handles(const workload *load)
{
	auto *state = new Counters{ *load };

	for (size_t i = 0; i < load->count; i++)
		state->handles.push_back(&state->family.Add({ { "key", std::to_string(i) } }));
	return state;
}

void increment(void *context, uint64_t operations)
{
	const auto &handles = static_cast<Counters *>(context)->handles;

	for (; operations; operations -= handles.size())
		for (auto *handle : handles)
			handle->Increment();
}

void increment_by_string(void *context, uint64_t operations)
{
	auto *state = static_cast<Counters *>(context);

	for (; operations; operations -= state->load.count)
		for (size_t i = 0; i < state->load.count; i++)
			state->family.Add({ { "key", state->load.keys[i] } }).Increment();
}

int64_t close_counters(void *context)
{
	auto *state = static_cast<Counters *>(context);
	double total = 0;

	for (const auto &family : state->family.Collect())
		for (const auto &metric : family.metric)
			total += metric.counter.value;
	delete state;
	return static_cast<int64_t>(total);
}

void *open_histogram(const workload *load)
{
	prometheus::Histogram::BucketBoundaries bounds(load->bounds,
						       load->bounds + load->bound_count);

	return new Observations{ *load, prometheus::Histogram(bounds) };
}

void observe(void *context, uint64_t operations)
{
	auto *state = static_cast<Observations *>(context);

	for (; operations; operations -= state->load.count)
		for (size_t i = 0; i < state->load.count; i++)
			state->histogram.Observe(static_cast<double>(state->load.values[i]));
}

int64_t close_histogram(void *context)
{
	auto *state = static_cast<Observations *>(context);
	uint64_t total = state->histogram.Collect().histogram.sample_count;

	delete state;
	return static_cast<int64_t>(total);
}

void *open_gauge(const workload *load)
{
	return new Sets{ load->count };
}

void set(void *context, uint64_t operations)
{
	auto *state = static_cast<Sets *>(context);

	for (; operations; operations -= state->count)
		for (size_t i = 1; i <= state->count; i++)
			state->gauge.Set(static_cast<double>(i));
}

int64_t close_gauge(void *context)
{
	auto *state = static_cast<Sets *>(context);
	double value = state->gauge.Value();

	delete state;
	return static_cast<int64_t>(value);
}

} /* namespace */

#define SUBJECT(open, run, close)                  \
	{                                          \
		"prometheus-cpp", open, run, close \
	}

#else

#define SUBJECT(open, run, close)                           \
	{                                                   \
		"prometheus-cpp", nullptr, nullptr, nullptr \
	}

#endif

const subject prometheus_handles = SUBJECT(open_handles, increment, close_counters);
const subject prometheus_by_string = SUBJECT(open_empty, increment_by_string, close_counters);
const subject prometheus_observations = SUBJECT(open_histogram, observe, close_histogram);
const subject prometheus_sets = SUBJECT(open_gauge, set, close_gauge);
