# shellcheck shell=bash
# Running the tests.

# run_tests VARIANT "TARGET..." [MESON_TEST_ARGUMENT...]
run_tests() {
    local folder target logs=() status=0
    folder=$(folder_of "$1")
    for target in $2; do
        say "testing $folder/ on $target"
        logs+=("$folder/meson-logs/$target.json")
        rm -f "${logs[-1]}"
        TAPEGRAD_TARGET=$target meson test -C "$folder" --quiet --print-errorlogs --logbase "$target" \
            --no-suite examples "${@:3}" || status=1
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

dev_test() {
    need locales
    run_tests_on_every_target release "$@"
}

dev_sanitize() {
    need locales
    run_tests_on_every_target sanitize "$@"
}
