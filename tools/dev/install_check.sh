# shellcheck shell=bash
# Uses the last commit as a user would, outside the checkout: from its tarball, installed, and as a subproject.

MOST_STRIPPED_BYTES=2500000
MOST_EXAMPLE_BYTES=400000

# check_exports FILE NAME PREFIX
check_exports() {
    local foreign
    foreign=$(nm -D --defined-only --format=just-symbols "$1" | sed "/^$3/d")
    [[ -z $foreign ]] || die "$2 exports more than $3 symbols: $foreign"
    [[ $(readelf -d "$1") =~ soname:\ \[$2\.so\.[0-9]+\.[0-9]+\] ]] || die "the soname of $2 has no version"
}

check_shared_library() {
    local size
    check_exports "$1" libtapegrad 'tgi\?_'
    ! needs_jemalloc "$1" || die "the library needs jemalloc, so dlopen would fail"
    strip -o stripped.so "$1"
    size=$(stat -c %s stripped.so)
    ((size <= MOST_STRIPPED_BYTES)) || die "the library is $size bytes stripped, above $MOST_STRIPPED_BYTES"
    say "the library exports only tg_ and tgi_ symbols, and is $size bytes stripped"
}

needs_jemalloc() { [[ $(readelf -d "$1") == *libjemalloc* ]]; }

# check_example WAY COMMAND...
# The slope of elu is 1 above 0, and exp(-2) = 0.135335283... at -2.
check_example() {
    "${@:2}" >printed
    diff <(echo 'float32[4] [1, 1, 0.13533528, 1]') printed || die "$1: the example printed something else"
    [[ $1 != *jemalloc* ]] || needs_jemalloc "$2" || die "$1: the linker dropped jemalloc"
    say "the example runs: $1"
}

install_from_tarball() {
    mkdir source
    tar -xf "$1" -C source --strip-components=1
    say "building the tarball"
    quietly meson setup source/build source --prefix="$PWD/prefix" --libdir=lib "${CI_OPTIONS[@]}" \
        --auto-features=enabled
    # The tests that read files of the source tree, which the tarball might lack.
    quietly meson test -C source/build documented_code files_{checkpoints,state_dicts} onnx_loading export_steps
    quietly meson install -C source/build
    mv source/bundle install/bundle/
    rm -r source
}

check_pkg_config() {
    local strict=(-Wall -Wextra -pedantic -Werror) plain jemalloc static
    read -ra plain < <(pkg-config --cflags --libs tapegrad)
    read -ra jemalloc < <(pkg-config --cflags --libs tapegrad-jemalloc)
    read -ra static < <(pkg-config --static --cflags --libs tapegrad | sed 's/-ltapegrad/-l:libtapegrad.a/')

    cc -std=c11 "${strict[@]}" example.c "${plain[@]}" -o example
    check_example "pkg-config" ./example
    cc -std=c11 "${strict[@]}" example.c "${jemalloc[@]}" -o example
    check_example "pkg-config, with jemalloc" ./example
    cc -std=c11 "${strict[@]}" -s example.c "${static[@]}" -Wl,--gc-sections -o example
    LD_LIBRARY_PATH='' check_example "pkg-config, static, in $(stat -c %s example) bytes" ./example
    (($(stat -c %s example) <= MOST_EXAMPLE_BYTES)) || die "that is more than $MOST_EXAMPLE_BYTES"
    c++ -std=c++17 "${strict[@]}" -x c++ example.c "${plain[@]}" -o example
    check_example "as C++17" ./example
    cc -shared -fPIC example.c "${plain[@]}" -o example.so
    cc install/host.c -ldl -o host
    check_example "loaded with dlopen" ./host ./example.so
}

# check_mpi CHECKOUT
check_mpi() {
    local flags
    check_exports prefix/lib/libtapegrad-mpi.so libtapegrad-mpi tg_mpi_
    read -ra flags < <(pkg-config --cflags --libs tapegrad-mpi)
    cc -std=c11 -Wall -Wextra -Werror "$1/examples/data_parallel.c" "${flags[@]}" -o with-mpi
    UCX_TLS=self,sm quietly ./with-mpi
    say "libtapegrad-mpi exports only tg_mpi_ symbols, and its example runs on one rank"
}

