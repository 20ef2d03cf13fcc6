/* A JSON report, or two with a NUL between them, as `tally diff` reads and compares them. */
#include "report/compare.h"
#include "report/reader.h"
#include "tests/fuzz/fuzz.h"

static int read_next(struct input *input, struct snapshot *snapshot, struct error *error)
{
	char *text = input_text(input);
	int err = report_read(snapshot, scratch_file("report", text, strlen(text)), error);

	free(text);
	return err;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct snapshot before = { 0 }, after = { 0 }, changes = { 0 };
	struct input input = { bytes, size };
	struct error error = { "" };

	if (read_next(&input, &before, &error) ||
	    (input.size && read_next(&input, &after, &error)) ||
	    snapshot_compare(&changes, &before, &after, &error))
		require(*error.text);
	else
		for (enum format format = 0; format < FORMAT_COUNT; format++)
			write_report(&changes, format);
	snapshot_free(&changes);
	snapshot_free(&after);
	snapshot_free(&before);
	return 0;
}
