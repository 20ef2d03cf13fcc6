#include "timeline/gtkw.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "util/file.h"

/* A line "@FLAGS" holds for the rows after it. */
enum {
	DECIMAL = 0x4,
	BINARY = 0x8,
	RIGHT_JUSTIFIED = 0x20,
	BLANK = 0x200,
	SIGNED = 0x400,
	ASCII = 0x800,
	ANALOG_STEPS = 0x8000,
	ANALOG_TALLER = 0x20000,
	ANALOG_WHOLE_SCALE = 0x80000,
	GROUP_BEGIN = 0x800000,
	GROUP_END = 0x1000000,
};

#define WINDOW_WIDTH 1280
#define WINDOW_HEIGHT 800
#define NAMES_WIDTH 380
#define WAVES_WIDTH 800 /* what is left beside the names */
#define NAME_COLUMNS 32 /* the widest name decides how much is left for the waves */

/* A brace would end the name, and only what follows a dot would show: look-alikes stand in. */
static void print_name(FILE *file, const char *name, const char *label)
{
	char *shown = rows_fit_text(*name && *name != ' ' ? name : label, NAME_COLUMNS);

	for (const char *at = shown; *at;) {
		size_t plain = strcspn(at, ".}");

		fwrite(at, 1, plain, file);
		at += plain;
		if (*at)
			fputs(*at++ == '.' ? "\u2024" : "\u2775", file);
	}
	free(shown);
}

static void print_heading(FILE *file, const struct row_scope *scope, unsigned flags)
{
	fprintf(file, "@%x\n-", flags | BLANK);
	print_name(file, scope->name, scope->label);
	fputc('\n', file);
}

static void begin_group(const struct row_scope *scope, void *file)
{
	print_heading(file, scope, GROUP_BEGIN);
}

static void end_group(const struct row_scope *scope, void *file)
{
	print_heading(file, scope, GROUP_END);
}

static void print_row(const struct waveform_signal *signal, void *file)
{
	static const unsigned flags[] = {
		[WAVEFORM_STATES] = BINARY,
		[WAVEFORM_INTEGER] = DECIMAL,
		[WAVEFORM_SIGNED] = SIGNED,
		[WAVEFORM_ANALOG] = DECIMAL | ANALOG_STEPS | ANALOG_WHOLE_SCALE,
		[WAVEFORM_TEXT] = ASCII,
	};

	fprintf(file, "@%x\n+{", flags[signal->kind] | RIGHT_JUSTIFIED);
	print_name(file, signal->name, signal->label);
	fprintf(file, "} %s.%s%s\n", signal->scope->path, signal->label,
		row_is_vector(signal) ? "[63:0]" : "");
	if (signal->kind == WAVEFORM_ANALOG)
		fprintf(file, "@%x\n-\n", ANALOG_TALLER);
}

/* At zoom 0 a nanosecond is 200 pixels wide, and each step down halves that. */
static double zoom_to_fit(uint64_t end_ns)
{
	return -log2(fmax(1, 200.0 * (double)end_ns / WAVES_WIDTH));
}

int gtkw_write(const char *path, const char *dump_path, const struct rows *rows, uint64_t end_ns,
	       struct error *error)
{
	static const struct rows_visitor print = { begin_group, print_row, end_group };
	char *dump = realpath(dump_path, NULL);
	struct text_stream stream;
	int err;

	text_stream_open(&stream);
	/* With both paths, GTKWave finds the dump after the two files have moved together. */
	if (dump && !strchr(dump, '\n'))
		fprintf(stream.file, "[dumpfile] \"%s\"\n[savefile] \"%.*s%s\"\n", dump,
			(int)(basename(dump) - dump), dump, basename(path));
	fprintf(stream.file, "[size] %d %d\n[sst_width] 1\n[sst_expanded] 0\n[signals_width] %d\n",
		WINDOW_WIDTH, WINDOW_HEIGHT, NAMES_WIDTH);
	/* With the marker at the end, the last values stand beside the names. */
	fprintf(stream.file, "[timestart] 0\n*%f %" PRIu64 "\n", zoom_to_fit(end_ns), end_ns);
	rows_visit(rows, &print, stream.file);
	text_stream_close(&stream);
	err = file_replace(path, stream.text, stream.size, 0, error);
	free(stream.text);
	free(dump);
	return err;
}
