# shellcheck shell=bash
# Sourced after packages.sh. It defines functions that make the parts of the emulated Arm machine, and keep them in
# $arm: the emulator, the guest's kernel and files, and a Rust compiler for aarch64.

arm=${target:?}/arm
arm_target=aarch64-unknown-linux-gnu
# The newest Rust for which conda-forge has an aarch64 standard library. It is also the oldest that popmeter supports.
arm_rust=1.94.0
# The guest runs with the first list. The second is only for building programs for it.
guest_packages=(busybox-static mpich libgomp1 libomp5-14 libgfortran5 libstdc++6 libpapi7.0)
build_packages=(libmpich-dev libomp-14-dev)
# The package of the guest's kernel, by its size of a page in KiB.
declare -A kernel_packages=([4]=linux-image-cloud-arm64 [16]=linux-image-6.12-arm64-16k)

# private_apt ARCHITECTURE STATUS_FILE ARGUMENT...: runs apt-get with lists and a cache of its own, so that it changes
# nothing on this machine. STATUS_FILE says which packages it takes to be installed.
private_apt() {
    local state=$arm/apt/$1
    mkdir -p "$state"/{lists,archives}/partial
    apt-get -qq -oAPT::Architecture="$1" -oAPT::Architectures="$1" -oDir::State::status="$2" -oDebug::NoLocking=1 \
        -oDir::State::Lists="$state/lists" -oDir::Cache="$state" -oAPT::Sandbox::User=root "${@:3}"
}

# unpack_into DIRECTORY ARCHITECTURE: unpacks the packages that have been downloaded, and deletes them.
unpack_into() {
    local package
    mkdir -p "$1"
    for package in "$arm/apt/$2/archives"/*.deb; do dpkg -x "$package" "$1" && rm "$package"; done
}

# The emulator is not installed, since that can make apt remove a newer version of QEMU's other packages.
need_emulator() {
    [[ -e $arm/qemu/ready ]] && return
    local host
    host=$(dpkg --print-architecture)
    echo "Unpacking QEMU into $arm/qemu" >&2
    private_apt "$host" /var/lib/dpkg/status update
    private_apt "$host" /var/lib/dpkg/status install --download-only --reinstall --no-install-recommends qemu-system-arm >&2
    unpack_into "$arm/qemu" "$host"
    touch "$arm/qemu/ready"
}

# download_alone PACKAGE...: downloads these packages for the guest, without those that they depend on.
download_alone() {
    (cd "$arm/apt/arm64/archives" && private_apt arm64 /dev/null download "$@")
}

# Makes the guest's initial file system, and $arm/sysroot, against which programs are built.
need_guest() {
    local recipe="${guest_packages[*]} ${build_packages[*]}" root=$arm/root
    [[ $(cat "$arm/ready" 2>/dev/null) == "$recipe" ]] && return
    echo "Making the guest from Debian's packages in $arm" >&2
    rm -rf "$root" "$arm/sysroot"
    private_apt arm64 /dev/null update
    private_apt arm64 /dev/null install --download-only --no-install-recommends "${guest_packages[@]}" >&2
    unpack_into "$root" arm64
    rm -rf "${root:?}"/usr/{share,lib/*/gconv}
    cp -a "$root" "$arm/sysroot"
    download_alone "${build_packages[@]}"
    unpack_into "$arm/sysroot" arm64
    ln -s mpiexec.hydra "$root/usr/bin/mpiexec"
    ln -s mpiexec.hydra "$root/usr/bin/mpirun"
    (cd "$root" && find . | cpio --quiet --create --format=newc --owner=0:0) >"$arm/root.cpio"
    rm -rf "$root"
    echo "$recipe" >"$arm/ready"
}

# need_kernel KIB: makes $arm/kernel-KIB, with the kernel for that size of a page and the drivers for the guest's disk.
need_kernel() {
    local home=$arm/kernel-$1 package
    [[ -e $home/vmlinuz ]] && return
    private_apt arm64 /dev/null update
    # The package only depends on the one with the newest kernel.
    download_alone "${kernel_packages[$1]}"
    package=$(dpkg-deb --field "$arm/apt/arm64/archives"/linux-image-*.deb Depends)
    download_alone "${package%% *}"
    unpack_into "$home/all" arm64
    mkdir -p "$home/modules"
    find "$home/all" -regextype egrep -regex '.*/virtio(_ring|_mmio|_blk)?\.ko(\.xz)?' -exec cp {} "$home/modules" \;
    cp "$home/all"/boot/vmlinuz-* "$home/vmlinuz"
    rm -rf "$home/all"
}

need_arm_rust() {
    [[ -e $arm/rust-$arm_rust/ready ]] && return
    command -v micromamba >/dev/null || fail "micromamba is missing, and Rust for aarch64 comes from conda-forge. Install it."
    echo "Installing Rust $arm_rust for aarch64 into $arm" >&2
    micromamba create --quiet --yes --prefix "$arm/rust-$arm_rust" --override-channels --channel conda-forge \
        "rust=$arm_rust" "rust-std-$arm_target=$arm_rust" >/dev/null
    touch "$arm/rust-$arm_rust/ready"
}

# arm_cargo COMMAND ARGUMENT...: runs cargo for aarch64. Its results are under $arm/build.
arm_cargo() {
    need_arm_rust
    local bin=$arm/rust-$arm_rust/bin
    # Cargo looks for its subcommands in its home first, where rustup keeps those of another version.
    PATH=$bin:$PATH:${CARGO_HOME:-$HOME/.cargo}/bin RUSTC=$bin/rustc \
        CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
        CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=cc \
        "$bin/cargo" "$1" --locked --target $arm_target --target-dir "$arm/build" "${@:2}"
}

# need_arm_machine KIB: makes all parts for that size of a page, and brings the aarch64 build of popmeter up to date.
need_arm_machine() {
    need_packages gcc gcc-aarch64-linux-gnu libc6-dev-arm64-cross cpio >&2
    need_emulator
    need_guest
    need_kernel "$1"
    arm_cargo build --release --quiet
}
