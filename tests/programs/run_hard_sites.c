/* Prints what each function of hard_sites.S makes of each input. */
#include <stdio.h>

#include "hard_sites.h"

int main(void)
{
	for (const struct hard_site *site = hard_sites; site < hard_sites_end; site++) {
		printf("%s", site->name);
		for (long input = 0; input < HARD_SITE_INPUTS; input++)
			printf(" %ld", call_hard_site(input, site->function));
		putchar('\n');
	}
	return 0;
}
