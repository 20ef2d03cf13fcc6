/* Values go to a VCD as they come. The other formats are made from that file at the end. */
#include "timeline/waveform.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "timeline/fst.h"
#include "timeline/gtkw.h"
#include "timeline/svg.h"
#include "timeline/vcd.h"
#include "timeline/vcd_file.h"
#include "util/clock.h"
#include "util/file.h"

#define BUFFER_SIZE ((size_t)128 * 1024)

enum file_format {
	FORMAT_VCD,
	FORMAT_FST,
	FORMAT_SVG,
};

struct waveform {
	char *next; /* in `buffer` */
	uint64_t now_ns, written_ns;
	struct rows rows;
	size_t declared;   /* how many signals the VCD knows */
	size_t saved;	   /* and how many the save file does */
	uint64_t saved_ns; /* the time that the save file has room for */

	enum file_format format;
	char *path;
	char *save_path;    /* or NULL */
	char *converter;    /* for FST */
	char *scratch;	    /* a directory for the VCD, if the output is a device or a pipe */
	bool vcd_is_output; /* and not only a step towards it */
	struct vcd_file vcd;
	int err; /* the first failure to write the VCD */

	char buffer[BUFFER_SIZE];
};

static int choose_format(struct waveform *waveform, bool is_stream, struct error *error)
{
	const char *path = waveform->path;
	const char *extension = strrchr(basename(path), '.') ?: "";

	if (!strcasecmp(extension, ".fst"))
		waveform->format = FORMAT_FST;
	else if (!strcasecmp(extension, ".svg"))
		waveform->format = FORMAT_SVG;
	else if (strcasecmp(extension, ".vcd") != 0 && !is_stream)
		return error_set(error, -EINVAL, "the name %s must end in .vcd, .fst or .svg",
				 path);
	if (!is_stream && waveform->format != FORMAT_SVG)
		waveform->save_path = xasprintf("%.*s.gtkw", (int)(extension - path), path);
	waveform->vcd_is_output = waveform->format == FORMAT_VCD && !is_stream;
	return waveform->format == FORMAT_FST ? fst_find_converter(&waveform->converter, error) : 0;
}

static int make_scratch(struct waveform *waveform, struct error *error)
{
	char *directory = xasprintf("%s/tally-XXXXXX", getenv("TMPDIR") ?: P_tmpdir);
	int err = 0;

	waveform->scratch = mkdtemp(directory);
	if (!waveform->scratch) {
		err = error_from_errno(error, "cannot create %s", directory);
		free(directory);
	}
	return err;
}

static int write_failure(const struct waveform *waveform, int err, struct error *error)
{
	return error_set(error, err, "cannot write %s: %s",
			 waveform->scratch ? waveform->vcd.path : waveform->path, strerror(-err));
}

static int prepare(struct waveform *waveform, struct error *error)
{
	struct stat status;
	bool is_stream = !stat(waveform->path, &status) && !S_ISREG(status.st_mode);
	char *vcd_path;
	int err;

	if (is_stream && S_ISDIR(status.st_mode))
		return write_failure(waveform, -EISDIR, error);
	err = choose_format(waveform, is_stream, error);
	if (!err && is_stream)
		err = make_scratch(waveform, error);
	if (err)
		return err;
	if (is_stream)
		vcd_path = xasprintf("%s/partial.vcd", waveform->scratch);
	else
		vcd_path = xasprintf("%s%s", waveform->path,
				     waveform->vcd_is_output ? "" : ".partial.vcd");
	err = vcd_file_open(&waveform->vcd, vcd_path);
	free(vcd_path);
	return err ? write_failure(waveform, err, error) : 0;
}

int waveform_open(const char *path, struct waveform **out, struct error *error)
{
	struct waveform *waveform = xcalloc(1, sizeof(*waveform));
	int err;

	waveform->path = xstrdup(path);
	waveform->vcd.fd = -1;
	waveform->next = stpcpy(waveform->buffer, VCD_BODY_START);
	err = prepare(waveform, error);
	if (err)
		waveform_abandon(waveform);
	else
		*out = waveform;
	return err;
}

struct waveform_signal *waveform_declare(struct waveform *waveform, const char *scope,
					 const char *name, enum waveform_kind kind)
{
	return rows_add(&waveform->rows, scope, name, kind);
}

void waveform_mark_idling(struct waveform_signal *signal)
{
	signal->shows_idling = true;
}

void waveform_rename(struct waveform_signal *signal, const char *name)
{
	char *copy = xstrdup(name);

	free(signal->name);
	signal->name = copy;
}

static int declare_additions(struct waveform *waveform)
{
	struct text_stream stream;
	int err;

	text_stream_open(&stream);
	if (!waveform->vcd.head_size)
		fputs(VCD_PREAMBLE, stream.file);
	rows_label(&waveform->rows, waveform->declared);
	vcd_print_additions(stream.file, &waveform->rows, waveform->declared);
	waveform->declared = waveform->rows.signals.count;
	text_stream_close(&stream);
	err = vcd_file_add_head(&waveform->vcd, stream.text, stream.size);
	free(stream.text);
	return err;
}

