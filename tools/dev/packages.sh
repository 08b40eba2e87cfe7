# shellcheck shell=bash
# Getting Debian packages.

say() { printf 'dev: %s\n' "$*" >&2; }

die() {
    say "$@"
    exit 1
}

is_installed() { grep -qx installed <(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null); }

apt_get() {
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
}

what_to_install() {
    case $OSTYPE in
    darwin*) echo "run: brew install bash meson ninja pkgconf sleef libzip utf8proc" ;;
    msys* | cygwin*) echo "run: pacman -S make python mingw-w64-ucrt-x86_64-{gcc,meson,pkgconf,zlib,libzip,libutf8proc}" ;;
    *) echo "install GCC or Clang, Meson, Ninja and Make, and any of the libraries in docs/building.md" ;;
    esac
}

# Installs those of the packages that are missing. Off Debian it stops only if the build's own tools are.
install_packages() {
    if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
        type meson ninja "${CC:-cc}" >/dev/null 2>&1 || die "a compiler, Meson or Ninja is missing; $(what_to_install)"
        say "this is not Debian, so nothing is installed; there it would use: $*"
        return
    fi
    local package missing=()
    for package; do is_installed "$package" || missing+=("$package"); done
    ((${#missing[@]})) || return 0
    say "installing with apt-get: ${missing[*]}"
    # One unreachable source fails the update, though the packages may come from another.
    apt_get update || say "apt-get update failed; trying the package lists as they are"
    apt_get install -y --no-install-recommends "${missing[@]}" >/dev/null
}

need() { install_packages "$@" || die "could not install all of: $*"; }

want() { install_packages "$@" || say "going on without: $*"; }
