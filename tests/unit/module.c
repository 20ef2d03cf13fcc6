#include "probe/elf/module.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probe/patch/exits.h"
#include "probe/patch/planner.h"
#include "probe/patch/refusals.h"
#include "probe/patch/system_calls.h"
#include "tests/unit/unit.h"

#define DAMAGE_ROUNDS 600
#define SMALL_LIBRARY "libz.so.1"

static struct error error;

static struct module *open_library(const char *name)
{
	void *handle = dlopen(name, RTLD_LAZY);
	struct module *module = NULL;
	struct link_map *link;

	ck_assert_ptr_nonnull(handle);
	ck_assert_int_eq(dlinfo(handle, RTLD_DI_LINKMAP, &link), 0);
	ck_assert_msg(!module_open_path(link->l_name, &module, &error) &&
			      !module_read_symbols(module, &error),
		      "%s", error.text);
	return module;
}

static uint8_t *copy_image(const struct module *module)
{
	return memcpy(xcalloc(module->image_size, 1), module->image, module->image_size);
}

static int open_image(const void *image, size_t size, struct module **module)
{
	int fd = memfd_create("image", MFD_CLOEXEC);
	int result;

	ck_assert_int_eq(write(fd, image, size), (ssize_t)size);
	result = module_open(fd, "the-file", module, &error);
	close(fd);
	if (result)
		ck_assert_ptr_nonnull(strstr(error.text, "the-file"));
	return result;
}

/* In its default version, or else in an older one. */
static const struct module_function *find(const struct module *module, const char *name, bool old)
{
	vector_each(function, &module->functions)
		if (!strcmp(function->name, name) && function->hidden_version == old)
			return function;
	ck_abort_msg("no function %s", name);
	abort();
}

START_TEST(a_library_has_versions_and_ifuncs)
{
	struct module *libc = open_library("libc.so.6");

	ck_assert_str_eq(libc->soname, "libc.so.6");
	ck_assert(find(libc, "memcpy", false)->ifunc);
	ck_assert_str_eq(find(libc, "pthread_create", false)->version, "GLIBC_2.34");
	ck_assert_str_ne(find(libc, "pthread_create", true)->version, "GLIBC_2.34");
	ck_assert(!libc->is_static && !libc->is_go && !libc->has_text_relocations);
	module_close(libc);
}
END_TEST

START_TEST(a_program_has_imports_and_local_functions)
{
	struct module *self = NULL;
	const char *library = NULL;

	ck_assert_int_eq(module_open_path("/proc/self/exe", &self, &error), 0);
	ck_assert_int_eq(module_read_symbols(self, &error), 0);
	ck_assert_ptr_nonnull(strstr(self->interpreter, "ld-linux"));
	ck_assert_uint_gt(self->needed.count, 0);
	ck_assert(!find(self, "add_tests", false)->exported);
	vector_each(import, &self->imports)
		if (strcmp(import->name, "memfd_create") == 0)
			library = import->library;
	ck_assert_pstr_eq(library, "libc.so.6");
	module_close(self);
}
END_TEST

START_TEST(section_headers_are_not_needed)
{
	struct module *whole = open_library(SMALL_LIBRARY), *bare = NULL;
	Elf64_Ehdr *header = (Elf64_Ehdr *)copy_image(whole);
	struct point_request request = { .address = find(whole, "deflate", false)->address };
	struct table_builder table = { 0 };
	size_t exported = 0;

	header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
	ck_assert_int_eq(open_image(header, whole->image_size, &bare), 0);
	ck_assert_int_eq(plan_patches(bare, &request, 1, &table, &error), 0);
	ck_assert_pstr_eq(request.refusal, NULL);
	vector_each(function, &whole->functions)
		exported += function->exported;
	ck_assert_uint_eq(bare->functions.count, exported);
	table_builder_free(&table);
	module_close(bare);
	module_close(whole);
	free(header);
}
END_TEST

START_TEST(other_files_are_named_for_what_they_are)
{
	struct module *library = open_library(SMALL_LIBRARY), *module;
	Elf64_Ehdr *header = (Elf64_Ehdr *)copy_image(library);

	ck_assert_int_eq(open_image("#!/bin/sh\n", 10, &module), -ENOEXEC);
	ck_assert_int_eq(open_image("", 0, &module), -ENOEXEC);
	ck_assert_int_eq(module_open_path("/", &module, &error), -ENOEXEC);
	ck_assert_int_eq(module_open_path("/no/such/file", &module, &error), -ENOENT);
	header->e_machine = EM_RISCV;
	ck_assert_int_eq(open_image(header, library->image_size, &module), -EOPNOTSUPP);
	header->e_ident[EI_CLASS] = ELFCLASS32;
	ck_assert_int_eq(open_image(header, library->image_size, &module), -EOPNOTSUPP);
	ck_assert_str_eq(error.text, "the-file is 32-bit code");
	module_close(library);
	free(header);
}
END_TEST

START_TEST(a_truncated_file_is_damaged)
{
	struct module *library = open_library(SMALL_LIBRARY), *module;

	for (size_t size = library->image_size - 1; size >= SELFMAG; size = size * 7 / 8)
		ck_assert_int_eq(open_image(library->image, size, &module), -EBADMSG);
	module_close(library);
}
END_TEST

