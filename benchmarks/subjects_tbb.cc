#include "benchmarks/subjects.h"
#include "config.h"

#ifdef HAVE_TBB

#include <functional>
#include <tbb/combinable.h>
#include <vector>

namespace
{

using Counters = std::vector<tbb::combinable<int64_t>>;

void *open_counters(const workload *load)
{
	return new Counters(load->count);
}

void increment(void *context, uint64_t operations)
{
	auto &counters = *static_cast<Counters *>(context);

	for (; operations; operations -= counters.size())
		for (auto &counter : counters)
			counter.local()++;
}

int64_t close_counters(void *context)
{
	auto *counters = static_cast<Counters *>(context);
	int64_t total = 0;

	for (auto &counter : *counters)
		total += counter.combine(std::plus<>());
	delete counters;
	return total;
}

} /* namespace */

const subject tbb_handles = { "TBB combinable", open_counters, increment, close_counters };

#else

const subject tbb_handles = { "TBB combinable", nullptr, nullptr, nullptr };

#endif
