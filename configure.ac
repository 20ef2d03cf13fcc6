AC_PREREQ([2.69])
AC_INIT([Tally], [0.1.0], [], [tally])
AC_CONFIG_SRCDIR([include/tally])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-pax -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AS
AM_PROG_AR
LT_INIT([pic-only])
PKG_INSTALLDIR

AC_CANONICAL_HOST
AC_MSG_CHECKING([whether this is 64-bit x86 or Arm, with glibc 2.35 or later])
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([#include "$srcdir/include/tally/tally.h"],
	[return TALLY_HAS_SEQUENCE;])], [have_tools=yes], [have_tools=no])
AC_MSG_RESULT([$have_tools])
AS_IF([test "$have_tools" = no],
	[AC_MSG_NOTICE([only libtally will be built, and it will count with atomic instructions])
	 with_systemd=no with_ncurses=no with_babeltrace=no
	 CPPFLAGS="$CPPFLAGS -D_FILE_OFFSET_BITS=64 -D_TIME_BITS=64"
	 AC_LINK_IFELSE([AC_LANG_PROGRAM([long long word;],
		[return __sync_bool_compare_and_swap(&word, 0, 1);])], [],
		[AC_MSG_ERROR([Tally needs a processor with a 64-bit compare-and-swap])])])
AM_CONDITIONAL([HAVE_TOOLS], [test "$have_tools" = yes])
AM_CONDITIONAL([ARCH_X86_64], [test "$host_cpu" = x86_64])
AM_CONDITIONAL([ARCH_AARCH64], [test "$host_cpu" = aarch64])

AC_ARG_ENABLE([werror], AS_HELP_STRING([--enable-werror], [fail on compiler warnings]))
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

# The runtime has no libc to report with, so it only traps on undefined behaviour. Programs link
# gcc's libraries statically: shared, they must be loaded first, and only one obeys log_path.
AC_ARG_ENABLE([sanitizers],
	AS_HELP_STRING([--enable-sanitizers=LIST], [build for testing, with -fsanitize=LIST]))
AS_CASE([$enable_sanitizers], ["" | no], [],
	[yes], [AC_MSG_ERROR([--enable-sanitizers needs a list, such as address,undefined])],
	[AC_DEFINE_UNQUOTED([SANITIZERS], ["$enable_sanitizers"], [Those that are built in.])
	 AC_SUBST([SANITIZE], ["-fsanitize=$enable_sanitizers -fno-sanitize-recover=all"])
	 AC_SUBST([AM_LDFLAGS], ["-static-libasan -static-libtsan -static-libubsan"])])
AM_CONDITIONAL([SANITIZE_THREADS], [test "$enable_sanitizers" = thread])
AS_CASE([$enable_sanitizers], [*undefined*],
	[AC_SUBST([SANITIZE_RUNTIME], ["-fsanitize=undefined -fsanitize-undefined-trap-on-error"])])

AC_CHECK_HEADER([xxhash.h], [], [AC_MSG_ERROR([xxHash is required])])
PKG_PROG_PKG_CONFIG
AS_IF([test "$have_tools" = yes], [
	AS_IF([test "$host_cpu" = x86_64],
		[AC_CHECK_LIB([Zydis], [ZydisDecoderInit], [AC_SUBST([ZYDIS_LIBS], [-lZydis])],
			[AC_MSG_ERROR([Zydis 4 is required])])])
	AC_CHECK_LIB([iberty], [cplus_demangle], [AC_SUBST([IBERTY_LIBS], [-liberty])],
		[AC_MSG_ERROR([libiberty is required])])
	PKG_CHECK_MODULES([ELFUTILS], [libelf libdw >= 0.188])
	PKG_CHECK_MODULES([EVENT], [libevent_core >= 2.1 libevent_extra])
	PKG_CHECK_MODULES([EXPAT], [expat])
	PKG_CHECK_MODULES([ISAL], [libisal])
	PKG_CHECK_MODULES([JSON], [json-c])
	PKG_CHECK_MODULES([NUMA], [numa])
	PKG_CHECK_MODULES([URCU], [liburcu-bp liburcu-cds])
	PKG_CHECK_MODULES([ZLIB], [zlib])
])

AC_ARG_WITH([systemd],
	AS_HELP_STRING([--without-systemd], [leave out D-Bus, notifications and the units]))
AS_IF([test "$with_systemd" != no],
	[PKG_CHECK_MODULES([SYSTEMD], [libsystemd >= 247],
		[with_systemd=yes
		 AC_DEFINE([HAVE_SYSTEMD], [1], [Whether the agent has D-Bus and sd_notify.])],
		[AS_IF([test "$with_systemd" = yes], [AC_MSG_ERROR([libsystemd was not found])])])])
