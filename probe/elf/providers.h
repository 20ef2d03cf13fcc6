/* The LTTng-UST tracepoints that a module provides, from the descriptions in its data. */
#pragma once

#include "probe/elf/module.h"

enum field_kind {
	FIELD_INTEGER, /* an enumeration too */
	FIELD_STRING,
	FIELD_TEXT, /* characters, with a length */
	FIELD_FLOAT,
	FIELD_ARRAY, /* of numbers or raw bytes */
};

struct tracepoint_field {
	const char *name;
	enum field_kind kind;
	uint32_t size; /* of an integer */
	bool is_signed;
	bool is_length; /* of the next field */
	/* Where the probe puts it for filters. Text and arrays take two: length and address. */
	uint32_t word;
};

/* The strings are in the module. */
struct tracepoint {
	const char *provider;
	const char *name;
	uint64_t address;    /* of its description */
	const char *refusal; /* NULL, or why nothing below is known */

	const char *signature;
	uint64_t probe;
	int loglevel;
	VECTOR(struct tracepoint_field) fields;
	const char *fields_refusal; /* NULL, or why those are not known */
};

typedef VECTOR(struct tracepoint) tracepoints_t;

void providers_read(const struct module *module, tracepoints_t *tracepoints);
void tracepoints_free(tracepoints_t *tracepoints);

/* Whether the module has providers of LTTng-UST 2.12 or earlier, which are not read. */
bool providers_are_obsolete(const struct module *module);
