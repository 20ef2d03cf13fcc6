/* The manual's ./server and ./parse. With $STAY it then makes that file, and goes on serving. */
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

struct request {
	char method[8];
	int size;
};

static int parse_header(int length)
{
	int tries = 0;
retry:
	tries++;
	if (length % 9 == 0 && tries == 1)
		goto retry;
	return tries;
}

static int handle(const struct request *request)
{
	parse_header(request->size);
	return request->method[0] == 'P' && request->size > 904 ? 413 : 200;
}

static void serve(const struct request *request)
{
	free(malloc((size_t)handle(request)));
}

static void handle_request(int number)
{
	struct request get = { "GET", number }, post = { "POST", number };

	serve(number % 4 ? &get : &post);
}

int main(void)
{
	char byte = 0;

	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	for (int number = 1; number <= 1000; number++)
		handle_request(number);
#line 120
	if (read(STDIN_FILENO, &byte, 0) || write(STDOUT_FILENO, &byte, 0))
		return EXIT_FAILURE;
	if (!getenv("STAY") || symlink(".", getenv("STAY")))
		return EXIT_SUCCESS;
	while (usleep(10000) == 0)
		handle_request(1);
}
