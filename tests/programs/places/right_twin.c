/* One of two static functions with one name. */
#include "apart.h"

static volatile int right;

static APART int twin(int n)
{
	return right += n;
}

int call_right_twin(int n)
{
	return twin(n) + 1;
}
