# shellcheck shell=bash
# The libFuzzer targets. What they learn stays in build-fuzz/corpus/, and what they find in build-fuzz/found/.

dev_fuzz() {
    local seconds=${1:-60} names=("${@:2}") name inputs
    [[ $seconds =~ ^[1-9][0-9]*$ ]] || die "fuzz: SECONDS must be a positive number, but got '$seconds'"
    ((${#names[@]})) || mapfile -t names < <(basename -s .c tests/fuzz/*.c)
    # Meson lists the sources only when it configures.
    [[ ! tests/fuzz -nt build-fuzz/build.ninja ]] || touch tests/fuzz/meson.build
    build fuzz "${names[@]/#/tests/fuzz/}"
    for name in "${names[@]}"; do
        say "fuzzing $name for $seconds seconds"
        inputs=("build-fuzz/corpus/$name")
        mkdir -p "${inputs[0]}" build-fuzz/found
        [[ ! -d tests/fuzz/seeds/$name ]] || inputs+=("tests/fuzz/seeds/$name")
        UBSAN_OPTIONS=print_stacktrace=1 "build-fuzz/tests/fuzz/$name" -max_total_time="$seconds" -timeout=60 \
            -len_control=10 -seed="${FUZZ_SEED:-0}" -artifact_prefix="build-fuzz/found/$name-" "${inputs[@]}" \
            2>"build-fuzz/$name.log" || die "$(tail -n 80 "build-fuzz/$name.log")"
        grep DONE "build-fuzz/$name.log"
    done
}
