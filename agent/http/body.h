/* A snapshot as the bytes of a reply, which several clients may be reading. */
#pragma once

#include "report/format/format.h"

struct body_style {
	enum format format;
	bool gzip;
};

struct body {
	struct buffer data;
	size_t references;
	void *owner;
};

/* It has no references yet. */
struct body *body_new(const struct snapshot *snapshot, struct body_style style, void *owner);

/* Returns how many bytes that has freed. */
size_t body_release(struct body *body);
