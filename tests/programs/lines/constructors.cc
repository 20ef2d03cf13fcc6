/* A constructor with no statements, whose one inlined copy gcc starts in several places. */
/* clang-format off */
#include <cstdlib>
#include <memory>
#include <string>
#include <utility>

struct account {
	std::string owner;

	explicit account(std::string name)
		: owner(std::move(name))
	{
	}
	virtual ~account() = default;
};

std::unique_ptr<account> latest;

static __attribute__((noinline)) std::string name_of(int number)
{
	std::string name((size_t)number * 3, 'x');

	return name;
}

int main(int argc, char **argv)
{
	int rounds = argc > 1 ? (int)strtol(argv[1], nullptr, 10) : 0;

	for (int round = 0; round < rounds; round++)
		latest = std::make_unique<account>(name_of(round));
	return 0;
}
