# shellcheck shell=bash disable=SC2154 # emulator.sh sets the variables
# A Debian tree for the guest's processor: the cross compiler's sysroot, and the guest's root.
# Packages are only unpacked, by an apt with a state of its own, so this needs no root.

# Usage: guest_apt apt-get|apt-cache ARGUMENT...
guest_apt() {
	local state=$guest_cache/apt

	"$1" -q -o APT::Architecture="$guest_debian" -o APT::Architectures="$guest_debian" \
		-o Dir::State="$state" -o Dir::State::status=/dev/null -o Dir::Cache="$state" \
		-o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=/dev/null \
		-o Dir::Etc::PreferencesParts=/dev/null -o Debug::NoLocking=true \
		-o APT::Sandbox::User="$(id -un)" "${@:2}"
}

# The guest has the host's release of Debian, from the host's mirror, so that it suits the host's
# cross compiler.
update_guest_apt() {
	local state=$guest_cache/apt release mirror suite

	release=$(debian_release)
	mirror=$(debian_mirror)
	mkdir -p "$state"/{lists,archives}/partial
	for suite in "$release" "$release-backports"; do
		echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
			"$mirror $suite main"
	done >"$state/sources.list"
	guest_apt apt-get -q update --error-on=any
}

# Unpacks packages and all that they depend on, but for those that the tree already has.
unpack_into_tree() {
	local archives=$guest_cache/apt/archives directory

	for directory in bin lib lib64 sbin; do
		mkdir -p "$guest_tree/usr/$directory"
		ln -sfn "usr/$directory" "$guest_tree/$directory"
	done
	guest_apt apt-get -q install --download-only --no-install-recommends "$@" >/dev/null
	# shellcheck disable=SC2016 # the inner shell expands them
	printf '%s\0' "$archives"/*.deb | xargs -0 -n 1 -P "$(nproc)" bash -o pipefail -c '
		[[ -e $1.unpacked ]] || dpkg-deb --fsys-tarfile "$1" |
			tar -x -C "$0" --keep-directory-symlink --exclude="./usr/share/"{doc,locale,man} &&
			touch "$1.unpacked"' "$guest_tree"
}

# The linker would follow an absolute link out of the sysroot.
make_library_links_relative() {
	local link

	find "$guest_tree/usr/lib" -lname '/*' -name '*.so' | while read -r link; do
		ln -sfnr "$guest_tree$(readlink "$link")" "$link"
	done
}

# Does the little that is needed of what the packages' own scripts would have done.
configure_tree() {
	cp "$guest_tree/usr/share/base-passwd/passwd.master" "$guest_tree/etc/passwd"
	cp "$guest_tree/usr/share/base-passwd/group.master" "$guest_tree/etc/group"
	printf '127.0.0.1 localhost guest\n::1 localhost\n' >"$guest_tree/etc/hosts"
	echo 0123456789abcdef0123456789abcdef >"$guest_tree/etc/machine-id"
	ln -sf mawk "$guest_tree/usr/bin/awk"
	chmod 1777 "$guest_tree"/{tmp,var/tmp}
	make_library_links_relative
	# Or else each boot would compile Python's library anew, under emulation.
	/usr/bin/python3 -m compileall -qq -j 0 -x '/tests?/' -s "$guest_tree" -p / \
		"$guest_tree"/usr/lib/python3*
}

# Adds the named packages to the tree and its image, if any is missing.
prepare_tree() {
	local record=$guest_cache/packages

	touch "$record"
	printf '%s\n' "$@" | grep -vxFf "$record" >/dev/null || return 0
	echo "Unpacking Debian's $guest_debian packages into $guest_tree" >&2
	update_guest_apt
	unpack_into_tree "$@"
	configure_tree
	# A guest that is running keeps the old image.
	rm -f "$guest_image.new"
	PATH=$PATH:/usr/sbin mke2fs -q -t ext4 -O ^has_journal,^metadata_csum -d "$guest_tree" \
		"$guest_image.new" 8G >/dev/null
	mv "$guest_image.new" "$guest_image"
	printf '%s\n' "$@" | sort -u -o "$record" - "$record"
}
