# shellcheck shell=bash
# Format and static analysis.

# clang-tidy sees a header through the sources that include it.
a_source_including() { git grep --untracked -l "include \"$1\"" -- '*.c' | sed 1q || true; }

lint_c() {
    local file sources=() status=0
    need clang-format clang-tidy
    configure clang
    lint_layers "$@" || status=1
    clang-format --dry-run --Werror "$@" || status=1
    for file; do
        if [[ $file == *.c ]]; then sources+=("$file"); else sources+=("$(a_source_including "$file")"); fi
    done
    # Some include what the build generates.
    [[ ${sources[*]} != *@(examples/?(cartpole_)device|bench/exported).c* ]] ||
        build clang examples/{learner,ilqr}.h bench/networks.h
    python3 tools/dev/thin_commands.py build-clang/compile_commands.json build-clang/thin
    printf '%s\n' "${sources[@]}" | sort -u | xargs -r -n 1 -P "$(nproc)" clang-tidy --quiet -p build-clang/thin 2>&1 |
        sed -E '/^[0-9]+ warnings? generated/d' || status=1
    return $status
}

lint_shell() {
    need shellcheck
    shellcheck --external-sources "$@"
}

lint_python() {
    need flake8 mypy
    # Third-party packages stay untyped, so that the result does not depend on which are installed.
    flake8 --max-line-length 112 "$@" &&
        mypy --strict --no-site-packages --ignore-missing-imports --allow-subclassing-any --no-warn-return-any \
            --allow-untyped-decorators --no-namespace-packages --cache-dir .cache/mypy --no-error-summary "$@"
}

dev_lint() {
    local file files=("$@") c=() cpp=() shell=() python=() status=0
    need git
    (($#)) || mapfile -t files < <(git ls-files --cached --others --exclude-standard)
    ((${#files[@]})) || die "no files to check"
    for file in "${files[@]}"; do
        case $file in
        *.c | *.h) c+=("$file") ;;
        *.cpp | *.hpp) cpp+=("$file") ;;
        *.sh | dev | .ci/run) shell+=("$file") ;;
        *.py) python+=("$file") ;;
        esac
    done
    ((${#shell[@]} == 0)) || lint_shell "${shell[@]}" || status=1
    ((${#python[@]} == 0)) || lint_python "${python[@]}" || status=1
    ((${#c[@]} == 0)) || lint_c "${c[@]}" || status=1
    ((${#cpp[@]} == 0)) || { need clang-format && clang-format --dry-run --Werror "${cpp[@]}"; } || status=1
    if (($# == 0)); then
        build gcc || status=1
        build clang "$SHARED_LIBRARY" || status=1 # clang-tidy has given Clang's warnings for the rest
    fi
    ((status == 0)) || die "lint failed"
    say "lint passed"
}
