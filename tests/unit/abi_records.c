/* Records on their own: what enablers mean, and what damaged bytes decode to. */
#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/mman.h>

#include "abi/event.h"
#include "abi/notify.h"
#include "tests/unit/wire.h"

#define ROOM 8192
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

static void random_text(char *text, size_t longest, const char *alphabet, uint64_t *seed)
{
	size_t length = next_random(seed) % (longest + 1);

	for (size_t i = 0; i < length; i++)
		text[i] = alphabet[next_random(seed) % strlen(alphabet)];
	text[length] = '\0';
}

START_TEST(patterns_agree_with_fnmatch)
{
	uint64_t seed = 1;
	int matches = 0;

	for (int i = 0; i < 200000; i++) {
		char pattern[8], name[8];
		bool expected;

		random_text(pattern, 7, "aab**\\", &seed);
		random_text(name, 7, "aaab*\\", &seed);
		if (*pattern && pattern[strlen(pattern) - 1] == '\\')
			continue;
		expected = fnmatch(pattern, name, 0) == 0;
		matches += expected;
		if (abi_pattern_matches(pattern, name) != expected)
			ck_abort_msg("%s against %s", pattern, name);
	}
	ck_assert_int_gt(matches, 5000);
	ck_assert(!abi_pattern_matches("a?[b]*", "aab") && abi_pattern_matches("*\\", "a\\"));
}
END_TEST

START_TEST(many_stars_are_quick)
{
	char pattern[256] = "", name[4096] = "";

	for (size_t i = 0; i < 254; i++)
		pattern[i] = i % 2 ? 'a' : '*';
	pattern[254] = 'b';
	memset(name, 'a', sizeof(name) - 1);
	ck_assert(!abi_pattern_matches(pattern, name));
}
END_TEST

START_TEST(enablers_match_by_name_level_and_exclusion)
{
	static const char names[][TALLY_ABI_NAME_SIZE] = { "x", "demo:h*" };
	struct tally_abi_exclusion exclusion = { 2, names };
	struct tally_abi_event exact = { .name = "demo:hit" }, escaped = { .name = "a\\*" };
	struct tally_abi_event event = { .name = "demo:*", .loglevel = 6 };

	ck_assert(abi_event_matches(&event, "demo:hit", 14) &&
		  !abi_event_matches(&event, "x:y", 0));
	ck_assert(abi_event_matches(&escaped, "a\\*", 0) && !abi_event_matches(&escaped, "a*", 0));
	ck_assert(abi_event_excludes(&event, &exclusion, "demo:hit"));
	ck_assert(!abi_event_excludes(&event, &exclusion, "demo:miss"));
	ck_assert(!abi_event_excludes(&exact, &exclusion, "demo:hit"));
	for (int32_t level = 5; level <= 7; level++) {
		event.loglevel_type = TALLY_ABI_LOGLEVEL_RANGE;
		ck_assert(abi_event_matches(&event, "demo:hit", level) == (level <= 6));
		event.loglevel_type = TALLY_ABI_LOGLEVEL_SINGLE;
		ck_assert(abi_event_matches(&event, "demo:hit", level) == (level == 6));
	}
	event.loglevel = -1;
	ck_assert(abi_event_matches(&event, "demo:hit", 14));
	event.instrumentation = TALLY_ABI_SITE;
	ck_assert(!abi_event_matches(&event, "demo:hit", 14));
}
END_TEST

static const char exclusions[][TALLY_ABI_NAME_SIZE] = { "a*", "b" };

