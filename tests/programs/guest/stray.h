/*
 * Closes stdout, and has a thread write to it at the worst moments: while the caller is about to
 * close any descriptor. Each such write must fail as it would on a closed one.
 */
#pragma once

#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "seccomp.h"

static long stray_writes;

static void *write_before_each_close(void *listener)
{
	for (;;) {
		struct seccomp_notif call = { 0 };
		struct seccomp_notif_resp go_on = { .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };

		CHECK(ioctl((int)(long)listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0);
		/* exit() would wait for the loader's lock, which the caller may hold. */
		if (write(STDOUT_FILENO, "stray", 5) >= 0 || errno != EBADF)
			abort();
		stray_writes++;
		go_on.id = call.id;
		CHECK(ioctl((int)(long)listener, SECCOMP_IOCTL_NOTIF_SEND, &go_on) == 0);
	}
	return NULL;
}

static void start_stray_writes(void)
{
	struct sock_filter filter[] = {
		LOAD(nr),
		ON_CALL(close, SECCOMP_RET_USER_NOTIF),
		RETURN(SECCOMP_RET_ALLOW),
	};
	long listener = install_filter(filter, sizeof(filter), SECCOMP_FILTER_FLAG_NEW_LISTENER);
	pthread_t writer;

	CHECK(pthread_create(&writer, NULL, write_before_each_close, (void *)listener) == 0);
	CHECK(close_range(STDOUT_FILENO, STDOUT_FILENO, 0) == 0); /* which the filter lets by */
}
