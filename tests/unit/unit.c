#include "tests/unit/unit.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TIMEOUT_SECONDS 120

static char scratch_root[] = "/dev/shm/tally-test-XXXXXX";
static char scratch[PATH_MAX];

const char *source_file(const char *name)
{
	static char path[PATH_MAX];
	const char *source = getenv("TALLY_SOURCE_DIR");

	snprintf(path, sizeof(path), "%s/%s", source ? source : ".", name);
	return path;
}

const char *shared_file(const char *name)
{
	static char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", source_file("../shared"), name);
	if (access(path, R_OK) != 0)
		skip_test("the public samples are not in ../shared");
	return path;
}

const char *scratch_dir(void)
{
	return scratch;
}

uint64_t next_random(uint64_t *state)
{
	uint64_t mixed = *state += 0x9e3779b97f4a7c15;

	mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
	mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
	return mixed ^ mixed >> 31;
}

static void make_scratch(void)
{
	snprintf(scratch, sizeof(scratch), "%s/XXXXXX", scratch_root);
	ck_assert_ptr_nonnull(mkdtemp(scratch));
	setenv("TALLY_DIR", scratch, 1);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

/* Returns whether the test failed. */
static int report(TestResult *result, int number)
{
	const char *message = tr_msg(result);
	const char *file = tr_lfile(result) ? tr_lfile(result) : program_invocation_short_name;

	if (tr_rtype(result) == CK_PASS) {
		printf("ok %d - %s:%d\n", number, file, tr_lno(result));
		return 0;
	}
	if (strncmp(message, UNIT_SKIP_PREFIX, strlen(UNIT_SKIP_PREFIX)) == 0) {
		printf("ok %d # %s\n", number, message);
		return 0;
	}
	printf("not ok %d - %s:%d: %s\n", number, file, tr_lno(result), message);
	return 1;
}

int main(void)
{
	Suite *suite = suite_create(program_invocation_short_name);
	TCase *tests = tcase_create("all");
	SRunner *runner = srunner_create(suite);
	TestResult **results;
	int failures = 0;

	if (!mkdtemp(scratch_root)) {
		perror(scratch_root);
		return EXIT_FAILURE;
	}
	tcase_set_timeout(tests, TIMEOUT_SECONDS);
	tcase_add_checked_fixture(tests, make_scratch, NULL);
	add_tests(tests);
	suite_add_tcase(suite, tests);
	srunner_run_all(runner, CK_SILENT);

	results = srunner_results(runner);
	printf("1..%d\n", srunner_ntests_run(runner));
	for (int i = 0; i < srunner_ntests_run(runner); i++)
		failures += report(results[i], i + 1);
	free(results);
	srunner_free(runner);
	nftw(scratch_root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
