#include "cli/top/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "cli/top/pen.h"

#define ESCAPE_DELAY_MS 25

int terminal_open(struct terminal *terminal, int fd, struct error *error)
{
	const char *kind = getenv("TERM") ?: "";
	FILE *file;

	if (!isatty(fd))
		return error_set(
			error, -ENOTTY,
			"top needs a terminal; for a file or a pipe, use 'tally show' or 'tally stat -I 1s'");
	terminal->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	terminal->events = epoll_create1(EPOLL_CLOEXEC);
	file = terminal->events < 0 ? NULL : fdopen(terminal->fd, "r+");
	if (!file)
		return error_from_errno(error, "cannot read and write the terminal");
	setlocale(LC_CTYPE, "");
	terminal->screen = newterm(NULL, file, file);
	if (terminal->screen)
		endwin();
	if (!terminal->screen || !tigetstr("cup"))
		return error_set(
			error, -ENOTTY,
			"the terminal '%s' is unknown, or cannot move its cursor; set TERM", kind);
	return 0;
}

static void listen_to(const struct terminal *terminal, int fd)
{
	epoll_ctl(terminal->events, EPOLL_CTL_ADD, fd,
		  &(struct epoll_event){ .events = EPOLLIN, .data.fd = fd });
}

void terminal_enter(struct terminal *terminal, int other, bool takes_signals)
{
	static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGWINCH);
	for (size_t i = 0; takes_signals && i < ARRAY_SIZE(endings); i++)
		sigaddset(&set, endings[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	terminal->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	listen_to(terminal, terminal->signals);
	listen_to(terminal, terminal->fd);
	listen_to(terminal, other);
	refresh();
	cbreak();
	noecho();
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	curs_set(0);
	pen_init();
}

void terminal_leave(struct terminal *terminal)
{
	endwin();
	delscreen(terminal->screen);
}

static bool take_signals(const struct terminal *terminal, struct view *view)
{
	struct signalfd_siginfo signal;
	bool has_any = false;
	struct winsize size;

	while (read(terminal->signals, &signal, sizeof(signal)) == sizeof(signal)) {
		view->must_quit |= signal.ssi_signo != SIGWINCH;
		has_any = true;
	}
	/* This fails once the terminal has hung up. */
	if (ioctl(terminal->fd, TIOCGWINSZ, &size) != 0)
		view->must_quit = true;
	else if (has_any && size.ws_row && size.ws_col)
		resizeterm(size.ws_row, size.ws_col);
	return has_any;
}

/* Keys that come together are sorted for once, unless one depends on the order. */
bool terminal_read(struct terminal *terminal, struct view *view, const struct board *board)
{
	bool has_changed = take_signals(terminal, view), is_stale = false;
	wint_t key;

	for (int kind; !view->must_quit && (kind = get_wch(&key)) != ERR; has_changed = true) {
		if (is_stale && (!view->is_typing || kind == KEY_CODE_YES)) {
			view_arrange(view, board);
			is_stale = false;
		}
		is_stale |= kind == KEY_CODE_YES ? view_take_key(view, board, (int)key)
						 : view_take_character(view, board, (wchar_t)key);
	}
	if (is_stale)
		view_arrange(view, board);
	return has_changed;
}
