/* One send or receive on a Unix stream socket, with a descriptor. Neither waits nor signals. */
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

/* Passes `fd` too, unless it is negative. Returns the bytes sent, or a negative errno. */
ssize_t abi_socket_send(int socket, const struct iovec *parts, size_t count, int fd);

/*
 * Returns the bytes received, -EAGAIN, or -EPIPE at the end. If *fd is -1, it becomes the first
 * descriptor that came with them, or -EMFILE if there was no room for that. Others are closed, as
 * all are if `fd` is NULL.
 */
ssize_t abi_socket_receive(int socket, void *bytes, size_t size, int *fd);
