// Overloads, templates, destructors and exceptions, each used a known number of times.
#include "apart.h"

static volatile int sink;

namespace shop
{
struct Cart {
	APART virtual ~Cart();
	APART void add(int count);
	APART void add(const char *name);
};

Cart::~Cart()
{
	sink = 0;
}

void Cart::add(int count)
{
	sink = count;
}

void Cart::add(const char *name)
{
	sink = static_cast<unsigned char>(*name);
}

template <typename Amount> APART void pay(Amount amount)
{
	sink = static_cast<int>(amount);
}
} // namespace shop

APART static void discard(shop::Cart *cart)
{
	delete cart;
}

int main()
{
	auto *cart = new shop::Cart;

	for (int i = 0; i < 3; i++) {
		try {
			cart->add(i);
			throw 1;
		} catch (int) {
			shop::pay(1L);
		}
	}
	cart->add("pear");
	shop::pay(1U);
	discard(cart);
	return 0;
}
