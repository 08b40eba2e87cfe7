# shellcheck shell=bash
# Running the tests.

# These suites are about what surrounds the kernels, which is the same code on every target.
BUT_ANY_TARGET=(--no-suite export_c --no-suite onnx --no-suite files --no-suite report --no-suite grad
    --no-suite train --no-suite docs --no-suite cpp)
KERNEL_TESTS=(--suite ops --suite accuracy --suite behaviour --suite optimizers --suite native)

# run_tests VARIANT "TARGET..." [MESON_TEST_ARGUMENT...]
# Unless arguments choose the tests, only the last target runs them all.
run_tests() {
    local folder target logs=() status=0 choice
    folder=$(folder_of "$1")
    for target in $2; do
        say "testing $folder/ on $target"
        logs+=("$folder/meson-logs/$target.json")
        rm -f "${logs[-1]}"
        choice=("${@:3}")
        (($# > 2)) || [[ $2 == *"$target" ]] || choice=("${BUT_ANY_TARGET[@]}")
        TAPEGRAD_TARGET=$target meson test -C "$folder" --quiet --print-errorlogs --logbase "$target" \
            --no-suite examples "${choice[@]}" || status=1
        [[ -s ${logs[-1]} ]] || die "no test ran"
    done
    python3 tools/dev/count_cases.py "${logs[@]}" && return $status
}

# run_tests_on_every_target VARIANT [MESON_TEST_ARGUMENT...]
run_tests_on_every_target() {
    local targets
    build "$1" tests/list_targets
    targets=$("$(folder_of "$1")/tests/list_targets")
    run_tests "$1" "$targets" "${@:2}"
}

# Without Linux, Check or the libraries for files, Meson has no tests, but the bundle has most.
dev_test() {
    need locales
    configure release
    [[ -d build/tests ]] || exec ./dev ports here
    run_tests_on_every_target release "$@"
}

# The sanitizers' build counts the lines that it runs, so that coverage needs no second pass over the tests.
dev_sanitize() {
    local BUT_ANY_TARGET=("${KERNEL_TESTS[@]}") # these tests are slow, and the other suites reach the same kernels
    need locales
    rm -rf build-sanitize/profiles
    LLVM_PROFILE_FILE=$PWD/build-sanitize/profiles/%m.profraw UBSAN_OPTIONS=print_stacktrace=1 \
        run_tests_on_every_target sanitize "$@"
}

dev_coverage() {
    local least_percent=95 data=(build-sanitize/libtapegrad.so --instr-profile=build-sanitize/lines.profdata)
    dev_sanitize "$@"
    llvm-profdata merge --failure-mode=all -o build-sanitize/lines.profdata build-sanitize/profiles/*.profraw
    llvm-cov show "${data[@]}" --show-instantiations=false >build-sanitize/coverage.txt
    say "each line's count is in build-sanitize/coverage.txt"
    llvm-cov export "${data[@]}" --format=lcov | awk -F '[:,]' -v least=$least_percent '
        $1 == "DA" { lines++; covered += $3 > 0 }
        END {
            printf "%d of %d lines ran: %.1f%%\n", covered, lines, 100 * covered / lines
            exit 100 * covered < least * lines
        }' || die "coverage is under $least_percent%"
}

dev_tsan() {
    (($#)) || set -- threads nn_models
    configure tsan
    # Check forks for each case.
    TSAN_OPTIONS=halt_on_error=1:die_after_fork=0:atexit_sleep_ms=0 run_tests tsan portable "$@"
}