static const struct tally_abi_command samples[] = {
	{ 1, TALLY_ABI_COUNTER_EVENT, .event = {
		.instrumentation = TALLY_ABI_SITE,
		.name = "a:*",
		.dimension_count = 4,
		.dimensions = {
			{ TALLY_ABI_KEY_INTEGER, .argument = 5 },
			{ .token_count = 3, .tokens = {
				{ .type = TALLY_ABI_TOKEN_PROVIDER_NAME },
				{ TALLY_ABI_TOKEN_STRING, "::" },
				{ .type = TALLY_ABI_TOKEN_EVENT_NAME },
			} },
			{ .key_type = TALLY_ABI_KEY_INTEGER },
			{ .token_count = 1, .tokens = { { TALLY_ABI_TOKEN_STRING, "" } } },
		},
	} },
	{ 2, TALLY_ABI_COUNTER, .counter = {
		.arithmetic = TALLY_ABI_SATURATING,
		.sum_step = 100,
		.dimension_count = 4,
		.dimensions = {
			{ TALLY_ABI_KEY_INTEGER, 3, 10, 8, 9 },
			{ .size = 2 },
			{ TALLY_ABI_KEY_INTEGER, .size = 3 },
			{ .size = 4 },
		},
	} },
	{ 3, TALLY_ABI_COUNTER_CPU, .shard = { 84, 1 } },
	{ 4, TALLY_ABI_COUNTER_GLOBAL, .shard = { .size = 84 } },
	{ 5, TALLY_ABI_EXCLUSION, .exclusion = { 2, exclusions } },
	{ 6, TALLY_ABI_FILTER, .filter = { 5, 3, 9, "code" } },
	{ 7, TALLY_ABI_MAP, .map = { TALLY_ABI_COALESCE_HITS, TALLY_ABI_MAP_TROUBLES } },
	{ 8, TALLY_ABI_PATCH, .patch = { 3, 1ull << 40 } },
	{ 9, TALLY_ABI_RESOLVE, .resolve = { 3, 32, { 1, [31] = UINT64_MAX } } },
	{ 10, TALLY_ABI_DEFER, .defer = { 3 } },
};

START_TEST(a_copied_event_expands_its_keys)
{
	struct tally_abi_counter counter = samples[1].counter;
	struct tally_abi_event copy;
	char text[4], key[10];

	ck_assert_uint_eq(abi_event_text_size(&samples[0].event), sizeof(text));
	abi_event_copy(&copy, text, &samples[0].event);
	ck_assert_ptr_eq(copy.dimensions[1].tokens[1].text, text);
	ck_assert_int_eq(abi_key_expand(&copy.dimensions[1], "shop", "buy", key, sizeof(key)), 9);
	ck_assert_str_eq(key, "shop::buy");
	ck_assert_int_eq(abi_key_expand(&copy.dimensions[1], "shop", "sell", key, sizeof(key)),
			 -ENAMETOOLONG);
	ck_assert(abi_event_argument(&copy, 0) == 4 && abi_event_argument(&copy, 2) == 1);
	ck_assert(abi_event_fits(&copy, &counter));
	counter.dimensions[2].key_type = TALLY_ABI_KEY_TOKENS;
	ck_assert(!abi_event_fits(&copy, &counter));
}
END_TEST

START_TEST(counters_are_checked)
{
	struct tally_abi_counter counter = samples[1].counter;

	ck_assert_int_eq(abi_counter_check(&counter), 0);
	counter.sum_step = 1ll << 31;
	ck_assert_int_eq(abi_counter_check(&counter), -EINVAL);
	counter.bitness = TALLY_ABI_64_BITS;
	ck_assert_int_eq(abi_counter_check(&counter), 0);
	counter.dimensions[0].size = 9;
	ck_assert_int_eq(abi_counter_check(&counter), -EINVAL);
	counter.dimensions[0].size = TALLY_ABI_MAX_SLOTS / 24;
	ck_assert_int_eq(abi_counter_check(&counter), 0);
	counter.dimensions[0].size++;
	ck_assert_int_eq(abi_counter_check(&counter), -E2BIG);
	counter.dimensions[0].size = 1ull << 63;
	ck_assert_int_eq(abi_counter_check(&counter), -E2BIG);
}
END_TEST

START_TEST(every_result_survives_a_reply)
{
	struct tally_abi_reply reply = { .type = _i ? TALLY_ABI_FIELD_LIST_GET : TALLY_ABI_ENABLE };

	for (int result = -EHWPOISON; result < 3; result++) {
		abi_reply_set_result(&reply, result);
		ck_assert_int_eq(abi_reply_result(&reply), result);
	}
	reply.ret_code = 1;
	ck_assert_int_eq(abi_reply_result(&reply), -EPROTO);
}
END_TEST

