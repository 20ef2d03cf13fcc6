#include "agent/http/listen.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define LOOPBACK "127.0.0.1"

/* Gives the host for the caller to free, or NULL if the address is malformed. */
static char *split(const char *address, const char **port)
{
	const char *colon = strrchr(address, ':');
	size_t length = colon ? (size_t)(colon - address) : 0;

	*port = colon ? colon + 1 : address;
	if (!**port || (*port)[strspn(*port, "0123456789")] ||
	    strtoul(*port, NULL, 10) > UINT16_MAX)
		return NULL;
	if (!colon)
		return xstrdup(LOOPBACK);
	if (length > 2 && address[0] == '[' && colon[-1] == ']')
		return xstrndup(address + 1, length - 2);
	return strcspn(address, ":[]") == length ? xstrndup(address, length) : NULL;
}

static int open_socket(const struct addrinfo *place, int ipv6_only)
{
	int fd = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), err;
	const int on = 1;

	if (fd < 0)
		return -errno;
	/* The connections of an agent that was killed must not keep the port from the next. */
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	if (place->ai_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &ipv6_only, sizeof(ipv6_only));
	if (bind(fd, place->ai_addr, place->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
		return fd;
	err = -errno;
	close(fd);
	return err;
}

/* As when /etc/hosts has it twice. */
static bool comes_again(const struct addrinfo *place)
{
	for (const struct addrinfo *later = place->ai_next; later; later = later->ai_next)
		if (later->ai_addrlen == place->ai_addrlen &&
		    memcmp(later->ai_addr, place->ai_addr, place->ai_addrlen) == 0)
			return true;
	return false;
}

/* A machine without IPv6 still has such addresses for its names. They are passed over. */
static int open_sockets(const struct addrinfo *places, listen_sockets *sockets)
{
	int result = 0;

	for (const struct addrinfo *place = places; place; place = place->ai_next) {
		if (comes_again(place))
			continue;
		result = open_socket(place, places->ai_next != NULL);
		if (result >= 0) {
			vector_push(sockets, result);
		} else if (result != -EAFNOSUPPORT && result != -EADDRNOTAVAIL) {
			vector_each(fd, sockets)
				close(*fd);
			vector_free(sockets);
			break;
		}
	}
	return sockets->count ? 0 : result;
}

int listen_on(const char *address, listen_sockets *sockets, struct error *error)
{
	const struct addrinfo hints = { .ai_flags = AI_PASSIVE | AI_NUMERICSERV,
					.ai_socktype = SOCK_STREAM };
	struct addrinfo *places;
	const char *port;
	char *host = split(address, &port);
	int err;

	if (!host)
		return error_set(
			error, -EINVAL,
			"'%s' is not HOST:PORT, [IPV6]:PORT, :PORT or PORT, with a port up to 65535",
			address);
	err = getaddrinfo(*host ? host : NULL, port, &hints, &places);
	free(host);
	if (err)
		return error_set(error, -ENOENT, "cannot listen on %s: %s", address,
				 gai_strerror(err));
	err = open_sockets(places, sockets);
	freeaddrinfo(places);
	return err ? error_set(error, err, "cannot listen on %s: %s", address, strerror(-err)) : 0;
}

char *listen_address_of(int fd)
{
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
	struct sockaddr_storage place;
	socklen_t size = sizeof(place);

	if (getsockname(fd, (struct sockaddr *)&place, &size) == 0)
		getnameinfo((struct sockaddr *)&place, size, host, sizeof(host), port, sizeof(port),
			    NI_NUMERICHOST | NI_NUMERICSERV);
	return xasprintf(strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}
