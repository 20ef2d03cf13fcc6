#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "probe/rule/rule.h"
#include "tests/unit/unit.h"

static struct rule_set set;
static struct error error;

static const struct rule *add(const char *text)
{
	ck_assert_msg(!rule_set_add(&set, text, &error), "%s", error.text);
	return &set.rules.items[set.rules.count - 1];
}

static void print_place(FILE *out, const struct place *place)
{
	static const char *const kinds[] = { "entry", "return",	 "offset",
					     "line",  "pattern", "marker" };
	const struct pattern *parts[] = { &place->module, &place->provider, &place->name };

	fputs(kinds[place->kind], out);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (parts[i]->text)
			fprintf(out, " %c%c%s", "mpn"[i], parts[i] -> is_glob ? '~' : '=',
				parts[i]->text);
	if (place->source)
		fprintf(out, " %s%s", place->default_version ? "@@" : "@", place->source);
	if (place->number)
		fprintf(out, " %" PRIu64, place->number);
	if (place->line_pattern)
		fprintf(out, " ;%s", place->line_pattern);
}

static const char *const places[][3] = {
	{ "malloc", "malloc", "entry n=malloc" },
	{ "\xef\xbb\xbf  malloc \r\n", "malloc", "entry n=malloc" },
	{ "sqlite3_*", "sqlite3", "entry n~sqlite3_*" },
	{ "*", "calls", "entry n~*" },
	{ "if", "if", "entry n=if" },
	{ "time time", "time", "entry n=time" },
	{ "my-map.1=f[ab]", "my-map.1", "entry n~f[ab]" },
	{ "n = f", "n", "entry n=f" },
	{ "f@app.c", "f_app_c", "entry n=f @app.c" },
	{ "memcpy@@GLIBC_2.14", "memcpy_GLIBC_2_14", "entry n=memcpy @@GLIBC_2.14" },
	{ "f:3", "f_3", "line n=f 3" },
	{ "f:3@a.c", "f_3_a_c", "line n=f @a.c 3" },
	{ "f@a.c:3", "f_a_c_3", "line n=f @a.c 3" },
	{ "f+0x10", "f_0x10", "offset n=f 16" },
	{ "f%return", "f_return", "return n=f" },
	{ "f;sum+=*,x", "f_sum_x", "pattern n=f ;sum+=*,x" },
	{ "lib/c++/a.cc:12", "lib_c_a_cc_12", "line @lib/c++/a.cc 12" },
	{ "7z.c:1", "calls_7z_c_1", "line @7z.c 1" },
	{ "app.c;sum+=*", "app_c_sum", "pattern @app.c ;sum+=*" },
	{ "\"my app.c\";\"a = \\*b;\"", "my_app_c_a_b", "pattern @my app.c ;a = \\*b;" },
	{ "elf:libc.so*:str*", "str", "entry m~libc.so* n~str*" },
	{ "elf:libz.so:*", "libz_so", "entry m=libz.so n~*" },
	{ "elf:./a\\:b:a.c:3", "a_c_3", "line m=./a:b @a.c 3" },
	{ "elf::parse", "elf_parse", "entry n=elf::parse" },
	{ "ns::f:2", "ns_f_2", "line n=ns::f 2" },
	{ "\"operator new[]\"", "operator_new", "entry n=operator new[]" },
	{ "\"f(char*)\"*", "f_char", "entry n~f(char\\*)*" },
	{ "operator==", "operator", "entry n=operator==" },
	{ "A::operator[]", "A_operator", "entry n=A::operator[]" },
	{ "A::operator+%return", "A_operator_return", "return n=A::operator+" },
	{ "map<int,char>::at", "map_int_char_at", "entry n=map<int,char>::at" },
	{ "sdt:python:function__*", "python_function", "marker p=python n~function__*" },
	{ "sdt:libstdc++*:*:throw", "throw", "marker m~libstdc++* p~* n=throw" },
};

START_TEST(places_are_parsed_and_name_their_maps)
{
	const struct rule *rule = add(places[_i][0]);
	char text[200];
	FILE *out = fmemopen(text, sizeof(text), "w");

	print_place(out, &rule->place);
	fclose(out);
	ck_assert_str_eq(text, places[_i][2]);
	ck_assert_str_eq(rule->map, places[_i][1]);
	rule_set_free(&set);
}
END_TEST

