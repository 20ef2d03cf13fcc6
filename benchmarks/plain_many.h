/* The names of a thousand events. */
#pragma once

#define MANY_EVENTS 1000

/* clang-format off */
#define TEN(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7) f(n##8) f(n##9)
#define HUNDRED(f, n) TEN(f, n##0) TEN(f, n##1) TEN(f, n##2) TEN(f, n##3) TEN(f, n##4) \
	TEN(f, n##5) TEN(f, n##6) TEN(f, n##7) TEN(f, n##8) TEN(f, n##9)
#define EACH_EVENT(f) HUNDRED(f, e0) HUNDRED(f, e1) HUNDRED(f, e2) HUNDRED(f, e3) HUNDRED(f, e4) \
	HUNDRED(f, e5) HUNDRED(f, e6) HUNDRED(f, e7) HUNDRED(f, e8) HUNDRED(f, e9)
/* clang-format on */
