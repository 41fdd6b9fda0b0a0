# shellcheck shell=bash
# Sourced by the other scripts. It changes to the repository's root, and defines functions that install what they need.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
target=${CARGO_TARGET_DIR:-$PWD/target}

# Open MPI refuses root, and more ranks than cores, unless told otherwise.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1

fail() {
    echo "$0: $*" >&2
    exit 1
}

# skipped WHAT REASON: reports a check that was left out, in the form that scripts/test collects.
skipped() {
    echo "SKIPPED: $1: $2" >&2
}

# Installs those of the named Debian packages that are missing, or says how to.
need_packages() {
    local package missing=() as_root=()
    command -v dpkg-query >/dev/null || fail "this is no Debian system. Install what Debian calls: $*"
    for package in "$@"; do
        [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        sudo -n true 2>/dev/null || fail "packages are missing. As root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    echo "Installing Debian packages: ${missing[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs Open MPI, unless some MPI library already provides mpicc and mpiexec.
need_some_mpi() {
    if ! command -v mpicc >/dev/null || ! command -v mpiexec >/dev/null; then
        need_packages gcc openmpi-bin libopenmpi-dev
    fi
}

# Makes a Python environment with the readers and linters in $target/python.
need_python_tools() {
    cmp -s tests/requirements.txt "$target/python/requirements.txt" && return
    echo "Installing Python packages into $target/python: $(xargs <tests/requirements.txt)"
    /usr/bin/python3 -m venv --clear "$target/python"
    "$target/python/bin/pip" install --quiet -r tests/requirements.txt
    cp tests/requirements.txt "$target/python/"
}

# Puts the headers of CUDA 11.8, 12 and 13 into $target/cuda/MAJOR/include, and each one's CUPTI beside them. They are
# NVIDIA's, and come from its Python packages. Those of the older versions lack the folder crt, so all take the newest.
need_cuda_headers() {
    local packages major crt=nvidia-cuda-crt==13.5.79 download=$target/cuda/download
    for packages in "11 nvidia-cuda-cupti-cu11==11.8.87 nvidia-cuda-runtime-cu11==11.8.89" \
        "12 nvidia-cuda-cupti-cu12==12.9.79 nvidia-cuda-runtime-cu12==12.9.79" \
        "13 nvidia-cuda-cupti==13.5.76 nvidia-cuda-runtime==13.5.76"; do
        major=${packages%% *}
        [[ $(cat "$target/cuda/$major/packages" 2>/dev/null) != "$packages $crt" ]] || continue
        echo "Fetching the headers of CUDA $major into $target/cuda/$major"
        rm -rf "$download" "$target/cuda/$major"
        xargs "$target/python/bin/pip" install --quiet --no-deps --target "$download" $crt <<<"${packages#* }"
        mkdir -p "$target/cuda/$major/include"
        cp -r "$download"/nvidia/*/include/[!_]* "$target/cuda/$major/include/"
        mv "$download"/nvidia/*/lib/libcupti.so.* "$target/cuda/$major/"
        rm -rf "$download"
        echo "$packages $crt" >"$target/cuda/$major/packages"
    done
}

# Puts the explorer's linters and the browser's driver into cli/node_modules.
need_javascript_tools() {
    command -v npm >/dev/null || need_packages nodejs npm
    cmp -s cli/package-lock.json cli/node_modules/.installed-lock.json && return
    echo "Installing the packages of cli/package.json into cli/node_modules"
    npm ci --prefix cli --loglevel=error
    cp cli/package-lock.json cli/node_modules/.installed-lock.json
}

# Installs Chromium and its driver.
need_browser_tools() {
    need_packages chromium-headless-shell fonts-liberation
    need_javascript_tools
}

need_cargo() {
    command -v cargo >/dev/null || fail "cargo is missing. Install Rust 1.94 or later, for example with rustup."
}

# Brings the release build up to date.
build() {
    need_cargo
    cargo build --release --locked --target-dir "$target"
}

# version POPMETER: prints the version of that build of the command.
version() {
    "$1" --version | cut -d ' ' -f 2
}
