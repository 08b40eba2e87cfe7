# shellcheck shell=bash
# The libFuzzer targets. What they learn stays in build-fuzz/corpus/, and what they find in build-fuzz/found/.

# With FUZZ_RUNS, each tries that many inputs from a fixed seed and only the committed corpus, whatever the time,
# so that a run can be repeated.
dev_fuzz() {
    local seconds=${1:-60} names=("${@:2}") name inputs corpus=build-fuzz/corpus launcher=()
    [[ $seconds =~ ^[1-9][0-9]*$ ]] || die "fuzz: SECONDS must be a positive number, but got '$seconds'"
    local length="$seconds seconds" limits=(-max_total_time="$seconds" -seed="${FUZZ_SEED:-0}")
    if [[ ${FUZZ_RUNS:-} ]]; then
        [[ $FUZZ_RUNS =~ ^[1-9][0-9]*$ ]] || die "fuzz: FUZZ_RUNS must be a positive number, but got '$FUZZ_RUNS'"
        # Random addresses steer libFuzzer, and so does its leak check after each input. The one at exit stays.
        if setarch -R true; then launcher=(setarch -R); else say "addresses stay random, so runs may differ"; fi
        length="$FUZZ_RUNS inputs" limits=(-runs="$FUZZ_RUNS" -seed="${FUZZ_SEED:-1}" -reload=0 -use_cmp=0 -detect_leaks=0)
        corpus=build-fuzz/fresh-corpus
        rm -rf $corpus
    fi
    ((${#names[@]})) || mapfile -t names < <(basename -s .c tests/fuzz/*.c)
    # Meson lists the sources only when it configures.
    [[ ! tests/fuzz -nt build-fuzz/build.ninja ]] || touch tests/fuzz/meson.build
    build fuzz "${names[@]/#/tests/fuzz/}"
    for name in "${names[@]}"; do
        say "fuzzing $name for $length"
        inputs=("$corpus/$name")
        mkdir -p "${inputs[0]}" build-fuzz/found
        [[ ! -d tests/fuzz/seeds/$name ]] || inputs+=("tests/fuzz/seeds/$name")
        UBSAN_OPTIONS=print_stacktrace=1 "${launcher[@]}" "build-fuzz/tests/fuzz/$name" "${limits[@]}" \
            -timeout=60 -len_control=10 -artifact_prefix="build-fuzz/found/$name-" "${inputs[@]}" \
            2>"build-fuzz/$name.log" || die "$(tail -n 80 "build-fuzz/$name.log")"
        grep DONE "build-fuzz/$name.log"
    done
}
