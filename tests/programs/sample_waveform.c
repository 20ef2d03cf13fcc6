/* sample_waveform OUT STEPS SIGNALS [kill]: every kind of row, odd names, and signals that come
 * late. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "timeline/waveform.h"
#include "util/alloc.h"

static void add_odd_names(struct waveform *waveform)
{
	static const char *const names[] = {
		"a b",	"a_b",	 "a.b", "a:b",	    "a_b~2",	       "a[3:0]", "a(3_0)",	 "",
		"$end", "-dash", "\\x", "<&]]>\"'", "\n#5\x1b[2J\xff", "{x}",	 "\u00e9\uffff",
	};
	char wide[3000] = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		waveform_set_integer(
			waveform, waveform_declare(waveform, "odd", names[i], WAVEFORM_INTEGER), i);
	memset(wide, '\1', sizeof(wide) - 1);
	waveform_set_text(waveform, waveform_declare(waveform, "@ x/$end", wide, WAVEFORM_TEXT),
			  wide, strlen(wide));
}

static void add_steps(struct waveform *waveform, uint64_t steps, uint64_t signals)
{
	struct waveform_signal *state = waveform_declare(waveform, "a/b", "early", WAVEFORM_STATES);
	struct waveform_signal *count = waveform_declare(waveform, "a", "count", WAVEFORM_INTEGER);
	struct waveform_signal *level = waveform_declare(waveform, "a", "level", WAVEFORM_ANALOG);
	struct waveform_signal *text = waveform_declare(waveform, "a", "text", WAVEFORM_TEXT);
	static const char words[] = "<a b>\\ \xff\n";

	for (uint64_t step = 1; step <= steps; step++) {
		waveform_advance(waveform, 1000 * step);
		waveform_set_state(waveform, state, (enum waveform_state) "zxuw-10"[step % 7]);
		waveform_set_integer(waveform, count, UINT64_MAX >> step % 64);
		waveform_set_analog(waveform, level, (double)(step * step % 101) / 4 - 5);
		waveform_set_text(waveform, text, words, 1 + step % strlen(words));
		if (step <= signals)
			waveform_set_integer(
				waveform, waveform_declare(waveform, "late", "n", WAVEFORM_SIGNED),
				step);
	}
	waveform_rename(state, "state");
	waveform_advance(waveform, 1000 * (steps + 1));
	waveform_set_text(waveform, text, "brief", strlen("brief"));
	waveform_set_text(waveform, text, "", 0);
}

int main(int argc, char **argv)
{
	struct waveform *waveform;
	struct error error;

	if (argc < 4)
		return 2;
	signal(SIGXFSZ, SIG_IGN);
	if (!waveform_open(argv[1], &waveform, &error)) {
		add_odd_names(waveform);
		add_steps(waveform, strtoull(argv[2], NULL, 10), strtoull(argv[3], NULL, 10));
		if (argc > 4)
			raise(SIGKILL);
		if (!waveform_close(waveform, &error))
			return 0;
	}
	fprintf(stderr, "%s\n", error.text);
	return 1;
}
