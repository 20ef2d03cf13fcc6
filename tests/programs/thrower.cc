// Throws through timed functions, and allocates through libstdc++.
#include <cstdio>
#include <stdexcept>
#include <string>

#include "probed.h"

namespace shop
{
struct Base {
	int id;
};

struct Order : Base {
	long cents;

	PROBED long price(const int &count) const
	{
		if (count % 3 == 0)
			throw std::runtime_error("out of stock");
		return cents * count;
	}
};

PROBED long checkout(const Order &order, int count)
{
	std::string receipt(100, 'x');

	USE(receipt.data());
	return order.price(count) + 1;
}
} // namespace shop

int main()
{
	shop::Order order{ { 7 }, 100 };
	long total = 0, failures = 0;

	for (int count = 0; count < 9; count++) {
		try {
			total += shop::checkout(order, count);
		} catch (const std::runtime_error &) {
			failures++;
		}
	}
	std::printf("%ld %ld\n", total, failures);
}
