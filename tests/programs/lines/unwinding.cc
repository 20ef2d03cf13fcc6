/* Lines that exceptions, destructors, templates and lambdas pass through. */
/* clang-format off */
#include <cstdio>
#include <cstdlib>

static volatile int sink;

namespace
{
struct guard {
	int value;

	explicit guard(int start) : value(start) {}
	~guard() { sink = value; }
};

int risky(const guard &held)
{
	if (held.value % 3 == 0)
		throw held.value;
	return held.value;
}

template <typename T> T twice(T value)
{
	sink = 1;
	return value + value;
}
}

int main(int argc, char **argv)
{
	int rounds = argc > 1 ? (int)strtol(argv[1], nullptr, 10) : 0;
	int numbers[] = { 1, 2, 3 };
	auto add = [](int amount) {
		sink = sink + amount;
	};

	for (int round = 0; round < rounds; round++) {
		try {
			sink = risky(guard(round));
			add(twice(round));
		} catch (int thrown) {
			if (thrown == 3)
				continue;
			add((int)twice(1L + thrown));
		}
	}
	for (int number : numbers)
		add(number);
	printf("%d\n", sink);
	return 0;
}
