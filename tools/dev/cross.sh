# shellcheck shell=bash
# The targets that this CPU lacks: the other architecture under qemu-user, and emulated AVX-512.

SYSROOT=$PWD/build-cross/sysroot

# fetch_sysroot DEBIAN_ARCHITECTURE
# A private apt state resolves the libraries for the other architecture; the host's packages stay as they are.
fetch_sysroot() {
    local apt=$PWD/build-cross/apt package link
    [[ ! -d $SYSROOT ]] || return 0
    say "unpacking Debian's $1 libraries into $SYSROOT"
    mkdir -p "$apt"/{lists,archives}/partial "$apt/root"
    : >"$apt/status"
    local options=(-qq -o "APT::Architecture=$1" -o "APT::Architectures=$1" -o "Dir::State::Lists=$apt/lists"
        -o "Dir::State::Status=$apt/status" -o "Dir::State::extended_states=$apt/extended_states"
        -o "Dir::Cache=$apt" -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)")
    apt-get "${options[@]}" update || say "apt-get update failed; trying the package lists that came"
    quietly apt-get "${options[@]}" install -y --download-only --no-install-recommends \
        libc6-dev libopenblas0-pthread libsleef-dev check
    for package in "$apt"/archives/*.deb; do dpkg -x "$package" "$apt/root"; done
    # Absolute links would lead out to the host.
    while read -r link; do
        ln -sfnr "$apt/root$(readlink "$link")" "$link"
    done < <(find "$apt/root" -type l -lname '/*')
    mv "$apt/root" "$SYSROOT"
    rm -r "$apt"
}

# write_cross_file CPU
write_cross_file() {
    local triplet=$1-linux-gnu compiler
    # The packages' scripts, which would link OpenBLAS into the usual folder, have not run.
    local libraries=$SYSROOT/usr/lib/$triplet blas=$SYSROOT/usr/lib/$triplet/openblas-pthread
    compiler=$(cached "$triplet-gcc")
    cat >build-cross/machine.ini <<END
[binaries]
c = ['${compiler/ /"', '"}']
ar = '$triplet-ar'
strip = '$triplet-strip'
pkgconfig = 'pkg-config'
exe_wrapper = ['qemu-$1', '-cpu', 'max', '-L', '$SYSROOT', '-E', 'LD_LIBRARY_PATH=$blas']

[built-in options]
c_args = ['--sysroot=$SYSROOT']
c_link_args = ['--sysroot=$SYSROOT', '-Wl,-rpath-link,$libraries:$SYSROOT/lib/$triplet']

[properties]
sys_root = '$SYSROOT'
pkg_config_libdir = ['$libraries/pkgconfig']

[host_machine]
system = 'linux'
cpu_family = '$1'
cpu = '$1'
endian = 'little'
END
}

dev_cross() {
    local cpu architecture target
    case $(uname -m) in
    x86_64) cpu=aarch64 architecture=arm64 target=neon ;;
    aarch64) cpu=x86_64 architecture=amd64 target=avx2 ;;
    *) die "cross runs on x86-64 and AArch64" ;;
    esac
    command -v apt-get >/dev/null || die "cross takes its libraries from Debian, and needs apt-get"
    need "gcc-${cpu/_/-}-linux-gnu" "libc6-dev-$architecture-cross" qemu-user
    fetch_sysroot $architecture
    [[ -f build-cross/build.ninja ]] || write_cross_file $cpu
    configure cross
    (($#)) || set -- "${KERNEL_TESTS[@]}"
    run_tests cross $target "$@"
}

# This variant also leaves extras/files/ out, and is built whole to show that everything else does without it.
dev_emulate() {
    build emulate
    [[ $(uname -m) == x86_64 ]] || return 0
    build-emulate/tests/list_targets | grep -x avx512 >/dev/null || die "emulating AVX-512 needs a CPU with AVX2"
    (($#)) || set -- "${KERNEL_TESTS[@]}"
    run_tests emulate avx512 "$@"
}
