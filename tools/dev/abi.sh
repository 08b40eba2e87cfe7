# shellcheck shell=bash
# The shared library's ABI, which may only grow. x86-64 and AArch64 lay its types out alike, so one baseline
# serves both.

ABI_BASELINE=packaging/libtapegrad.abi

# What is inside FILE is no part of the ABI. The library's own opaque structs are never defined.
write_suppressions() {
    printf '[suppress_type]\ntype_kind = struct\nname = _IO_FILE\n' >"$1"
}

# compare_abi [ABIDIFF_ARGUMENT...]
compare_abi() {
    write_suppressions build-clang/opaque.abignore
    abidiff "$@" --no-default-suppression --suppressions build-clang/opaque.abignore \
        $ABI_BASELINE build-clang/libtapegrad.abi
}

exports_in() { sed -nE "s/.*<elf-symbol name='([^']+)'.*/\1/p" "$1" | sort; }

dev_abi() {
    local missing
    need abigail-tools
    build clang "$SHARED_LIBRARY"
    abidw --headers-dir include --drop-private-types --exported-interfaces-only --no-architecture \
        --no-elf-needed --no-corpus-path --no-comp-dir-path --no-show-locs --type-id-style hash \
        --out-file build-clang/libtapegrad.abi build-clang/libtapegrad.so
    case ${1:-} in
    --rewrite)
        compare_abi --harmless || true
        cp build-clang/libtapegrad.abi $ABI_BASELINE
        say "the baseline now has the changes above, if any"
        ;;
    '')
        compare_abi --no-added-syms || die "the ABI has changed by more than additions"
        # Nothing guards a function that the baseline lacks.
        missing=$(comm -13 <(exports_in $ABI_BASELINE) <(exports_in build-clang/libtapegrad.abi) | paste -sd ' ')
        [[ -z $missing ]] || say "the baseline lacks $missing: run ./dev abi --rewrite before a release"
        say "the ABI holds all that the baseline does"
        ;;
    *) die "abi: unknown argument '$1'" ;;
    esac
}
