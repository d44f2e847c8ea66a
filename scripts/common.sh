# shellcheck shell=bash disable=SC2034
# What the scripts share. Everything here talks on standard error.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
TOOLS=$ROOT/.tools
VENV=$ROOT/.venv

say() { printf 'iofleet: %s\n' "$*" >&2; }
die() { say "$*"; exit 2; }
have() { command -v "$1" >/dev/null 2>&1; }
new_enough() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }

# Sets PYTHON.
find_python() {
    local candidate
    for candidate in ${IOFLEET_PYTHON:-python3 python3.14 python3.13 python3.12 python3.11}; do
        if new_enough "$candidate"; then
            PYTHON=$("$candidate" -c 'import sys; print(sys.executable)')
            return
        fi
    done
    die "needs Python 3.11 or later; install one, or name it in IOFLEET_PYTHON"
}

# Sets UV, after find_python.
find_uv() {
    if have uv; then
        UV=$(command -v uv)
        return
    fi
    UV=$TOOLS/uv/bin/uv
    "$UV" --version >/dev/null 2>&1 && return
    say "installing uv into $TOOLS/uv, with pip"
    rm -rf "$TOOLS/uv"
    mkdir -p "$TOOLS"
    local quietly=(install --quiet --disable-pip-version-check --only-binary :all:)
    if "$PYTHON" -m venv "$TOOLS/uv" >/dev/null 2>&1; then
        "$TOOLS/uv/bin/python" -m pip "${quietly[@]}" uv >&2
        return
    fi
    # Debian and Ubuntu package venv and pip apart from Python.
    rm -rf "$TOOLS/uv"
    "$PYTHON" -m pip --version >/dev/null 2>&1 || install_packages python3-pip
    "$PYTHON" -m pip "${quietly[@]}" --target "$TOOLS/uv" uv >&2
}

package_manager() {
    local manager
    for manager in apt-get dnf yum zypper pacman apk brew; do
        if have "$manager"; then
            echo "$manager"
            return
        fi
    done
}

install_packages() {
    local manager as_root=(env)
    manager=$(package_manager)
    [ -n "$manager" ] || die "found no package manager that it knows; install $* and run this again"
    if [ "$(id -u)" != 0 ] && [ "$manager" != brew ]; then
        have sudo || die "needs $*; install that as root with $manager, and run this again"
        as_root=(sudo env)
        say "installing $* with $manager, through sudo"
    else
        say "installing $* with $manager"
    fi
    case $manager in
        apt-get)
            # One dead repository fails the update, though the others may have the package.
            "${as_root[@]}" apt-get -qq update || say "apt-get update failed; trying all the same"
            "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get -qq -y \
                -o DPkg::Lock::Timeout=120 --no-install-recommends install "$@" >/dev/null
            ;;
        dnf | yum) "${as_root[@]}" "$manager" -q -y install "$@" ;;
        zypper) "${as_root[@]}" zypper --quiet --non-interactive install "$@" ;;
        pacman) "${as_root[@]}" pacman -S --needed --noconfirm "$@" ;;
        apk) "${as_root[@]}" apk add --quiet "$@" ;;
        brew) brew install "$@" ;;
    esac >&2 || die "$manager could not install $*; install that yourself, and run this again"
}
