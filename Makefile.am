ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -I$(top_srcdir)/include
base_cflags = -std=gnu11 -fvisibility=hidden -Wall -Wextra -Wconversion -Wshadow \
	-Wmissing-prototypes $(WERROR)
AM_CFLAGS = $(base_cflags) $(SANITIZE)

# Each folder's build.am adds to these.
bin_PROGRAMS =
check_LTLIBRARIES =
check_PROGRAMS =
EXTRA_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
pkginclude_HEADERS =
pkglibexec_PROGRAMS =
pkgconfig_DATA =
unit_tests =
e2e_tests =
benchmark_programs =
benchmark_workloads =
CLEANFILES = $(EXTRA_PROGRAMS) $(pkgconfig_DATA)
EXTRA_DIST = $(notdir $(wildcard $(srcdir)/*.md $(srcdir)/.clang-*)) LICENSE debian docs examples scripts
TEST_EXTENSIONS = .py

%.pc: %.pc.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed -e 's|@prefix[@]|$(prefix)|' \
		-e 's|@libdir[@]|$(libdir)|' -e 's|@includedir[@]|$(includedir)|' \
		-e 's|@VERSION[@]|$(VERSION)|' $< >$@

include libcounter/build.am
if HAVE_TOOLS
include util/build.am
include abi/build.am
include runtime/build.am
include probe/build.am
include probe/dwarf/build.am
include probe/compile/build.am
include report/build.am
include agent/build.am
include timeline/build.am
include cli/build.am
include systemd/build.am
include man/build.am
include tests/build.am
include tests/fuzz/build.am
include benchmarks/build.am
endif

# Whole folders are distributed, and automake adds to each its namesake in the build tree. Take out
# that, and whatever git ignores in them.
dist-hook:
	cd $(distdir) && find . | while read -r path; do \
		test -e '$(abs_srcdir)'/"$$path" || echo "$$path"; done | xargs -d '\n' rm -rf
	test ! -e $(srcdir)/.git || git -C $(srcdir) ls-files -z --others --ignored --directory \
		--exclude-standard debian docs examples scripts tests | (cd $(distdir) && xargs -0 rm -rf)
