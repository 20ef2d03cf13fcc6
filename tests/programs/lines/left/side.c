#include "../inlined.h"

static __attribute__((noinline)) int twin(int value)
{
	sink = value;
	return sink;
}

int left_side(int value)
{
	return record(value) + twin(value);
}
