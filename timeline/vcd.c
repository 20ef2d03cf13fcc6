#include "timeline/vcd.h"

#include <endian.h>
#include <string.h>

#include "libcounter/guest.h"

static char *put_decimal(char *to, uint64_t number)
{
	char buffer[2 * TALLY_DECIMAL_SIZE];
	struct tally_part digits = tally_unsigned_decimal(number, buffer);

	memcpy(to, digits.text, TALLY_DECIMAL_SIZE); /* a fixed size needs no call */
	return to + digits.length;
}

/* Eight digits at a time: the product has a copy of the byte for each of its bits. */
static char *put_binary(char *to, uint64_t number)
{
	int digits = 64 - __builtin_clzll(number | 1);

	number <<= 64 - digits;
	for (int done = 0; done < digits; done += 8, number <<= 8) {
		uint64_t bits = ((number >> 56) * 0x8040201008040201 >> 7) & 0x0101010101010101;
		uint64_t text = htole64(bits | 0x3030303030303030);

		memcpy(to + done, &text, sizeof(text));
	}
	return to + digits;
}

static char *put_real(char *to, uint64_t bits)
{
	double value;

	memcpy(&value, &bits, sizeof(value));
	if (value >= 0 && value < 0x1p53 && value == (double)(int64_t)value)
		return put_decimal(to, (uint64_t)(int64_t)value);
	return to + sprintf(to, "%.15g", value);
}

static char *put_id(char *to, const struct waveform_signal *signal)
{
	memcpy(to, signal->id, sizeof(signal->id));
	to += signal->id_length;
	*to++ = '\n';
	return to;
}

char *vcd_put_time(char *to, uint64_t time_ns)
{
	*to++ = '#';
	to = put_decimal(to, time_ns);
	*to++ = '\n';
	return to;
}

char *vcd_put_value(char *to, const struct waveform_signal *signal)
{
	switch (signal->kind) {
	case WAVEFORM_STATES:
		*to++ = (char)signal->value;
		return put_id(to, signal);
	case WAVEFORM_INTEGER:
	case WAVEFORM_SIGNED:
		*to++ = 'b';
		to = put_binary(to, signal->value);
		break;
	case WAVEFORM_ANALOG:
		*to++ = 'r';
		to = put_real(to, signal->value);
		break;
	case WAVEFORM_TEXT:
		*to++ = 's';
		break;
	}
	*to++ = ' ';
	return put_id(to, signal);
}

char *vcd_put_text(char *to, const struct waveform_signal *signal, const char *text, size_t length)
{
	*to++ = 's';
	for (size_t i = 0; i < length && i < VCD_TEXT_MOST; i++) {
		unsigned char byte = (unsigned char)text[i];

		if (byte > ' ' && byte <= '~' && byte != '\\') {
			*to++ = text[i];
			continue;
		}
		*to++ = '\\';
		for (int shift = 6; shift >= 0; shift -= 3)
			*to++ = (char)('0' + (byte >> shift & 7));
	}
	*to++ = ' ';
	return put_id(to, signal);
}

size_t vcd_read_index(const char *line)
{
	const char *blank = strchr(line, ' ');
	const char *id = blank ? blank + 1 : line + 1;
	size_t index = 0;

	for (size_t i = strcspn(id, "\n"); i--;)
		index = index * ROW_ID_DIGITS + (size_t)(id[i] - ROW_ID_FIRST);
	return index;
}

char *vcd_read_text(const char *line)
{
	char *text = xstrndup(line + 1, strcspn(line + 1, " "));
	char *to = text;

	for (const char *from = text; *from; from++) {
		if (*from != '\\' || strnlen(from, 4) < 4) {
			*to++ = *from;
			continue;
		}
		*to++ = (char)(((from[1] & 7) << 6 | (from[2] & 7) << 3 | (from[3] & 7)) ?: ' ');
		from += 3;
	}
	*to = '\0';
	return text;
}

static void print_scope(const struct row_scope *scope, void *file)
{
	fprintf(file, "$scope module %s $end\n", scope->label);
}

static void print_upscope(const struct row_scope *scope, void *file)
{
	(void)scope;
	fputs("$upscope $end\n", file);
}

static void print_variable(const struct waveform_signal *signal, void *file)
{
	static const char *const types[] = {
		[WAVEFORM_STATES] = "wire 1",  [WAVEFORM_INTEGER] = "wire 64",
		[WAVEFORM_SIGNED] = "wire 64", [WAVEFORM_ANALOG] = "real 64",
		[WAVEFORM_TEXT] = "string 1",
	};

	fprintf(file, "$var %s %.*s %s%s $end\n", types[signal->kind], signal->id_length,
		signal->id, signal->label, row_is_vector(signal) ? " [63:0]" : "");
}

static void print_scopes_down_to(const struct row_scope *scope, FILE *file)
{
	if (scope->parent)
		print_scopes_down_to(scope->parent, file);
	print_scope(scope, file);
}

void vcd_print_additions(FILE *file, const struct rows *rows, size_t first)
{
	for (size_t i = first; i < rows->signals.count;) {
		const struct row_scope *scope = rows->signals.items[i]->scope;

		print_scopes_down_to(scope, file);
		while (i < rows->signals.count && rows->signals.items[i]->scope == scope)
			print_variable(rows->signals.items[i++], file);
		for (; scope; scope = scope->parent)
			print_upscope(scope, file);
	}
}

void vcd_print_head(FILE *file, const struct rows *rows)
{
	static const struct rows_visitor declare = { print_scope, print_variable, print_upscope };
	char line[VCD_LINE_MOST];

	fputs(VCD_PREAMBLE, file);
	rows_visit(rows, &declare, file);
	fputs(VCD_BODY_START, file);
	vector_each(signal, &rows->signals) {
		struct waveform_signal unset = **signal;

		unset.value = unset.kind == WAVEFORM_STATES ? WAVEFORM_IDLE : 0;
		if (!unset.set_at_start)
			fwrite(line, 1, (size_t)(vcd_put_value(line, &unset) - line), file);
	}
}
