# shellcheck shell=bash
# The shared libraries' ABIs, which may only grow. x86-64 and AArch64 lay their types out alike, so one baseline
# for each library serves both.

ABI_LIBRARIES=(libtapegrad exchange/onnx/libtapegrad-onnx)

# What is inside FILE is no part of the ABI. The library's own opaque structs are never defined.
write_suppressions() {
    printf '[suppress_type]\ntype_kind = struct\nname = _IO_FILE\n' >"$1"
}

# compare_abi NAME [ABIDIFF_ARGUMENT...]
compare_abi() {
    write_suppressions build-clang/opaque.abignore
    abidiff "${@:2}" --no-default-suppression --suppressions build-clang/opaque.abignore \
        "packaging/$1.abi" "build-clang/$1.abi"
}

exports_in() { sed -nE "s/.*<elf-symbol name='([^']+)'.*/\1/p" "$1" | sort; }

# check_abi LIBRARY [--rewrite]
check_abi() {
    local name=${1##*/} missing
    abidw --headers-dir include --drop-private-types --exported-interfaces-only --no-architecture \
        --no-elf-needed --no-corpus-path --no-comp-dir-path --no-show-locs --type-id-style hash \
        --out-file "build-clang/$name.abi" "build-clang/$1.so"
    if [[ ${2:-} ]]; then
        compare_abi "$name" --harmless || true
        cp "build-clang/$name.abi" packaging/
        say "the baseline of $name now has the changes above, if any"
        return
    fi
    compare_abi "$name" --no-added-syms || die "the ABI of $name has changed by more than additions"
    # Nothing guards a function that the baseline lacks.
    missing=$(comm -13 <(exports_in "packaging/$name.abi") <(exports_in "build-clang/$name.abi") | paste -sd ' ')
    [[ -z $missing ]] || say "the baseline lacks $missing: run ./dev abi --rewrite before a release"
    say "the ABI of $name holds all that the baseline does"
}

dev_abi() {
    local library
    [[ ${1:-} =~ ^(--rewrite)?$ ]] || die "abi: unknown argument '$1'"
    need abigail-tools
    build clang "$SHARED_LIBRARY" onnx-library
    for library in "${ABI_LIBRARIES[@]}"; do check_abi "$library" "$@"; done
}
