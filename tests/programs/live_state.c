/* Keeps vectors, flags and red-zone data alive across its sites, and prints what became of them. */
#include <stdio.h>
#include <tally/event.h>

#include "arch/values.h"
#include "probed.h"

typedef double vector __attribute__((vector_size(16)));

PROBED vector blend(const char *name, vector a, vector b, vector c, vector d, double e, double f,
		    double g, double h)
{
	USE(name);
	return a * b + c * e - d * f + g / h;
}

PROBED long double extended(const char *name, long double x)
{
	USE(name);
	return x / 3;
}

/* A leaf, so its array is in the red zone. */
PROBED double inside(const char *name, double x)
{
	volatile long kept[12];

	for (int i = 0; i < 12; i++)
		kept[i] = i + name[1];
	for (int i = 0; i < 12; i++) {
		TALLY_EVENT(live, inside, name);
		x = x * 1.25 + (double)kept[i];
	}
	return x;
}

long flags(const char *name, long a, long b);
__asm__(".text\n"
	".globl flags\n"
	".type flags, %function\n"
	"flags: .cfi_startproc\n" FLAGS_FUNCTION ".cfi_endproc\n"
	".size flags, . - flags\n");

int main(void)
{
	vector v = { 1.5, -2.25 };
	long double x = 1;
	double y = 0;
	long z = 0;
	char name[64];

	/* Each name is a new key, which takes the slow path. */
	for (int i = 0; i < 3000; i++) {
		snprintf(name, sizeof(name), "a name long enough to be copied in bulk, %d", i);
		v = blend(name, v, (vector){ 0.5, 0.25 }, v, v, 0.125, 0.0625, i, 7);
		x = extended(name, x) + i;
		y += inside(name, i);
		z = z * 3 % 1000003 + flags(name, i % 7 - 3, i % 5 - 2);
	}
	printf("%a %a %La %a %ld\n", v[0], v[1], x, y, z);
	return 0;
}