static void print_type(FILE *out, const struct type_name *type)
{
	if (type->name)
		fputs(type->name, out);
	else
		fprintf(out, "%c%d", type->is_signed ? 's' : 'u', 8 * type->size);
	fprintf(out, "%.*s", type->pointers, "********");
}

/* In prefix form, with each operator as the rule spelt it. */
static void print_tree(FILE *out, const char *text, const struct expression *node)
{
	if (node->kind == EXPRESSION_NUMBER) {
		fprintf(out, "%" PRIu64, node->number);
		print_type(out, &node->type);
		return;
	}
	fputs(node->operand_count ? "(" : "", out);
	if (node->kind == EXPRESSION_CAST)
		print_type(out, &node->type);
	else if (node->text)
		fputs(node->text, out);
	else
		fprintf(out, "%.*s", (int)(node->token.end - node->token.start),
			text + node->token.start);
	for (unsigned i = 0; i < node->operand_count; i++) {
		fputc(' ', out);
		print_tree(out, text, node->operands[i]);
	}
	fputs(node->operand_count ? ")" : "", out);
}

static const char *const expressions[][2] = {
	{ "a - b - c", "(- (- a b) c)" },
	{ "a || b && c | d ^ e & f == g < h << i + j * k",
	  "(|| a (&& b (| c (^ d (& e (== f (< g (<< h (+ i (* j k))))))))))" },
	{ "a % b >> c >= d != e", "(!= (>= (>> (% a b) c) d) e)" },
	{ "a ? b : c ? d : e", "(? a b (? c d e))" },
	{ "-~!*&a", "(- (~ (! (* (& a)))))" },
	{ "*r->v[2].x", "(* (x ([ (v (-> r)) 2s32)))" },
	{ "*(const unsigned short int *)(arg0 + 8)", "(* (u16* (+ arg0 8s32)))" },
	{ "((struct item *)arg0)->id", "(id (-> (item* arg0)))" },
	{ "(item_t **)a", "(item_t** a)" },
	{ "(count_t)a", "(count_t a)" },
	{ "(a * b) - (c) - (size_t)-1", "(- (- (* a b) c) (u64 (- 1s32)))" },
	{ "(n) sum arg0", "n" },
	{ "sum > time hist key", "(> sum time)" },
	{ "str(arg1, 8) == \"a\\x41\\101\\\"\"", "(== (str arg1 8s32) aAA\")" },
	{ "'\\n' + 'a'", "(+ 10s32 97s32)" },
	{ "0xffffffff + 4294967295 + 010u + 0b11L",
	  "(+ (+ (+ 4294967295u32 4294967295s64) 8u32) 3s64)" },
	{ "18446744073709551615", "18446744073709551615u64" },
	{ "a ? ns::b : c", "(? a ns::b c)" },
};

START_TEST(expressions_follow_c)
{
	char text[200];
	FILE *out;

	snprintf(text, sizeof(text), "f if %s", expressions[_i][0]);

	const struct rule *rule = add(text);

	out = fmemopen(text, sizeof(text), "w");
	print_tree(out, rule->text, rule->filter);
	fclose(out);
	ck_assert_str_eq(text, expressions[_i][1]);
	rule_set_free(&set);
}
END_TEST

