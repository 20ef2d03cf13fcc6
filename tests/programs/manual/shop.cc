// The manual's ./shop: it allocates, throws and has a marker.
#include <cstdio>
#include <tally/event.h>

namespace shop
{
struct Order {
	int items;

	int price() const
	{
		if (items % 3 == 0)
			throw items;
		return 5 * items;
	}
};

int checkout(int items)
{
	const Order *order = new Order{ items };
	int price = 0;

	TALLY_EVENT(shop, checkout, items, items % 2 ? "Canada" : "Norway");
	try {
		price = order->price();
	} catch (int) {
		price = -1;
	}
	delete order;
	return price;
}
} // namespace shop

int main()
{
	for (int items = 1; items <= 10; items++)
		std::printf("%d\n", shop::checkout(items));
}
