# shellcheck shell=bash
# The shared library's ABI, which may only grow. x86-64 and AArch64 lay its types out alike, so one baseline
# serves both.

ABI_BASELINE=packaging/libtapegrad.abi

# What is inside FILE, and inside the structs that the public headers only name, is no part of the ABI.
write_suppressions() {
    local opaque
    opaque=$(sed -nE 's/^typedef struct (tg_[a-z_]+) \1;.*/\1/p' include/tapegrad/*.h | paste -sd '|')
    cat >"$1" <<END
[suppress_type]
type_kind = struct
name_regexp = ^(_IO_FILE|$opaque)$
END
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
        # Nothing would guard a function that the baseline lacks.
        missing=$(comm -13 <(exports_in $ABI_BASELINE) <(exports_in build-clang/libtapegrad.abi) | paste -sd ' ')
        [[ -z $missing ]] || die "the baseline lacks $missing: run ./dev abi --rewrite"
        say "the ABI holds all that the baseline does"
        ;;
    *) die "abi: unknown argument '$1'" ;;
    esac
}