/* The rule, the marks under it, and a part of the message. */
static const char *const mistakes[][3] = {
	{ "ust:app", "       ^", "as in ust:PROVIDER:NAME" },
	{ "ust:a:b:c", "       ^", "is written ust:PROVIDER:NAME" },
	{ "sdt:python", "          ^", "sdt:PROVIDER:NAME" },
	{ "sdt:a:b:c:d", "         ^", "sdt:[MODULE:]PROVIDER:NAME" },
	{ "elf:libc.so.6", "             ^", "elf:MODULE:FUNC" },
	{ "python:line", "       ^~~~", "a marker is written" },
	{ "a.c:0", "    ^", "count from 1" },
	{ "*.c:3", "^~~", "cannot be a glob" },
	{ "f:99999999999", "  ^~~~~~~~~~~", "too large" },
	{ "f%retrun", " ^~~~~~~", "%return" },
	{ "f+4%return", "   ^", "only one" },
	{ "f;", "  ^", "a pattern" },
	{ "malloc,", "       ^", "expected a place" },
	{ "\"f", "^", "never closed" },
	{ "operator new", "         ^~~", "double quotes" },
	{ "f summ arg0", "  ^~~~", "did you mean 'sum'" },
	{ "f sum", "     ^", "expected an expression" },
	{ "f sum a hist b", "        ^~~~", "only one of" },
	{ "f if a = 1", "       ^", "==" },
	{ "f if (a", "       ^", "expected ')'" },
	{ "f if a > 1.5", "         ^", "whole number" },
	{ "f if 089", "     ^~~", "whole number" },
	{ "f if 99999999999999999999", "     ^~~~~~~~~~~~~~~~~~~~", "64 bits" },
	{ "f if comm == 'sh'", "             ^~~~", "double quotes" },
	{ "f if \"\\q\"", "      ^", "unknown escape" },
	{ "f if (double)a", "      ^~~~~~", "floating-point" },
	{ "f if (short long)a", "      ^~~~~~~~~~", "no such type" },
	{ "f by a=x, a=y", "          ^", "in use" },
	{ "f by event=x", "     ^~~~~", "in use" },
	{ "f by a,b,c,d,e,f,g,h", "                   ^", "at most 7" },
	{ "f key x", "      ^", "double quotes" },
	{ "f key \"{name}\"", "       ^~~~~~", "{event_name}" },
	{ "a.c:3 time", "      ^~~~", "time to PLACE" },
	{ "\"\xe6\x97\xa5\" x", "     ^", "expected except" },
};

START_TEST(mistakes_get_a_caret)
{
	char ending[200];

	ck_assert_int_eq(rule_set_add(&set, mistakes[_i][0], &error), -EINVAL);
	ck_assert_msg(strstr(error.text, mistakes[_i][2]), "%s", error.text);
	snprintf(ending, sizeof(ending), "\n    %s\n    %s", mistakes[_i][0], mistakes[_i][1]);
	ck_assert_str_eq(strchr(error.text, '\n'), ending);
	ck_assert_uint_eq(set.rules.count, 0);
}
END_TEST

START_TEST(all_clauses_together)
{
	const struct rule *rule = add(
		"m=sdt:p:* except a*, b except c if pid key \"x\\{{provider_name}{event_name}\" by name=str(arg1), r->id, le time to done");

	ck_assert_uint_eq(rule->exclusions.count, 3);
	ck_assert_uint_eq(rule->key.token_count, 3);
	ck_assert_str_eq(rule->key.tokens[0].text, "x{");
	ck_assert_uint_eq(rule->key.tokens[1].type, TALLY_ABI_TOKEN_PROVIDER_NAME);
	ck_assert_uint_eq(rule->key.tokens[2].type, TALLY_ABI_TOKEN_EVENT_NAME);
	ck_assert_uint_eq(rule->labels.count, 4);
	ck_assert_str_eq(rule->labels.items[0].name, "event");
	ck_assert_str_eq(rule->labels.items[1].name, "name");
	ck_assert_str_eq(rule->labels.items[2].name, "r_id");
	ck_assert_str_eq(rule->labels.items[3].name, "le_2");
	ck_assert_int_eq(rule->action, RULE_TIME_TO);
	ck_assert_int_eq(rule->end.kind, PLACE_MARKER);
	ck_assert_str_eq(rule->end.provider.text, "p");
	ck_assert_str_eq(rule->end.name.text, "done");
	rule_set_free(&set);
}
END_TEST

START_TEST(a_list_is_several_rules)
{
	add("malloc, heap=calloc,realloc sum arg0");
	ck_assert_uint_eq(set.rules.count, 3);
	ck_assert_str_eq(set.rules.items[0].map, "malloc");
	ck_assert_str_eq(set.rules.items[2].map, "heap");
	ck_assert_uint_eq(set.rules.items[2].leader, 1);
	vector_each(rule, &set.rules)
		ck_assert_int_eq(rule->action, RULE_SUM);
	rule_set_free(&set);
}
END_TEST

