# shellcheck shell=bash
# Set-up that the scripts beside this file share.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$top/build

# Prints the comment with which a script begins.
describe() {
	sed -n '1d; /^#/!q; s/^# \?//p' "$1"
}

refuse_arguments() {
	describe "$0" >&2
	exit 2
}

# Prints any launcher that stands before the compiler in $CC, with its blank.
compiler_launcher() {
	[[ ! ${CC:-} =~ ^([^ ]+\ )[^-] ]] || echo "${BASH_REMATCH[1]}"
}

debian_release() {
	sed -n 's/^VERSION_CODENAME=//p' /etc/os-release
}

# Prints where this system gets its release of Debian. The second way needs no lists of packages.
debian_mirror() {
	# shellcheck disable=SC2016 # apt expands it
	local ask=(apt-get indextargets --format '$(REPO_URI)') release

	release=$(debian_release)
	{
		"${ask[@]}" 'Origin: Debian' "Codename: $release"
		"${ask[@]}" --no-release-info "Release: $release"
	} | sed -n 1p | grep . || { echo "apt knows no mirror of Debian $release." >&2 && return 1; }
}

# Installs what is missing of the Debian packages in the named lists of scripts/packages.
install_packages() {
	local list package missing=() as_root=()

	if ! command -v dpkg-query >/dev/null; then
		echo "This is not Debian: install the packages in scripts/packages yourself." >&2
		return
	fi
	for list; do
		while read -r package; do
			dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null |
				grep -qx installed || missing+=("$package")
		done <"$top/scripts/packages/$list"
	done
	((${#missing[@]})) || return 0

	echo "Installing missing Debian packages: ${missing[*]}" >&2
	if ((EUID != 0)); then
		if ! command -v sudo >/dev/null; then
			echo "That needs root, and there is no sudo. As root, run:" >&2
			echo "  apt-get install --no-install-recommends ${missing[*]}" >&2
			exit 1
		fi
		as_root=(sudo)
	fi
	"${as_root[@]}" apt-get -qq update
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
	reconfigure
}

# Has build/, if it is configured, look again for libraries and tools.
reconfigure() {
	[[ ! -f $build/config.status ]] ||
		(cd "$build" && ./config.status --quiet --recheck && ./config.status --quiet)
}

# Unpacks a Debian package into a directory, with any further arguments for tar. That is for the
# packages of servers, which would start a service if they were installed.
unpack_package() {
	local package=$1 directory=$2

	shift 2
	echo "Unpacking Debian's $package package into $directory" >&2
	mkdir -p "$directory"
	(cd "$directory" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package" &&
		dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x "$@") ||
		echo "That failed, so whatever needs it will be skipped." >&2
	rm -f "$directory/$package"_*.deb
}

# Puts a Debian package's programs that match a glob in build/tools.
unpack_programs() {
	unpack_package "$1" "$build/tools" --strip-components=3 --wildcards "./usr/bin/$2"
}

needs_unpacking() {
	! PATH=$PATH:$build/tools command -v "$1" >/dev/null && command -v apt-get >/dev/null
}

# The server's package would start a service, so it is only unpacked. On Debian 12 it has promtool
# too.
fetch_prometheus() {
	needs_unpacking prometheus || return 0
	unpack_programs prometheus 'prom*'
	[[ -z $(apt-cache search --names-only '^promtool$') ]] || unpack_programs promtool 'prom*'
}

# Likewise.
fetch_lttng() {
	needs_unpacking lttng || return 0
	unpack_package lttng-tools "$build/tools" --transform='s,.*/,,' \
		--wildcards './usr/bin/lttng*' './usr/lib/*/lttng-consumerd'
}

# Likewise PostgreSQL, in build/tools/postgresql. Its libraries are in scripts/packages/check.
fetch_postgresql() {
	local root=$build/tools/postgresql server=usr/lib/postgresql/15/bin/postgres package

	if [[ -x /$server || -x $root/$server ]] || ! command -v apt-get >/dev/null; then
		return
	fi
	for package in postgresql-client-15 postgresql-15; do
		unpack_package "$package" "$root" --exclude=bitcode --exclude=locale
	done
}

# And Python's own tests, in build/tools/python. Installing them could upgrade the interpreter.
fetch_python_tests() {
	local root=$build/tools/python

	[[ -d $root/test ]] || ! command -v apt-get >/dev/null ||
		unpack_package libpython3.11-testsuite "$root" --strip-components=4 \
			./usr/lib/python3.11/test
}

generate_configure() {
	mkdir -p "$build" "$top/m4"
	[[ -x $top/configure && -f $top/Makefile.in ]] ||
		autoreconf --install "$top" 2>&1 | sed '/^libtoolize:\|: installing /d'
}

# Configures build/ if need be, and runs make there with the given arguments.
make_in_build() {
	generate_configure
	[[ -f $build/Makefile ]] || (cd "$build" && ../configure --quiet --enable-werror)
	make -C "$build" --no-print-directory -j"$(nproc)" "$@"
}