static void empty_buffer(struct waveform *waveform)
{
	size_t size = (size_t)(waveform->next - waveform->buffer);

	waveform->next = waveform->buffer;
	if (!waveform->err &&
	    (!waveform->vcd.head_size || waveform->declared < waveform->rows.signals.count))
		waveform->err = declare_additions(waveform);
	if (!waveform->err)
		waveform->err = vcd_file_add_body(&waveform->vcd, waveform->buffer, size);
}

/* Gives the place for a line at the present time. */
static inline char *begin_line(struct waveform *waveform)
{
	if (waveform->next > waveform->buffer + BUFFER_SIZE - (size_t)2 * VCD_LINE_MOST)
		empty_buffer(waveform);
	if (waveform->written_ns == waveform->now_ns)
		return waveform->next;
	waveform->written_ns = waveform->now_ns;
	return vcd_put_time(waveform->next, waveform->now_ns);
}

void waveform_advance(struct waveform *waveform, uint64_t time_ns)
{
	if (time_ns > waveform->now_ns)
		waveform->now_ns = time_ns;
}

static void set_value(struct waveform *waveform, struct waveform_signal *signal, uint64_t value)
{
	if (signal->changes && signal->value == value)
		return;
	signal->value = value;
	signal->changes++;
	signal->set_at_start |= !waveform->now_ns;
	waveform->next = vcd_put_value(begin_line(waveform), signal);
}

void waveform_set_state(struct waveform *waveform, struct waveform_signal *signal,
			enum waveform_state state)
{
	set_value(waveform, signal, state);
}

void waveform_set_integer(struct waveform *waveform, struct waveform_signal *signal, uint64_t value)
{
	set_value(waveform, signal, value);
}

void waveform_set_analog(struct waveform *waveform, struct waveform_signal *signal, double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	set_value(waveform, signal, bits);
}

void waveform_set_text(struct waveform *waveform, struct waveform_signal *signal, const char *text,
		       size_t length)
{
	signal->changes++;
	signal->set_at_start |= !waveform->now_ns;
	waveform->next = vcd_put_text(begin_line(waveform), signal, text, length);
}

static void write_out(struct waveform *waveform)
{
	waveform->next = begin_line(waveform);
	empty_buffer(waveform);
}

void waveform_flush(struct waveform *waveform)
{
	struct error ignored; /* waveform_close() writes the save file again, and tells */

	write_out(waveform);
	if (waveform->err || !waveform->vcd_is_output)
		return;
	/* Only as the picture grows by a share, so that the work stays in proportion. */
	if (waveform->declared <= waveform->saved + waveform->saved / 8 &&
	    waveform->now_ns <= waveform->saved_ns)
		return;
	waveform->saved = waveform->declared;
	waveform->saved_ns = 2 * waveform->now_ns + NS_PER_SECOND;
	gtkw_write(waveform->save_path, waveform->path, &waveform->rows, waveform->saved_ns,
		   &ignored);
}

bool waveform_failed(const struct waveform *waveform)
{
	return waveform->err;
}

static int finish_vcd(struct waveform *waveform)
{
	struct text_stream stream;
	int err;

	write_out(waveform);
	if (waveform->err)
		return waveform->err;
	rows_label(&waveform->rows, 0);
	text_stream_open(&stream);
	vcd_print_head(stream.file, &waveform->rows);
	text_stream_close(&stream);
	err = vcd_file_finish(&waveform->vcd, stream.text, stream.size, strlen(VCD_BODY_START));
	free(stream.text);
	return err;
}

static int copy_file(const char *path, const char *from, struct error *error)
{
	struct mapped_file source = { 0 };
	int err = file_map(from, &source, error);

	if (!err)
		err = file_replace(path, source.bytes, source.size, 0, error);
	file_unmap(&source);
	return err;
}

static int convert(const struct waveform *waveform, struct error *error)
{
	if (waveform->format == FORMAT_FST)
		return fst_write(waveform->path, waveform->converter, waveform->vcd.path, error);
	if (waveform->format == FORMAT_SVG)
		return svg_write(waveform->path, waveform->vcd.path, &waveform->rows,
				 waveform->now_ns, error);
	return copy_file(waveform->path, waveform->vcd.path, error);
}

int waveform_close(struct waveform *waveform, struct error *error)
{
	int err = finish_vcd(waveform);

	if (err) {
		write_failure(waveform, err, error);
	} else if (!waveform->vcd_is_output) {
		err = convert(waveform, error);
		if (!err)
			unlink(waveform->vcd.path);
	}
	if (err && waveform->vcd.body_size && !waveform->scratch)
		error_set(error, err, "%s; what was written is in %s", error->text,
			  waveform->vcd.path);
	if (!err && waveform->save_path)
		err = gtkw_write(waveform->save_path, waveform->path, &waveform->rows,
				 waveform->now_ns, error);
	waveform_abandon(waveform);
	return err;
}

void waveform_abandon(struct waveform *waveform)
{
	if (waveform->scratch) {
		unlink(waveform->vcd.path);
		rmdir(waveform->scratch);
	}
	vcd_file_close(&waveform->vcd);
	rows_free(&waveform->rows);
	free(waveform->scratch);
	free(waveform->converter);
	free(waveform->save_path);
	free(waveform->path);
	free(waveform);
}
