# shellcheck shell=bash
# The build variants. "release" is in build/, and each other one in build-VARIANT/.

LIBRARY_PACKAGES=(libopenblas0 libsleef-dev libjemalloc-dev zlib1g-dev libzip-dev
    libutf8proc-dev libdlpack-dev check)
ONNX_PACKAGES=(libprotobuf-c-dev protobuf-c-compiler libonnx-dev libonnx-testdata)
# shellcheck disable=SC2034 # a Ninja target, for the other scripts
SHARED_LIBRARY=shared-library

# In CI every warning is an error, which also lets lint's gcc build come from the compiler cache.
CI_OPTIONS=()
[[ ${CI:-} != true ]] || CI_OPTIONS=(-Dwerror=true)

# Forced inlining makes the loops fast, and makes builds that need not be fast take four times as long.
FREE_INLINING=-Dalways_inline=unused

folder_of() { if [[ $1 == release ]]; then echo build; else echo "build-$1"; fi; }

# Meson finds ccache by itself only for the default compiler.
cached() { if command -v ccache >/dev/null; then echo "ccache $1"; else echo "$1"; fi; }

best_target() {
    case $(uname -m) in
    aarch64) echo neon ;;
    *) if grep -qw avx512vl /proc/cpuinfo; then echo avx512; else echo avx2; fi ;;
    esac
}

# use_sanitizers LIST TARGETS [FLAG...]
# Sets configure's variables. The loops are most of such a build, so it has only TARGETS beside the portable one.
use_sanitizers() {
    compiler=$(cached clang)
    packages+=(clang lld libclang-rt-dev llvm)
    options=("-Db_sanitize=$1" -Db_lundef=false -Doptimization=1 -Ddebug=false "-Dtargets=$2"
        "-Dc_args=-g1 $FREE_INLINING -fno-sanitize-recover=all ${*:3}" "-Dc_link_args=${*:3}"
        "-Dcpp_link_args=${*:3}")
}

# configure VARIANT
configure() {
    local folder compiler=${CC:-} options=()
    local packages=(gcc g++ libc6-dev meson ninja-build pkgconf python3 "${LIBRARY_PACKAGES[@]}" mpich libmpich-dev)
    packages+=("${ONNX_PACKAGES[@]}" binutils-{x86-64,aarch64}-linux-gnu)
    case $1 in
    release) ;;
    gcc)
        # The cache tells compilers apart by name, so the default one keeps its own if it is GCC.
        [[ -z $compiler && $(command -v cc) -ef $(command -v gcc) ]] || compiler=$(cached gcc)
        options=(-Dwerror=true)
        ;;
    # Its warnings do not depend on the optimizer, so this one doubles as the debug build.
    clang)
        compiler=$(cached clang) options=(-Dwerror=true -Dbuildtype=debug "-Dc_args=$FREE_INLINING")
        packages+=(clang lld)
        ;;
    sanitize) use_sanitizers address,undefined "$(best_target)" -fprofile-instr-generate -fcoverage-mapping ;;
    fuzz)
        use_sanitizers address,undefined "$(best_target)"
        options+=(-Dfuzzers=true)
        ;;
    tsan) use_sanitizers thread '' ;;
    cross) options=(--cross-file build-cross/machine.ini -Dio=false -Dmpi=disabled -Donnx=disabled) ;;
    emulate) options=(-Demulate_avx512=true -Dtargets=avx512 -Dio=false -Donnx=disabled) ;;
    *) die "no build variant '$1'" ;;
    esac

    need "${packages[@]}"
    folder=$(folder_of "$1")
    if [[ -f $folder/build.ninja ]]; then
        quietly ninja -C "$folder" build.ninja
    else
        say "configuring $folder/"
        # C++ gets the same sanitizers and warnings. With GNU's linker, linking the tests is a third of the build.
        [[ $compiler != *clang ]] || local -x CXX=$compiler++ CC_LD=lld CXX_LD=lld
        quietly env ${compiler:+"CC=$compiler"} meson setup "$folder" "${options[@]}" "${CI_OPTIONS[@]}"
    fi
}

# build VARIANT [TARGET...]
build() {
    configure "$1"
    ninja -C "$(folder_of "$1")" "${@:2}" >&2
}

# The same in one line, which a terminal shows counting up. The compiler's output appears only after a failure.
build_quietly() {
    local line output='' status=0
    configure "$1"
    printf 'dev: building' >&2
    while IFS= read -r line; do
        output+=$line$'\n'
        [[ ! -t 2 || ! $line =~ ^\[([0-9]+)/([0-9]+)\] ]] ||
            printf '\rdev: building %d%%' $((100 * BASH_REMATCH[1] / BASH_REMATCH[2])) >&2
    done < <(ninja -C "$(folder_of "$1")" "${@:2}" 2>&1)
    wait $! || status=$?
    echo >&2
    ((status == 0)) || die "$output"$'\n'"the build failed"
}

# Runs a command, and shows what it printed only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || die "$output"$'\n'"failed: $*"
}