# check_onnx CHECKOUT
check_onnx() {
    local plain static
    check_exports prefix/lib/libtapegrad-onnx.so libtapegrad-onnx tg_onnx_
    read -ra plain < <(pkg-config --cflags --libs tapegrad-onnx)
    read -ra static < <(pkg-config --static --cflags --libs tapegrad-onnx | sed -E 's/-l(tapegrad[a-z-]*)/-l:lib\1.a/g')
    cc -Wall -Wextra -Werror "$1/examples/fine_tune.c" "${plain[@]}" -o with-onnx
    quietly ./with-onnx
    cc -Wall -Wextra -Werror "$1/examples/fine_tune.c" "${static[@]}" -o with-onnx
    LD_LIBRARY_PATH='' quietly ./with-onnx
    LD_LIBRARY_PATH='' quietly prefix/bin/tapegrad-onnx "$1/tests/fuzz/seeds/onnx/network.onnx" network
    cc -std=c99 -c network.c
    say "libtapegrad-onnx exports only tg_onnx_ symbols, and its example and command run"
}

# check_cmake CHECKOUT
check_cmake() {
    cp example.c "$1/examples/fine_tune.c" install/cmake/
    quietly cmake -S install/cmake -B with-cmake -G Ninja -DCMAKE_PREFIX_PATH="$PWD/prefix"
    quietly ninja -C with-cmake
    check_example "CMake, with jemalloc" with-cmake/shared
    check_example "CMake, static" with-cmake/static
    quietly with-cmake/onnx
    quietly cmake -S install/requests -B with-requests -G Ninja -DCMAKE_PREFIX_PATH="$PWD/prefix"
    say "CMake honours versions and components"
}

check_bundle() {
    cp example.c install/bundle/
    quietly cmake -S install/bundle -B with-bundle -G Ninja -DCMAKE_C_FLAGS=-DTAPEGRAD_PORTABLE
    quietly ninja -C with-bundle
    check_example "the tarball's bundle, with CMake and cc -static" with-bundle/example
}

# As MSVC would read them, but for the C library's own.
check_headers() {
    mkdir empty
    touch empty/std{bool,def,int,io}.h
    cc -E -dD -undef -nostdinc -Iempty -Iprefix/include -D_MSC_VER -D_WIN32 prefix/include/tapegrad.h >headers.i
    ! grep -E '__(attribute|builtin|extension|typeof)|\(\{|_Atomic|_Complex' headers.i || die "MSVC lacks that"
    say "the headers need no extension of GCC's"
}

# check_subproject CHECKOUT
check_subproject() {
    cp example.c install/meson/
    mkdir install/meson/subprojects
    cat >install/meson/subprojects/tapegrad.wrap <<END
[wrap-git]
url = file://$1
revision = $(git -C "$1" rev-parse HEAD)

[provide]
dependency_names = tapegrad, tapegrad-jemalloc
END
    # Without the vector targets, which are most of the build and get the same flags.
    quietly meson setup with-meson install/meson --fatal-meson-warnings --force-fallback-for=tapegrad \
        -Dtapegrad:targets= -Dwerror=true
    # The kernels are what is compiled for a target, and the last -O of a command is the one that counts.
    [[ $(sed -nE '/-DTARGET=/s/^ *"command":.* (-O.) .*/\1/p' with-meson/compile_commands.json | sort -u) == -O3 ]] ||
        die "a subproject of a debug build has unoptimized kernels"
    quietly ninja -C with-meson shared static
    check_example "a Meson subproject, with jemalloc" with-meson/shared
    check_example "a Meson subproject, static" with-meson/static
}

dev_install_check() {
    local checkout=$PWD
    need git g++ cmake binutils locales
    configure release
    rm -rf build/meson-dist
    quietly meson dist -C build --no-tests --allow-dirty --formats gztar

    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    cp -r tests/install "$scratch"
    awk '/^```c$/ { inside = 1; next } inside && /^```/ { exit } inside' README.md >"$scratch/example.c"
    cd "$scratch" || exit

    install_from_tarball "$checkout"/build/meson-dist/*.tar.gz
    check_shared_library prefix/lib/libtapegrad.so
    PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig LD_LIBRARY_PATH=$PWD/prefix/lib check_pkg_config
    PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig LD_LIBRARY_PATH=$PWD/prefix/lib check_mpi "$checkout"
    PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig LD_LIBRARY_PATH=$PWD/prefix/lib check_onnx "$checkout"
    check_cmake "$checkout"
    check_bundle
    check_headers
    check_subproject "$checkout"
}
