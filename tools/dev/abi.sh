# shellcheck shell=bash
# The shared library's ABI, which may only grow. x86-64 and AArch64 lay its types out alike, so one baseline
# serves both.

ABI_BASELINE=packaging/libtapegrad.abi

dev_abi() {
    need abigail-tools
    build clang "$SHARED_LIBRARY"
    abidw --headers-dir include --drop-private-types --exported-interfaces-only --no-architecture \
        --no-elf-needed --no-corpus-path --no-comp-dir-path --no-show-locs --type-id-style hash \
        --out-file build-clang/libtapegrad.abi build-clang/libtapegrad.so
    case ${1:-} in
    --rewrite) cp build-clang/libtapegrad.abi $ABI_BASELINE ;;
    '')
        abidiff --no-added-syms --no-default-suppression $ABI_BASELINE build-clang/libtapegrad.abi ||
            die "the ABI has changed by more than additions"
        say "the ABI holds all that the baseline does"
        ;;
    *) die "abi: unknown argument '$1'" ;;
    esac
}
