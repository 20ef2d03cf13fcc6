/* The words that go with a negative errno, on their way up to the user. */
#pragma once

struct error {
	char text[2048];
};

/* Fills in `error`, which may quote itself, and returns `code`: a failure is one statement. */
int error_set(struct error *error, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* The same for a failed libc call: appends what errno says and returns it, negated. */
int error_from_errno(struct error *error, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Hears of what is amiss but no failure. */
typedef __attribute__((format(printf, 1, 2))) void warn_fn(const char *format, ...);