START_TEST(only_a_name_shares_a_map)
{
	add("malloc");
	ck_assert_str_eq(add("malloc hist arg0")->map, "malloc_2");
	add("m=f by arg0");
	ck_assert_uint_eq(add("m=g by arg0=arg1 sum arg2")->leader, 2);
	ck_assert_int_eq(rule_set_add(&set, "n=h,m=h by arg1", &error), -EINVAL);
	ck_assert_ptr_nonnull(strstr(error.text, "other labels"));
	ck_assert_int_eq(rule_set_add(&set, "malloc_2=f time", &error), -EINVAL);
	ck_assert_ptr_nonnull(strstr(error.text, "a histogram of times"));
	ck_assert_uint_eq(set.rules.count, 4);
	ck_assert_uint_eq(set.maps.entries.count, 3);
	rule_set_free(&set);
}
END_TEST

static void expect_refusal_of_many(const char *piece, size_t count, const char *message)
{
	static char text[2 * RULE_MAX_LENGTH];
	char *end = stpcpy(text, "f if ");

	while (count--)
		end = stpcpy(end, piece);
	stpcpy(end, "1");
	ck_assert_int_lt(rule_set_add(&set, text, &error), 0);
	ck_assert_msg(strstr(error.text, message), "%s", error.text);
	ck_assert_uint_lt(strlen(error.text), 400);
}

START_TEST(size_is_limited)
{
	expect_refusal_of_many("(", 5000, "nested too deeply");
	expect_refusal_of_many("!", 5000, "nested too deeply");
	expect_refusal_of_many("1?1:", 2000, "nested too deeply");
	expect_refusal_of_many("a[", 5000, "nested too deeply");
	expect_refusal_of_many("1+", 5000, "too long");
	expect_refusal_of_many(" ", RULE_MAX_LENGTH, "at most");
}
END_TEST

START_TEST(random_text_is_taken_or_refused)
{
	static const char *const pieces[] = {
		"f",	    " ",    " if ",    " by ", " key ", " time ", " to ",
		" except ", "sdt:", "elf:",    ":",    "::",	"@",	  "%",
		"+",	    ";",    ",",       "\"",   "'",	"\\",	  "(",
		")",	    "[",    "]",       "*",    "?",	"=",	  "1",
		".",	    "->",   "int ",    "\x1b", "\xff",	"{",	  "{event_name}",
		"operator", "<",    "struct ",
	};
	uint64_t state = 1;
	size_t taken = 0;

	for (int round = 0; round < 30000; round++) {
		char text[400], *end = stpcpy(text, round % 2 ? "f if " : "");

		for (uint64_t count = next_random(&state) % 12; count; count--)
			end = stpcpy(end, pieces[next_random(&state) % ARRAY_SIZE(pieces)]);
		if (rule_set_add(&set, text, &error))
			ck_assert_msg(!strchr(error.text, '\x1b') && !set.rules.count, "%s", text);
		taken += set.rules.count;
		rule_set_free(&set);
	}
	ck_assert_uint_gt(taken, 1000);
}
END_TEST

START_TEST(a_quoted_name_reads_back)
{
	static const char *const names[] = {
		"f", "a::~b", "f(char*, int)", "a\"b\\", "x=y", "a@b:1"
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		char *quoted = place_quote(names[i]);
		const struct place *place = &add(quoted)->place;

		ck_assert(!place->name.is_glob);
		ck_assert_str_eq(place->name.text, names[i]);
		free(quoted);
	}
	rule_set_free(&set);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, places_are_parsed_and_name_their_maps, 0, ARRAY_SIZE(places));
	tcase_add_loop_test(tests, expressions_follow_c, 0, ARRAY_SIZE(expressions));
	tcase_add_loop_test(tests, mistakes_get_a_caret, 0, ARRAY_SIZE(mistakes));
	tcase_add_test(tests, all_clauses_together);
	tcase_add_test(tests, a_list_is_several_rules);
	tcase_add_test(tests, only_a_name_shares_a_map);
	tcase_add_test(tests, size_is_limited);
	tcase_add_test(tests, random_text_is_taken_or_refused);
	tcase_add_test(tests, a_quoted_name_reads_back);
}
