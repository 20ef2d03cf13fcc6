#include "../inlined.h"

static __attribute__((noinline)) int twin(int value)
{
	sink = -value;
	return sink + 100;
}

int right_side(struct account *account)
{
	return record(account->number) + twin(1) + twin(account->number);
}
