/* Writing one line of the screen. Whatever is written stays text, and stays on its line. */
#pragma once

#include <curses.h>
#include <stdbool.h>
#include <stddef.h>

#define STYLE_PLAIN A_NORMAL
#define STYLE_STRONG A_BOLD
#define STYLE_FAINT A_DIM
#define STYLE_GRAPH COLOR_PAIR(1)
#define STYLE_NAME COLOR_PAIR(2)
#define STYLE_WARNING (COLOR_PAIR(3) | A_BOLD)

#define EIGHTHS 8

struct pen {
	int line, column;
	attr_t ground; /* of the whole line; it takes the colour out of styles */
	bool wraps;    /* what does not fit goes on in the next line */
};

/* Once curses has started. */
void pen_init(void);

/* Starts the line afresh. */
struct pen pen_on(int line, attr_t ground);

/* Text is UTF-8. What the terminal cannot show is escaped, and what does not fit is cut. */
void pen_text(struct pen *pen, attr_t style, const char *text);
void pen_print(struct pen *pen, attr_t style, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* The first if the terminal takes UTF-8, else the second. */
const char *pen_either(const char *fancy, const char *plain);

/* How many eighths of `cells` stand for the value. Rounded up, so that a little shows. */
int pen_eighths(double value, double peak, int cells);

/* A cell that is filled from below, by 0 to 8 eighths. */
void pen_level(struct pen *pen, int eighths);

/* Cells that are filled from the left. */
void pen_bar(struct pen *pen, int eighths);
