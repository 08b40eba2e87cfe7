# shellcheck shell=bash
# The bundle, and the tests on each system that it is for. Each port has a folder in build-ports/.

PORTS=(here musl windows armhf x86 wasm macos)
ZIG_FOLDER=$PWD/.cache/zig

# These need a package that the bundle does without, a compiler, or Linux's own calls.
NOT_PORTABLE=(tests/{fuzz,install,cpp,extras/{mpi,onnx,export_c}}/% tests/host/calls/%
    tests/host/test_{host,openblas,huge,float_exceptions}.c tests/runtime/machine.c
    tests/extras/files/{dlpack,out_of_memory,saving}.c tests/extras/report/progress.c tests/train/long_run.c)
WITH_FORK=(tests/runtime/errors.c tests/host/test_threads.c tests/extras/files/loading.c)
WITH_THREADS=(tests/host/test_out_of_memory.c tests/nn/models.c tests/extras/files/torch.c)
left_out=()

dev_bundle() {
    need gcc libc6-dev meson ninja-build python3
    packaging/bundle/generate.py build/bundle build/bundle-meson
    say "build/bundle/ is ready: cc -O2 -Ibuild/bundle build/bundle/*.c main.c -lm"
}

# make_port NAME GOAL COMPILER [VARIABLE=VALUE...]
# A port runs in a shell of its own, and may set left_out. PORTS_MAKE has further arguments of make, such as ONLY=ops_every_op.
make_port() {
    local further
    read -ra further <<<"${PORTS_MAKE:-}"
    say "port: $1"
    make -k -s -j "$(getconf _NPROCESSORS_ONLN)" -f tools/ports/Makefile "$2" OUT="build-ports/$1" CC="$(cached "$3")" \
        LEFT_OUT="${NOT_PORTABLE[*]} ${left_out[*]}" "${@:4}" "${further[@]}"
}

port_here() {
    [[ $OSTYPE != msys* && $OSTYPE != cygwin* ]] || left_out=("${WITH_FORK[@]}")
    make_port here test "${CC:-cc}" TEST_FLAGS=-pthread
}

port_musl() {
    need musl-tools
    make_port musl test musl-gcc LDFLAGS=-static
}

# With POSIX threads, as in MSYS2. Only the tests use those.
port_windows() {
    need gcc-mingw-w64-x86-64-posix wine wine64
    left_out=("${WITH_FORK[@]}")
    export WINEPREFIX=$PWD/build-ports/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=' LC_ALL=C.UTF-8
    WINEPATH=$(dirname "$(x86_64-w64-mingw32-gcc-posix -print-file-name=libwinpthread-1.dll)")
    export WINEPATH
    mkdir -p "$WINEPREFIX"
    # Its services would start anew for each program, and hold that one's output open.
    wineserver -p || true
    trap 'wineserver -k' EXIT
    wine wineboot >/dev/null 2>&1
    make_port windows test x86_64-w64-mingw32-gcc-posix TEST_FLAGS='-pthread -static' RUN=wine && check_dll
}

# Meson builds it with no dependency, and the README's first program links it.
check_dll() {
    local folder=build-ports/dll
    [[ -f $folder/build.ninja ]] || quietly meson setup $folder --cross-file tools/ports/mingw.ini \
        --auto-features=disabled -Dtargets=avx2 -Dexamples=false -Dwerror=true
    quietly ninja -C $folder "$SHARED_LIBRARY"
    quietly x86_64-w64-mingw32-gcc -Iinclude build-ports/windows/example.c $folder/libtapegrad.dll.a -o $folder/example.exe
    [[ $(wine $folder/example.exe) == 'float32[4] [1, 1, 0.13533528, 1]'* ]] || die "the DLL gave something else"
    say "the example runs with the DLL"
}

port_armhf() {
    need gcc-arm-linux-gnueabihf libc6-dev-armhf-cross qemu-user
    left_out=("${WITH_FORK[@]}")
    make_port armhf test arm-linux-gnueabihf-gcc LDFLAGS=-static TEST_FLAGS=-O1 RUN=qemu-arm
}

port_x86() {
    need gcc-i686-linux-gnu libc6-dev-i386-cross
    make_port x86 test "i686-linux-gnu-gcc -Wno-psabi" LDFLAGS=-static
}

need_wasm() {
    need clang lld wasi-libc libclang-rt-dev-wasm32
    command -v node >/dev/null || need nodejs
}

WASM_COMPILER="clang --target=wasm32-wasi -msimd128"
# The linker's own stack has 64 KiB, and overflows into the data unless it comes first.
WASM_STACK=-Wl,-z,stack-size=1048576,--stack-first
# Node 20 can crash if it collects garbage inside a fast call of WASI.
NODE_WASI="node --no-warnings --no-turbo-fast-api-calls --experimental-wasi-unstable-preview1 tools/devices/run_wasm.mjs"

port_wasm() {
    need_wasm
    left_out=("${WITH_FORK[@]}" "${WITH_THREADS[@]}")
    make_port wasm test "$WASM_COMPILER" LDFLAGS="$WASM_STACK" RUN="$NODE_WASI"
}

# Nothing here can run the result.
port_macos() {
    local cpu
    PATH=$PATH:$ZIG_FOLDER/bin
    if ! command -v zig >/dev/null; then
        command -v micromamba >/dev/null || die "building for macOS takes zig, or micromamba to install it"
        quietly micromamba create -y -p "$ZIG_FOLDER" -c conda-forge zig
    fi
    for cpu in aarch64 x86_64; do
        make_port "macos-$cpu" link "zig cc -target $cpu-macos -g0 -DHAS_LAPACK" || return
    done
}

dev_ports() {
    local port failed=()
    (($#)) || set -- "${PORTS[@]}"
    for port; do [[ " ${PORTS[*]} " == *" $port "* ]] || die "ports: there is no '$port', only: ${PORTS[*]}"; done
    need make
    dev_bundle
    for port; do ("port_$port") || failed+=("$port"); done
    ((${#failed[@]} == 0)) || die "these ports failed: ${failed[*]}"
}

dev_web() {
    local objects
    need make chromium
    need_wasm
    dev_bundle
    make_port wasm build-ports/wasm/example.exe "$WASM_COMPILER" LDFLAGS="$WASM_STACK"
    mapfile -t objects < <(basename -s .c build/bundle/*.c | sed 's|.*|build-ports/wasm/&.o|')
    mkdir -p build/web
    cp examples/web_fit.html build/web/index.html
    $WASM_COMPILER -O2 -s -mexec-model=reactor -Ibuild/bundle examples/web_fit.c "${objects[@]}" \
        "$WASM_STACK" -Wl,--export=start,--export=add_point,--export=train,--export=fit -o build/web/web_fit.wasm
    python3 tools/dev/check_page.py build/web || die "the page did not draw the fit"
    say "to see it: python3 -m http.server --bind 127.0.0.1 --directory build/web"
}