/* Gives how many requests were taken. */
static size_t plan_some(struct module *module, uint64_t *seed)
{
	VECTOR(struct point_request) requests = { 0 };
	struct table_builder table = { 0 };
	function_exits_t exits = { 0 };
	size_t taken;

	if (module_read_symbols(module, &error))
		return 0;
	vector_each(function, &module->functions) {
		if (next_random(seed) % 8)
			continue;
		vector_push(&requests, (struct point_request){ .address = function->address });
		find_function_exits(module, function->address, &exits);
	}
	vector_each(exit, &exits)
		vector_push(&requests,
			    (struct point_request){ .address = exit->address, .kind = POINT_EXIT });
	plan_patches(module, requests.items, requests.count, &table, &error);
	taken = table.points.count;
	table_builder_free(&table);
	vector_free(&requests);
	vector_free(&exits);
	return taken;
}

/* Spoils one section, or the headers before the first or after the last. */
static void spoil(const struct module *original, uint8_t *image, uint64_t *seed)
{
	size_t choice = next_random(seed) % (original->sections.count + 1);
	uint64_t start = original->header->e_shoff, size = original->image_size - start;

	if (choice < original->sections.count) {
		const Elf64_Shdr *header = original->sections.items[choice].header;

		start = header->sh_offset;
		size = choice ? header->sh_size : original->sections.items[1].header->sh_offset;
	}
	for (uint64_t left = 1 + next_random(seed) % (2 + size / 64); size && left; left--)
		image[(start + next_random(seed) % size) % original->image_size] =
			(uint8_t)next_random(seed);
}

START_TEST(a_spoilt_file_is_refused_or_planned)
{
	struct module *original = open_library(SMALL_LIBRARY);
	size_t refused = 0, taken = 0;
	uint64_t seed = 1;

	for (unsigned round = 0; round < DAMAGE_ROUNDS; round++) {
		uint8_t *image = copy_image(original);
		struct module *module = NULL;

		spoil(original, image, &seed);
		if (open_image(image, original->image_size, &module))
			refused++;
		else
			taken += plan_some(module, &seed);
		module_close(module);
		free(image);
	}
	ck_assert_uint_gt(refused, 0);
	ck_assert_uint_gt(taken, 0);
	module_close(original);
}
END_TEST

START_TEST(nothing_is_patched_under_text_relocations)
{
	struct module *library = open_library(SMALL_LIBRARY), *module = NULL;
	uint8_t *image = copy_image(library);
	Elf64_Dyn *first = (Elf64_Dyn *)(image + module_segment(library, PT_DYNAMIC)->p_offset);
	struct point_request request = { .address = find(library, "deflate", false)->address };
	struct table_builder table = { 0 };

	*first = (Elf64_Dyn){ .d_tag = DT_TEXTREL };
	ck_assert_int_eq(open_image(image, library->image_size, &module), 0);
	ck_assert_int_eq(plan_patches(module, &request, 1, &table, &error), 0);
	ck_assert_pstr_eq(request.refusal, REFUSAL_TEXT_RELOCATIONS);
	ck_assert_uint_eq(table.patches.count, 0);
	module_close(module);
	module_close(library);
	free(image);
}
END_TEST

START_TEST(libc_gives_up_its_ways_to_start_a_process)
{
	const uint32_t numbers[] = {
		SYS_clone3, SYS_clone, SYS_execve, SYS_execveat,
#ifdef SYS_vfork
		SYS_vfork,
#endif
	};
	struct module *libc = open_library("libc.so.6");
	VECTOR(struct point_request) requests = { 0 };
	struct table_builder table = { 0 };
	system_call_sites_t sites = { 0 };
	unsigned seen = 0;

	ck_assert_int_eq(find_system_calls(libc, numbers, ARRAY_SIZE(numbers), &sites, &error), 0);
	vector_each(site, &sites) {
		vector_push(&requests, (struct point_request){ .address = site->address,
							       .kind = POINT_SYSCALL });
		for (unsigned i = 0; i < ARRAY_SIZE(numbers); i++)
			seen |= (unsigned)(numbers[i] == site->number) << i;
	}
	/* On some processors only later releases of glibc use the first. */
	ck_assert_uint_eq(seen | 1, (1u << ARRAY_SIZE(numbers)) - 1);
	vector_push(&requests,
		    (struct point_request){ .address = find(libc, "vfork", false)->address });
	vector_push(&requests,
		    (struct point_request){ .address = find(libc, "execve", false)->address });
	ck_assert_int_eq(plan_patches(libc, requests.items, requests.count, &table, &error), 0);
	vector_each(request, &requests)
		ck_assert_pstr_eq(request->refusal, NULL);
	table_builder_free(&table);
	vector_free(&requests);
	vector_free(&sites);
	module_close(libc);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_library_has_versions_and_ifuncs);
	tcase_add_test(tests, a_program_has_imports_and_local_functions);
	tcase_add_test(tests, section_headers_are_not_needed);
	tcase_add_test(tests, other_files_are_named_for_what_they_are);
	tcase_add_test(tests, a_truncated_file_is_damaged);
	tcase_add_test(tests, a_spoilt_file_is_refused_or_planned);
	tcase_add_test(tests, nothing_is_patched_under_text_relocations);
	tcase_add_test(tests, libc_gives_up_its_ways_to_start_a_process);
}
