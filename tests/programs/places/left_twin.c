/* One of two static functions with one name. */
#include "apart.h"

static volatile int left;

static APART int twin(int n)
{
	return left += n;
}

int call_left_twin(int n)
{
	return twin(n) + 1;
}
