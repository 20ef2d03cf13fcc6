# shellcheck shell=bash disable=SC2154 # common.sh sets $top and $build
# Builds for an emulated Debian machine, and runs commands in it. After common.sh:
#
#   select_guest aarch64        # or x86_64, on a host of either kind
#   guest_cpus=4                # optionally: see select_guest for what may be changed
#   prepare_guest [LIST...]     # with further lists of scripts/packages in the guest
#   make_for_guest tally        # in $guest_build
#   run_in_guest ./a-command    # boots, runs it as root, and returns its status
#
# The guest sees the checkout and ../shared at the host's paths; all else that it writes is
# forgotten. It has no network. Its compilers are the host's cross compilers: see on-host.
# What is downloaded stays in $TALLY_CACHE, which checkouts may share, or else in build/cache.

emulator=$top/scripts/emulator
# shellcheck source=scripts/emulator/tree.sh
source "$emulator/tree.sh"
# shellcheck source=scripts/emulator/kernel.sh
source "$emulator/kernel.sh"

select_guest() {
	guest_machine=$1
	guest_cache=$(realpath -m "${TALLY_CACHE:-$build/cache}/$guest_machine")
	guest_tree=$guest_cache/tree
	guest_image=$guest_cache/root.img
	guest_build=$build/$guest_machine

	# These are the caller's to change.
	guest_cpus=2 # as for qemu's -smp
	guest_memory=2G
	guest_pages=4k
	guest_seconds=3600 # until the machine is switched off
	guest_kernel_options=()
	case $guest_machine in
	aarch64)
		guest_debian=arm64 guest_console=ttyAMA0
		# This has BTI, and pointer authentication with a hash that is quick to emulate.
		guest_qemu_options=(-machine 'virt,gic-version=3' -cpu 'max,pauth-impdef=on,sve256=on')
		;;
	x86_64)
		guest_debian=amd64 guest_console=ttyS0
		guest_qemu_options=(-machine q35 -cpu max)
		;;
	esac
}

prepare_sysroot() {
	local packages

	install_packages build emulator
	[[ $(uname -m) == "$guest_machine" ]] || install_packages "cross-$guest_machine"
	mapfile -t packages < <(cd "$top/scripts/packages" && grep -e '-dev$' build && cat guest "$@")
	mkdir -p "$guest_cache" "$guest_build"
	{
		flock 9
		prepare_tree "${packages[@]}"
	} 9>"$guest_cache/lock"
}

prepare_guest() {
	prepare_sysroot "$@"
	install_packages "emulate-$guest_machine"
	guest_kernel=$guest_cache/kernel-$guest_pages
	{
		flock 9
		prepare_kernel
	} 9>"$guest_kernel.lock"
}

# Usage: cross_compiler gcc|g++
cross_compiler() {
	echo "$(compiler_launcher)$guest_machine-linux-gnu-$1 --sysroot=$guest_tree"
}

# Like make_in_build, in $guest_build.
make_for_guest() {
	local triplet=$guest_machine-linux-gnu

	generate_configure
	[[ -f $guest_build/Makefile ]] || (cd "$guest_build" &&
		../../configure --quiet --enable-werror --host="$triplet" \
			--build="$(uname -m)-linux-gnu" CC="$(cross_compiler gcc)" \
			CXX="$(cross_compiler g++)" PYTHON=/usr/bin/python3 \
			PKG_CONFIG="/usr/bin/env PKG_CONFIG_SYSROOT_DIR=$guest_tree pkg-config" \
			PKG_CONFIG_LIBDIR="$guest_tree/usr/lib/$triplet/pkgconfig:$guest_tree/usr/share/pkgconfig")
	make -C "$guest_build" --no-print-directory -j"$(nproc)" "$@"
}

# Usage: write_initramfs EXCHANGE SHARED_DIRECTORY...
write_initramfs() {
	local root=$1/initramfs

	mkdir "$root"
	cp -r "$guest_tree/bin/busybox" "$guest_kernel/modules" "$emulator/init" "$root"
	printf '%s\n' "${@:2}" >"$root/shares"
	(cd "$root" && find . | cpio --quiet -o -H newc -R 0:0) >"$root.cpio"
}

# Writes what `start` runs in the guest. Usage: write_job EXCHANGE COMMAND...
write_job() {
	local exchange=$1 directory=$top

	[[ $PWD != "$top"/* ]] || directory=$PWD
	{
		printf 'export %q\n' "TMPDIR=$exchange/tmp" "TALLY_BUILD_DIR=$guest_build" \
			"TALLY_SOURCE_DIR=$top" TALLY_TEST_EMULATED=1
		printf 'mkdir -p -m 1777 %q && cd %q && exec' "$exchange/tmp" "$directory"
		printf ' %q' "${@:2}"
	} >"$exchange/job"
	mkdir "$exchange/tmp"
	echo "$exchange/tmp" >"$exchange/tmpdir"
	ln -s "$emulator" "$exchange/emulator"
}

boot_guest() {
	local exchange=$1 shares=("$top") options=() i
	local share=local,security_model=none,multidevs=remap
	local quicker=(mitigations=off nokaslr init_on_alloc=0 apparmor=0 audit=0 cryptomgr.notests)

	[[ ! -d $top/../shared ]] || shares+=("$(realpath -s "$top/../shared")")
	for i in "${!shares[@]}"; do
		options+=(-virtfs "$share,mount_tag=share$i,path=${shares[i]//,/,,}")
	done
	write_initramfs "$exchange" "${shares[@]}"
	GUEST_MACHINE=$guest_machine GUEST_TREE=$guest_tree GUEST_EXCHANGE=$exchange \
		timeout --foreground "$guest_seconds" "qemu-system-$guest_machine" \
		-nodefaults -display none -no-reboot -accel tcg,thread=multi \
		-smp "$guest_cpus" -m "$guest_memory" "${guest_qemu_options[@]}" \
		-kernel "$guest_kernel/image" -initrd "$exchange/initramfs.cpio" \
		-append "console=$guest_console quiet panic=-1 ${quicker[*]} \
			${guest_kernel_options[*]}" -serial "file:$exchange/console" \
		-drive "file=${guest_image//,/,,},format=raw,if=virtio,snapshot=on" \
		-virtfs "$share,mount_tag=exchange,path=$exchange" "${options[@]}" \
		-chardev file,id=output,path=/dev/stdout -device virtio-serial-pci \
		-device virtserialport,chardev=output \
		-netdev "user,id=host,restrict=on,guestfwd=tcp:10.0.2.100:1-cmd:$exchange/emulator/serve" \
		-device virtio-net-pci,netdev=host,romfile= </dev/null | cat
}

# The command's standard input is empty, and both its outputs go to our standard output.
run_in_guest() (
	exchange=$(mktemp -d /tmp/guest.XXXX)
	trap 'rm -rf "$exchange"' EXIT
	write_job "$exchange" "$@"
	boot_guest "$exchange" || true
	[[ ! -s $exchange/status ]] || exit "$(<"$exchange/status")"
	echo "The guest stopped before its command ended. Its console said:" >&2
	tail -n 40 "$exchange/console" >&2
	exit 125
)
