# shellcheck shell=bash
# The build variants. "release" is in build/, and each other one in build-VARIANT/.

LIBRARY_PACKAGES=(libopenblas-dev libsleef-dev libjemalloc-dev zlib1g-dev libjansson-dev libdlpack-dev check)
# shellcheck disable=SC2034 # a Ninja target, for the other scripts
SHARED_LIBRARY=shared-library

folder_of() { if [[ $1 == release ]]; then echo build; else echo "build-$1"; fi; }

# Meson finds ccache by itself only for the default compiler.
cached() { if command -v ccache >/dev/null; then echo "ccache $1"; else echo "$1"; fi; }

# configure VARIANT
configure() {
    local folder compiler=${CC:-} options=()
    local packages=(gcc libc6-dev meson ninja-build pkgconf python3 "${LIBRARY_PACKAGES[@]}" mpich libmpich-dev)
    case $1 in
    release) ;;
    gcc | clang)
        compiler=$(cached "$1") options=(-Dwerror=true) packages+=("$1")
        ;;
    sanitize)
        options=('-Db_sanitize=address,undefined' -Doptimization=1 -Ddebug=true
            '-Dc_args=-g1 -fno-sanitize-recover=all')
        ;;
    tsan) options=(-Db_sanitize=thread -Doptimization=1 -Ddebug=true -Dc_args=-g1 -Dmpi=disabled) ;;
    fuzz)
        compiler=$(cached clang) packages+=(clang libclang-rt-dev llvm)
        options=(-Dfuzzers=true '-Db_sanitize=address,undefined' -Db_lundef=false -Doptimization=1 -Ddebug=true
            '-Dc_args=-g1 -fno-sanitize-recover=all' -Dmpi=disabled)
        ;;
    cross) options=(--cross-file build-cross/machine.ini -Dwerror=true -Dio=false -Dmpi=disabled) ;;
    emulate) options=(-Demulate_avx512=true -Dio=false) ;;
    *) die "no build variant '$1'" ;;
    esac
    # This also lets lint's gcc build come from the compiler cache.
    if [[ ${CI:-} == true ]]; then options+=(-Dwerror=true); fi

    need "${packages[@]}"
    folder=$(folder_of "$1")
    if [[ -f $folder/build.ninja ]]; then
        quietly ninja -C "$folder" build.ninja
    else
        say "configuring $folder/"
        quietly env ${compiler:+"CC=$compiler"} meson setup "$folder" "${options[@]}"
    fi
}

# build VARIANT [TARGET...]
build() {
    configure "$1"
    ninja -C "$(folder_of "$1")" "${@:2}" >&2
}

# Runs a command, and shows what it printed only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || die "$output"$'\n'"failed: $*"
}
