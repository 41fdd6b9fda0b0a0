# shellcheck shell=bash
# Sourced after packages.sh. It says which files an installation of popmeter has, and puts them in place.

# put MODE NAME: installs standard input as the file NAME under the prefix.
# Running jobs may have the old file mapped, so it is replaced and never written to. An old executable or library also
# keeps a name in lib/popmeter-old, since NFS would take a file without one away from the jobs on other hosts.
put() {
    local file=$prefix/$2 old_files=$prefix/lib/popmeter-old
    install -D --mode="$1" /dev/stdin "$file.new"
    if cmp --silent "$file.new" "$file"; then
        rm "$file.new"
        return
    fi
    if [[ $1 == 755 && -f $file ]]; then
        mkdir -p "$old_files"
        local kept
        kept=$old_files/${2##*/}.$(stat --format=%i "$file")
        # A hard link leaves no moment in which a job that is just starting would find no library.
        ln --force "$file" "$kept" 2>/dev/null || mv --force "$file" "$kept"
    fi
    mv --force "$file.new" "$file"
}

# install_tree PREFIX BUILT POPMETER: installs the command and the libraries from the directory BUILT, and all that goes with
# them. POPMETER is a build of the command that runs on this machine, and writes the man page and the completions.
install_tree() {
    local prefix=$1 built=$2 popmeter=$3 version library file
    version=$(version "$popmeter")
    for library in libpopmeter.so libpopmeter_stub.so; do
        put 755 "lib/$library" <"$built/$library"
    done
    put 755 bin/popmeter <"$built/popmeter"
    for file in include/*; do
        put 644 "$file" <"./$file"
    done
    put 644 lib/cmake/popmeter/popmeterConfig.cmake <cmake/popmeterConfig.cmake
    sed "s/@VERSION@/$version/" cmake/version.cmake.in | put 644 lib/cmake/popmeter/popmeterConfigVersion.cmake
    for file in pkgconfig/*.pc; do
        sed "s|^prefix=.*|&/..|; s|target/release|lib|; s|^Version:.*|Version: $version|" "$file" | put 644 "lib/$file"
    done
    "$popmeter" man | put 644 share/man/man1/popmeter.1
    "$popmeter" completions bash | put 644 share/bash-completion/completions/popmeter
    "$popmeter" completions zsh | put 644 share/zsh/site-functions/_popmeter
    "$popmeter" completions fish | put 644 share/fish/vendor_completions.d/popmeter.fish
    put 644 "share/modulefiles/popmeter/$version" <packaging/modulefiles/popmeter
    for file in README.md CONTRIBUTING.md LICENSE-* docs/*; do
        put 644 "share/doc/popmeter/$file" <"$file"
    done
}
