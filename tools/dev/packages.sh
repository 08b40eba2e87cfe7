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

# Installs those of the packages that are missing. Without apt it can only name them.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        say "this needs your system's equivalents of these Debian packages: $*"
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
