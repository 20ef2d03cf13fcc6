# shellcheck shell=bash disable=SC2154 # emulator.sh sets the variables
# The guest's kernel: a directory with `image`, and in `modules` what it needs to reach its root,
# named in the order of loading.

# Downloads the package that a metapackage stands for into a directory, and prints its name.
download_current() {
	local package

	package=$(guest_apt apt-cache depends "$1" | sed -n 's/^ *Depends: \(linux-\)/\1/p')
	(cd "$2" && guest_apt apt-get -q download "$package") && echo "$package"
}

# Usage: unpack_kernel METAPACKAGE DIRECTORY
unpack_kernel() {
	local directory=$2 root=$2/package package module number=10 PATH=$PATH:/usr/sbin

	package=$(download_current "$1" "$directory")
	mkdir -p "$root/usr/lib"
	ln -s usr/lib "$root/lib"
	dpkg-deb --fsys-tarfile "$directory"/*.deb | tar -x -C "$root" --keep-directory-symlink \
		--wildcards './boot/vmlinuz*' '*/modules.*' '*/kernel/'{crypto,fs,lib,net}/ \
		'*/kernel/drivers/*'{virtio,failover}'*'
	depmod -b "$root" "${package#linux-image-}"
	modprobe -C /dev/null -d "$root" -S "${package#linux-image-}" --show-depends --all \
		virtio_pci virtio_blk virtio_console virtio_net ext4 9pnet_virtio 9p |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
		xz --decompress --force --stdout "$module" >"$directory/modules/$number.ko"
		number=$((number + 1))
	done
	mv "$root"/boot/vmlinuz* "$directory/image"
	rm -r "$root" "$directory"/*.deb
}

# Debian has no kernel with 64 kB pages. Usage: build_kernel CONFIG DIRECTORY
build_kernel() {
	local directory=$2 package make

	install_packages kernel
	package=$(download_current linux-source "$directory")
	dpkg-deb --fsys-tarfile "$directory"/*.deb | tar -xO "./usr/src/$package.tar.xz" |
		tar -xJ -C "$directory" --exclude=Documentation/devicetree --exclude='drivers/gpu/*.[ch]'
	make=(nice make -s -C "$directory/$package" -j"$(nproc)" ARCH=arm64
		CROSS_COMPILE=aarch64-linux-gnu-)
	"${make[@]}" KCONFIG_ALLCONFIG="$1" allnoconfig
	if grep ^CONFIG "$1" | grep -vxFf "$directory/$package/.config" >&2; then
		echo "$package did not take those options." >&2
		exit 1
	fi
	"${make[@]}" Image
	mv "$directory/$package/arch/arm64/boot/Image" "$directory/image"
	rm -r "${directory:?}/$package" "$directory"/*.deb
}

# Makes $guest_kernel, if it is not there.
prepare_kernel() {
	local new=$guest_kernel.new

	[[ ! -d $guest_kernel ]] || return 0
	echo "Preparing a kernel with $guest_pages pages in $guest_kernel" >&2
	rm -rf "$new"
	mkdir -p "$new/modules"
	update_guest_apt
	case $guest_machine-$guest_pages in
	*-4k) unpack_kernel "linux-image-$guest_debian" "$new" ;;
	aarch64-16k) unpack_kernel linux-image-arm64-16k "$new" ;;
	aarch64-64k) build_kernel "$emulator/64k.config" "$new" ;;
	*)
		echo "There is no kernel for $guest_machine with $guest_pages pages." >&2
		exit 2
		;;
	esac
	mv "$new" "$guest_kernel"
}