/* A copy that ends where the memory does, so that reading past it is a crash. */
static const unsigned char *at_the_edge(const void *bytes, size_t size)
{
	static unsigned char *room;

	if (!room) {
		room = mmap(NULL, 2ul * ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		ck_assert_int_eq(mprotect(room, ROOM, PROT_READ | PROT_WRITE), 0);
	}
	return memcpy(room + ROOM - size, bytes, size);
}

/* Returns the new size. */
static size_t mutate(unsigned char *bytes, size_t size, uint64_t *seed)
{
	static const uint32_t words[] = { 0, 1, 2, 4, 5, 8, 9, 12, 4096, INT32_MAX, UINT32_MAX };

	for (uint64_t left = 1 + next_random(seed) % 3; left > 0 && size >= sizeof(*words);
	     left--) {
		size_t at = next_random(seed) % (size - sizeof(*words) + 1);

		if (next_random(seed) % 2)
			memcpy(bytes + at, &words[next_random(seed) % COUNT(words)],
			       sizeof(*words));
		else
			bytes[at] ^= (unsigned char)(1u << next_random(seed) % 8);
	}
	return size == 0 || next_random(seed) % 4 ? size : next_random(seed) % size;
}

static int decode(uint32_t version, const unsigned char *bytes, size_t payload_size,
		  struct tally_abi_command *command)
{
	struct abi_frame frame;

	abi_header_decode(version, bytes, command, &frame);
	return abi_command_decode(version, bytes,
				  at_the_edge(bytes + abi_header_size(version), payload_size),
				  payload_size, command);
}

/* What decoding accepts can be encoded, and that decodes to something that encodes the same. */
static bool is_stable(uint32_t version, struct tally_abi_command *command)
{
	unsigned char first[ROOM], second[ROOM];
	struct abi_frame frame;
	ssize_t size = abi_command_encode(version, command, first, &frame);

	return size > 0 && decode(version, first, frame.payload_size, command) == 0 &&
	       abi_command_encode(version, command, second, &frame) == size &&
	       memcmp(first, second, (size_t)size) == 0;
}

START_TEST(damaged_payloads_are_refused_or_sound)
{
	uint32_t version = 10 + (uint32_t)_i % 2;
	const struct tally_abi_command *sample = &samples[_i / 2];
	struct tally_abi_command command = *sample;
	uint64_t seed = (uint64_t)_i;
	int refused = 0;

	ck_assert(is_stable(version, &command));
	for (int i = 0; i < 20000; i++) {
		unsigned char bytes[ROOM];
		struct abi_frame frame;
		size_t size;

		abi_command_encode(version, sample, bytes, &frame);
		size = mutate(bytes + abi_header_size(version), frame.payload_size, &seed);
		if (decode(version, bytes, size, &command) != 0)
			refused++;
		else if (!is_stable(version, &command))
			ck_abort_msg("mutation %d", i);
	}
	ck_assert(refused > 1000 && refused < 19000);
}
END_TEST

START_TEST(damaged_notifications_are_refused_or_sound)
{
	static const struct abi_notification notifications[] = {
		{ TALLY_ABI_KEY, .key = { 1, 2, 3, 4, { 5, 6, 7 }, "key" } },
		{ TALLY_ABI_MODULE, .notice = { TALLY_ABI_MODULE, 1, 2, 3, "/lib/x.so" } },
	};
	uint32_t version = 10 + (uint32_t)_i % 2;
	uint64_t seed = (uint64_t)_i;
	int accepted = 0;

	for (int i = 0; i < 20000; i++) {
		unsigned char bytes[ROOM];
		struct abi_notification decoded;
		struct iovec parts[2];
		size_t size;

		abi_notification_encode(version, &notifications[_i / 2], bytes, parts);
		memcpy(bytes + parts[0].iov_len, parts[1].iov_base, parts[1].iov_len);
		size = mutate(bytes, parts[0].iov_len + parts[1].iov_len, &seed);
		if (abi_notification_decode(version, at_the_edge(bytes, size), size, &decoded) != 0)
			continue;
		accepted++;
		if (abi_notification_encode(version, &decoded, bytes, parts) != 0)
			ck_abort_msg("mutation %d", i);
	}
	ck_assert(accepted > 1000 && accepted < 19000);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, patterns_agree_with_fnmatch);
	tcase_add_test(tests, many_stars_are_quick);
	tcase_add_test(tests, enablers_match_by_name_level_and_exclusion);
	tcase_add_test(tests, a_copied_event_expands_its_keys);
	tcase_add_test(tests, counters_are_checked);
	tcase_add_loop_test(tests, every_result_survives_a_reply, 0, 2);
	tcase_add_loop_test(tests, damaged_payloads_are_refused_or_sound, 0, 2 * COUNT(samples));
	tcase_add_loop_test(tests, damaged_notifications_are_refused_or_sound, 0, 4);
}
