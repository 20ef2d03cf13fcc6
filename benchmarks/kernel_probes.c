#include "benchmarks/kernel_probes.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/bpf.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "benchmarks/measure.h"

/* From Linux 6.6, which is newer than some systems' headers. */
#define ATTACH_UPROBE_MULTI 48

struct uprobe_link {
	uint32_t program, target, attach_type, flags;
	uint64_t path, offsets, semaphores, cookies;
	uint32_t count, probe_flags, pid, padding;
};

static int bpf(int command, void *attributes, size_t size)
{
	long result = syscall(SYS_bpf, command, attributes, size);

	return result < 0 ? -errno : (int)result;
}

/* counts[cookie]++ */
static int load_program(int counts)
{
	const struct bpf_insn code[] = {
		{ BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_get_attach_cookie },
		{ BPF_STX | BPF_MEM | BPF_W, BPF_REG_10, BPF_REG_0, -4, 0 },
		{ BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_2, BPF_REG_10, 0, 0 },
		{ BPF_ALU64 | BPF_ADD, BPF_REG_2, 0, 0, -4 },
		{ BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_FD, 0, counts },
		{ 0 },
		{ BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_map_lookup_elem },
		{ BPF_JMP | BPF_JEQ, BPF_REG_0, 0, 2, 0 },
		{ BPF_ALU64 | BPF_MOV, BPF_REG_1, 0, 0, 1 },
		{ BPF_STX | BPF_ATOMIC | BPF_DW, BPF_REG_0, BPF_REG_1, 0, 0 },
		{ BPF_ALU64 | BPF_MOV, BPF_REG_0, 0, 0, 0 },
		{ BPF_JMP | BPF_EXIT, 0, 0, 0, 0 },
	};
	union bpf_attr load;

	memset(&load, 0, sizeof(load));
	load.prog_type = BPF_PROG_TYPE_KPROBE;
	load.expected_attach_type = ATTACH_UPROBE_MULTI;
	load.insns = (uintptr_t)code;
	load.insn_cnt = ARRAY_SIZE(code);
	load.license = (uintptr_t) "Dual MIT/GPL";
	return bpf(BPF_PROG_LOAD, &load, sizeof(load));
}

static int make_counts(uint32_t count)
{
	union bpf_attr map;

	memset(&map, 0, sizeof(map));
	map.map_type = BPF_MAP_TYPE_ARRAY;
	map.key_size = sizeof(uint32_t);
	map.value_size = sizeof(uint64_t);
	map.max_entries = count;
	return bpf(BPF_MAP_CREATE, &map, sizeof(map));
}

int kernel_probes_attach(struct kernel_probes *probes, const struct module *file,
			 const uint64_t *addresses, uint32_t count)
{
	uint64_t *offsets = xcalloc(count, sizeof(*offsets));
	uint64_t *cookies = xcalloc(count, sizeof(*cookies));
	struct uprobe_link link = {
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)file->path,
		.offsets = (uintptr_t)offsets,
		.cookies = (uintptr_t)cookies,
		.count = count,
	};

	for (uint32_t i = 0; i < count; i++) {
		offsets[i] = (uint64_t)((const uint8_t *)module_bytes(file, addresses[i], 1) -
					file->image);
		cookies[i] = i;
	}
	probes->counts = make_counts(count);
	probes->program = probes->counts < 0 ? probes->counts : load_program(probes->counts);
	link.program = (uint32_t)probes->program;
	probes->link =
		probes->program < 0 ? probes->program : bpf(BPF_LINK_CREATE, &link, sizeof(link));
	free(offsets);
	free(cookies);
	if (probes->link >= 0)
		return 0;
	kernel_probes_detach(probes);
	return probes->link;
}

uint64_t kernel_probes_hits(const struct kernel_probes *probes, uint32_t index)
{
	union bpf_attr lookup;
	uint64_t hits = 0;

	memset(&lookup, 0, sizeof(lookup));
	lookup.map_fd = (uint32_t)probes->counts;
	lookup.key = (uintptr_t)&index;
	lookup.value = (uintptr_t)&hits;
	if (bpf(BPF_MAP_LOOKUP_ELEM, &lookup, sizeof(lookup)) != 0)
		err(EXIT_FAILURE, "cannot read the kernel's counts");
	return hits;
}

void kernel_probes_detach(const struct kernel_probes *probes)
{
	const int fds[] = { probes->link, probes->program, probes->counts };

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
}

struct module *private_copy(const char *path)
{
	char *copy = xasprintf("%s/%s", measure_scratch_dir(), basename(path));
	int from = open(path, O_RDONLY | O_CLOEXEC);
	int to = open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0700);
	struct module *module;
	struct error error;
	ssize_t sent;

	while ((sent = sendfile(to, from, NULL, INT_MAX)) > 0)
		continue;
	if (sent < 0)
		err(EXIT_FAILURE, "cannot copy %s", path);
	close(from);
	close(to);
	if (module_open_path(copy, &module, &error) != 0 ||
	    module_read_symbols(module, &error) != 0)
		errx(EXIT_FAILURE, "%s", error.text);
	free(copy);
	return module;
}
