/* Functions in assembly that are hard to patch. Each takes a number below HARD_SITE_INPUTS. */
#pragma once

#define HARD_SITE_INPUTS 8

struct hard_site {
	const char *name;
	long (*function)(long);
};

extern const struct hard_site hard_sites[], hard_sites_end[];

/* Calls one with its input in the result's register too, for those that set no result. */
long call_hard_site(long input, long (*function)(long));
