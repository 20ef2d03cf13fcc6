/* Stands in for libFuzzer: gives the target each file that is named, once. */
#include "tests/fuzz/fuzz.h"
#include "util/file.h"

#define MAX_SIZE (1 << 20)

int main(int count, char **arguments)
{
	for (int i = 1; i < count; i++) {
		struct error error;
		char *bytes;
		size_t size;

		fprintf(stderr, "Running %s\n", arguments[i]);
		require(file_read(arguments[i], MAX_SIZE, &bytes, &size, &error) == 0);
		LLVMFuzzerTestOneInput((const uint8_t *)bytes, size);
		free(bytes);
	}
	return EXIT_SUCCESS;
}
