# shellcheck shell=bash
# Exported C, on the compilers and machines that it is for.

STRICT_C99=(-std=c99 -pedantic -Wall -Wextra -Werror)
DEVICE_SOURCES=(-Ibuild/examples examples/device.c build/examples/learner.c)

dev_export() {
    local checked="clang -fsanitize=address,undefined -fno-sanitize-recover=all" status=0 program
    need clang libclang-rt-dev g++
    build release tests/test_export_{sweep,ops,values,steps,loops,fusion,matrices} examples/learner.c
    TAPEGRAD_TEST_COMPILERS=$checked build/tests/test_export_sweep &
    TAPEGRAD_TEST_COMPILERS="gcc -O1;$checked" build/tests/test_export_ops || status=1
    for program in steps loops fusion matrices; do
        TAPEGRAD_TEST_COMPILERS="gcc -O3 -march=native;$checked" "build/tests/test_export_$program" || status=1
    done
    TAPEGRAD_TEST_COMPILERS="gcc -O3 -march=native;clang -O2 -funsafe-math-optimizations;$checked" \
        build/tests/test_export_values || status=1
    wait $! || status=1
    ((status == 0)) || die "exported C did not build, or differs from the library"
    say "calling an exported step from C++"
    gcc "${STRICT_C99[@]}" -c build/examples/learner.c -o build/learner.o
    g++ -pedantic -Wall -Wextra -Werror -Ibuild/examples -x c++ examples/device.c -x none build/learner.o -o build/device++
    build/device++
}

dev_wasm() {
    need clang lld wasi-libc libclang-rt-dev-wasm32
    command -v node >/dev/null || need nodejs
    build release examples/learner.c
    clang --target=wasm32-wasi "${STRICT_C99[@]}" -O2 -msimd128 "${DEVICE_SOURCES[@]}" -o build/device.wasm
    node --no-warnings --experimental-wasi-unstable-preview1 tools/devices/run_wasm.mjs build/device.wasm
}

# The linker script has the limits on flash and RAM.
dev_cortex_m() {
    need gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm
    build release examples/learner.c
    arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfloat-abi=hard "${STRICT_C99[@]}" -Os -ffunction-sections \
        --specs=nano.specs --specs=nosys.specs -nostartfiles -T tools/devices/cortex_m4.ld \
        -Wl,--gc-sections,--print-memory-usage "${DEVICE_SOURCES[@]}" -x c tools/devices/cortex_m4_start.inc -lm \
        -o build/device.elf
    timeout 300 qemu-system-arm -machine mps2-an386 -nographic -monitor none -serial none -nic none -semihosting \
        -kernel build/device.elf
}
