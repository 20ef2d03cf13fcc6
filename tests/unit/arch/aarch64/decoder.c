/* Holds the decoder against the text that Capstone and objdump make of the same words. */
#include <capstone/capstone.h>
#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <unistd.h>

#include "probe/arch/aarch64/word.h"
#include "tests/unit/unit.h"
#include "util/alloc.h"

#define RANDOM_WORDS 200000
#define ORIGIN 0x10000000
#define MOST_OPERANDS 8

#define ORDERS "?(a)?(l)?([bh])"
#define ATOMICS "@(ld@(add|clr|eor|set|[su]max|[su]min)|swp)" ORDERS

struct line {
	uint64_t address;
	uint32_t word;
	const char *mnemonic;
	const char *operands;
	uint32_t named[MOST_OPERANDS]; /* the general registers, in order; zero for a zero register
					*/
	size_t named_count;
	uint32_t base;
};

#define expect(line, condition)                                                       \
	((condition) ? (void)0                                                        \
		     : ck_abort_msg("%08x %s %s: %s", (line)->word, (line)->mnemonic, \
				    (line)->operands, #condition))

static bool is(const struct line *line, const char *pattern)
{
	return fnmatch(pattern, line->mnemonic, FNM_EXTMATCH) == 0;
}

static void find_registers(struct line *line)
{
	for (const char *at = line->operands; *at && *at != '<' && *at != '/'; at++) {
		uint32_t named = 0;

		if (at > line->operands && (isalnum(at[-1]) || at[-1] == '_'))
			continue;
		if (strchr("wx", *at) && isdigit(at[1]))
			named = REGISTER(strtoul(at + 1, NULL, 10));
		else if (strncmp(at + (*at == 'w'), "sp", 2) == 0 &&
			 !isalnum(at[2 + (*at == 'w')]) && at[2] != '_')
			named = REGISTER(SP);
		else if (!strchr("wx", *at) || strncmp(at + 1, "zr", 2) != 0)
			continue;
		line->named[line->named_count++] = named;
		if (at > line->operands && at[-1] == '[' && *at != 'w')
			line->base |= named;
	}
}

static enum flow expected_flow(const struct line *line)
{
	static const char *const patterns[] = {
		[FLOW_SYSTEM_CALL] = "svc",
		[FLOW_CALL] = "bl",
		[FLOW_INDIRECT_CALL] = "blr*",
		[FLOW_BRANCH] = "@(b?(c).!(al|nv)|[ct]b?(n)z)",
		[FLOW_JUMP] = "b?(?(c).@(al|nv))",
		[FLOW_INDIRECT_JUMP] = "br?(a[ab]?(z))",
		[FLOW_RETURN] = "ret*",
		[FLOW_STOP] = "@(brk|hlt|udf)",
	};

	for (enum flow flow = FLOW_SYSTEM_CALL; flow <= FLOW_STOP; flow++)
		if (is(line, patterns[flow]))
			return flow;
	return FLOW_NEXT;
}

static void check_target(const struct line *line, const struct instruction *instruction)
{
	const char *last = strrchr(line->operands, ' ') ?: line->operands;
	bool is_literal = is(line, "@(ldr|ldrsw|prfm)") && !strchr(line->operands, '[');
	bool has_target = is_literal || is(line, "@(adr|bl)") || instruction_jumps(instruction);
	uint64_t target = strtoull(last + strspn(last, " #"), NULL, 16);

	if (is(line, "adr") && *line->operands == 'z')
		return;
	expect(line, has_target == (instruction->field != FIELD_NONE));
	expect(line, !has_target || target == instruction_target(instruction));
	expect(line, is(line, "adrp") == is_adrp(line->word));
	expect(line, !is_adrp(line->word) || target == adrp_target(line->word, line->address));
}

static uint32_t expected_writes(const struct line *line)
{
	const char *address = strrchr(line->operands, '[') ?: "";
	bool starts_with_general = line->named_count && strchr("wx", *line->operands);
	uint32_t written = strstr(address, "]!") || strstr(address, "], ") ? line->base : 0;

	if (is(line, ATOMICS))
		return line->named[1];
	if (is(line, "st?(l)x[rp]*"))
		return line->named[0];
	if (is(line,
	       "@(st*|?(c)cm[pn]|cmpp|tst|[ct]b?(n)z|b?(l)r*|ret*|rmif|setf*|cterm*|wf[ei]t)"))
		return written;
	if (starts_with_general || strncmp(line->operands, "sp,", 3) == 0)
		written |= line->named[0];
	if (starts_with_general && is(line, "@(ld?(n|x|ax)p?(sw)|casp*)"))
		written |= line->named[1];
	return written;
}

static void check_registers(const struct line *line)
{
	uint32_t written = registers_written(line->word), replaced = registers_replaced(line->word);
	uint32_t expected = expected_writes(line);

	expect(line, !(expected & ~written));
	expect(line, !(written & ~expected & REGISTER(SP)));
	expect(line, !replaced || (replaced == line->named[0] && replaced == expected));
	for (size_t i = replaced != 0; i < line->named_count; i++)
		expect(line, !(line->named[i] & ~registers_read(line->word) & ~REGISTER(SP)));
}

static void check_flags(const struct line *line, struct effects effects)
{
	bool reads = is(
		line,
		"@(b?(c).*|?(f)csel|cs@(inc|inv|neg)|cset?(m)|c@(inc|inv|neg)|?(f)ccm[pn]?(e)|@(adc|sbc|ngc)?(s))");
	bool compares = is(line, "@(?(c)cm[pn]|f?(c)cmp?(e)|tst)");

	expect(line, !reads || effects.flags_read);
	expect(line, !compares || effects.only_sets_flags);
	expect(line, !effects.flags_written || compares ||
			     is(line, "@(@(add|sub|and|bic|adc|sbc|neg|ngc)s|msr)"));
}

static void check_line(struct line line)
{
	struct instruction instruction;

	if (!instruction_decode((const uint8_t *)&line.word, WORD_SIZE, line.address,
				&instruction)) {
		expect(&line, is(&line, "@(eret*|drps|dcps?|hvc|smc|tcancel)"));
		return;
	}
	expect(&line, instruction.flow == expected_flow(&line));
	find_registers(&line);
	check_target(&line, &instruction);
	check_registers(&line);
	check_flags(&line, instruction_effects(&instruction, (const uint8_t *)&line.word));
}

/* Every other one is of the groups whose members are rare among random words. */
static uint32_t random_word(uint64_t *seed)
{
	static const uint32_t rare[][2] = {
		{ 0xfe9ff000, 0xd61f0000 }, { 0xffd8f000, 0xd5002000 }, { 0x3f007c00, 0x08007c00 },
		{ 0xfffff01f, 0xd503201f }, { 0xff1c0000, 0xd4000000 }, { 0x5f20fc00, 0x1e200000 },
		{ 0x000003ff, 0x000003ff }, { 0x0000001f, 0x0000001f },
	};
	uint32_t word = (uint32_t)(next_random(seed) >> 16);
	uint64_t choice = (next_random(seed) >> 16) % (2 * ARRAY_SIZE(rare));

	return choice < ARRAY_SIZE(rare) ? (word & ~rare[choice][0]) | rare[choice][1] : word;
}

START_TEST(random_words_read_as_capstone_has_them)
{
	size_t checked = 0;
	uint64_t seed = 1;
	cs_insn *text;
	csh capstone;

	ck_assert_int_eq(cs_open(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, &capstone), CS_ERR_OK);
	for (uint64_t i = 0; i < RANDOM_WORDS; i++) {
		uint32_t word = random_word(&seed);

		if (!cs_disasm(capstone, (const uint8_t *)&word, WORD_SIZE, ORIGIN + WORD_SIZE * i,
			       1, &text))
			continue;
		check_line((struct line){ text->address, word, text->mnemonic,
					  .operands = text->op_str });
		cs_free(text, 1);
		checked++;
	}
	cs_close(&capstone);
	ck_assert_uint_gt(checked, RANDOM_WORDS / 5);
}
END_TEST

/* Gives the number of instructions in it. */
static size_t check_listing(const char *options, const char *path)
{
	char *command = xasprintf("aarch64-linux-gnu-objdump %s '%s'", options, path);
	FILE *listing = popen(command, "r"); /* NOLINT(cert-env33-c): a fixed command */
	char text[512];
	size_t checked = 0;

	while (fgets(text, sizeof(text), listing)) {
		char *rest = text, *address = strsep(&rest, "\t"), *word = strsep(&rest, "\t");
		char *mnemonic = strsep(&rest, "\t\n"), *operands = strsep(&rest, "\t\n<");

		if (!mnemonic || !isalpha(*mnemonic))
			continue;
		*strchrnul(operands ?: mnemonic, strstr(operands ?: "", "//") ? '/' : 0) = 0;
		for (size_t length = operands ? strlen(operands) : 0;
		     length && operands[length - 1] == ' ';)
			operands[--length] = 0;
		check_line((struct line){ strtoull(address, NULL, 16),
					  (uint32_t)strtoul(word, NULL, 16), mnemonic,
					  .operands = operands ?: "" });
		checked++;
	}
	if (pclose(listing))
		skip_test("aarch64-linux-gnu-objdump is not installed");
	free(command);
	return checked;
}

/* It knows the later extensions too. */
START_TEST(random_words_read_as_objdump_has_them)
{
	char *path = xasprintf("%s/words", scratch_dir());
	FILE *file = fopen(path, "w");
	uint64_t seed = 2;

	for (size_t i = 0; i < RANDOM_WORDS; i++)
		fwrite(&(uint32_t){ random_word(&seed) }, WORD_SIZE, 1, file);
	ck_assert_int_eq(fclose(file), 0);
	ck_assert_uint_gt(check_listing("-D -b binary -m aarch64", path), RANDOM_WORDS / 5);
	free(path);
}
END_TEST

START_TEST(the_c_library_reads_as_objdump_has_it)
{
	const char *path = "/lib/aarch64-linux-gnu/libc.so.6";

	if (access(path, R_OK))
		path = "/usr/aarch64-linux-gnu/lib/libc.so.6";
	if (access(path, R_OK))
		skip_test("no C library for aarch64 is installed");
	ck_assert_uint_gt(check_listing("-d", path), RANDOM_WORDS);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, random_words_read_as_capstone_has_them);
	tcase_add_test(tests, random_words_read_as_objdump_has_them);
	tcase_add_test(tests, the_c_library_reads_as_objdump_has_it);
}