AM_CONDITIONAL([HAVE_SYSTEMD], [test "$with_systemd" = yes])

AC_ARG_WITH([ncurses], AS_HELP_STRING([--without-ncurses], [leave out tally top]))
AS_IF([test "$with_ncurses" != no],
	[PKG_CHECK_MODULES([NCURSES], [ncursesw],
		[with_ncurses=yes
		 AC_DEFINE([HAVE_NCURSES], [1], [Whether tally top is built.])],
		[AS_IF([test "$with_ncurses" = yes], [AC_MSG_ERROR([ncursesw was not found])])])])
AM_CONDITIONAL([HAVE_NCURSES], [test "$with_ncurses" = yes])

AC_ARG_WITH([babeltrace], AS_HELP_STRING([--without-babeltrace], [leave out tally timeline]))
AS_IF([test "$with_babeltrace" != no],
	[PKG_CHECK_MODULES([BABELTRACE], [babeltrace2],
		[with_babeltrace=yes
		 AC_DEFINE([HAVE_BABELTRACE], [1], [Whether there is tally timeline.])],
		[AS_IF([test "$with_babeltrace" = yes], [AC_MSG_ERROR([libbabeltrace2 was not found])])])])
AM_CONDITIONAL([HAVE_BABELTRACE], [test "$with_babeltrace" = yes])
system_calls=$(echo '#include <asm/unistd.h>' | $CC $CPPFLAGS -E -dM - |
	sed -nE ['s/^#define __NR_(\w+) ([0-9]+)$/[\2] = "\1",/p'] | sort | tr '\n' ' ')
AC_DEFINE_UNQUOTED([HOST_SYSTEM_CALLS], [$system_calls], [Their names by number, for an array.])
AC_DEFINE_UNQUOTED([HOST_MACHINE], ["$host_cpu"], [The processor that numbers them so.])

# Usage: relative_path FROM TO
relative_path() (
	test "$prefix" = NONE && prefix=$ac_default_prefix
	test "$exec_prefix" = NONE && exec_prefix=$prefix
	eval "realpath -ms --relative-to=\"$1\" \"$2\""
)
AC_DEFINE_UNQUOTED([LIBDIR_FROM_BINDIR], ["$(relative_path "$bindir" "$libdir")"],
	[Where the installed command finds the runtime.])
AC_DEFINE_UNQUOTED([PKGLIBEXECDIR_FROM_BINDIR],
	["$(relative_path "$bindir" "$libexecdir/$PACKAGE")"],
	[Where it finds the subcommands that are programs of their own.])
AC_DEFINE_UNQUOTED([LIBDIR_FROM_PKGLIBEXECDIR],
	["$(relative_path "$libexecdir/$PACKAGE" "$libdir")"], [Where those find the runtime.])

# Only `make check` needs these.
PKG_CHECK_MODULES([CHECK], [check], [], [AC_MSG_WARN([the unit tests need Check])])
PKG_CHECK_MODULES([CAPSTONE], [capstone], [have_capstone=yes], [:])
AM_CONDITIONAL([HAVE_CAPSTONE], [test "$have_capstone" = yes])
AC_PATH_PROG([PYTHON], [python3], [python3])

# The benchmarks' peers. A comparison with one that is absent is reported as skipped.
PKG_CHECK_MODULES([PROMETHEUS_CPP], [prometheus-cpp-core],
	[AC_DEFINE([HAVE_PROMETHEUS_CPP], [1], [prometheus-cpp is installed.])], [:])
PKG_CHECK_MODULES([TBB], [tbb], [AC_DEFINE([HAVE_TBB], [1], [oneTBB is installed.])], [:])
AC_CHECK_HEADER([pcp/mmv_stats.h],
	[AC_DEFINE([HAVE_MMV], [1], [PCP MMV is installed.]) AC_SUBST([MMV_LIBS], [-lpcp_mmv])],
	[], [#include <pcp/pmapi.h>])
AS_IF([test -n "$TALLY_TEST_LTTNG"],
	[export PKG_CONFIG_PATH="$TALLY_TEST_LTTNG/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"])
PKG_CHECK_MODULES([LTTNG_UST], [lttng-ust >= 2.16], [have_lttng_ust=yes
	LTTNG_UST_LIBS="$LTTNG_UST_LIBS -Wl,-rpath,$($PKG_CONFIG --variable=libdir lttng-ust)"
	AC_DEFINE([HAVE_LTTNG_UST], [1], [An LTTng-UST that can count is installed.])], [:])
AM_CONDITIONAL([HAVE_LTTNG_UST], [test "$have_lttng_ust" = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
