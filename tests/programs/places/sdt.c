/* SystemTap's own markers: one-byte sites, several to a name, behind semaphores. */
#define _SDT_HAS_SEMAPHORES 1
#include <stdio.h>
#include <sys/sdt.h>

#define SEMAPHORE __attribute__((section(".probes"))) volatile unsigned short

SEMAPHORE shop_sale_semaphore;
SEMAPHORE shop_refund_semaphore;
SEMAPHORE bank_sale_semaphore;

int main(int argc, char **argv)
{
	for (int i = 0; i < 10; i++) {
		if (shop_sale_semaphore)
			STAP_PROBE2(shop, sale, i, argv);
		if (i % 2 && shop_sale_semaphore)
			STAP_PROBE2(shop, sale, -1, argv);
		if (i == argc && shop_refund_semaphore)
			STAP_PROBE(shop, refund);
	}
	if (bank_sale_semaphore)
		STAP_PROBE(bank, sale);
	printf("%d %d %d\n", !!shop_sale_semaphore, !!shop_refund_semaphore, !!bank_sale_semaphore);
	return 0;
}
