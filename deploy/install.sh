#!/bin/sh
# Installs or upgrades driftgate on 64-bit Raspberry Pi OS or Debian. docs/install.md has the details.
set -eu
umask 022

USAGE="usage: sudo $0 [--with-mosquitto] [--gateway NAME]

  --with-mosquitto  also install Mosquitto, with the settings that driftgate's promises need
  --gateway NAME    this gateway's name in MQTT topics, for a new config (default: the host name)"

SOURCE=$(cd "$(dirname "$0")/.." && pwd)
PYTHON=/usr/bin/python3
PREFIX=/opt/driftgate
CONFIG=/etc/driftgate/config.toml
SETTINGS=/etc/mosquitto/conf.d/driftgate.conf

say() { printf '==> %s\n' "$*"; }
fail() { printf 'install: %s\n' "$*" >&2; exit 1; }
systemd_runs() { [ -d /run/systemd/system ]; }

read_options() {
    with_mosquitto=no
    gateway=$(uname -n | cut -d . -f 1)
    while [ $# -gt 0 ]; do
        case $1 in
            --with-mosquitto) with_mosquitto=yes ;;
            --gateway) [ $# -gt 1 ] || fail "--gateway needs a name"; gateway=$2; shift ;;
            -h | --help) echo "$USAGE"; exit ;;
            *) fail "unknown option $1
$USAGE" ;;
        esac
        shift
    done
    case $gateway in
        '' | *[!A-Za-z0-9_-]*) fail "give --gateway a name made of letters, digits, - and _ (not '$gateway')" ;;
    esac
}

check_system() {
    # Not `uname -m`: 32-bit Raspberry Pi OS boots a 64-bit kernel on a Pi 4 or 5.
    [ "$(getconf LONG_BIT)" = 64 ] || fail "this system is 32-bit, and numba, which driftgate needs, has no 32-bit \
build. Put the 64-bit Raspberry Pi OS on the card: it runs on a Pi 3, 4, 5 or Zero 2 W."
    [ "$(id -u)" = 0 ] || fail "this needs root: run it again with sudo"
    { command -v apt-get && command -v systemctl; } >/dev/null || fail "this needs apt and systemd. \
See 'Other systems' in docs/install.md."
}

install_packages() {
    missing=
    for package in "$@"; do
        dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    say "Installing$missing"
    apt-get update -qq
    # shellcheck disable=SC2086  # one word per package
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $missing >/dev/null
}

# Each run builds a release of its own, so the running one is untouched until the new one is known to be good.
build_release() {
    version=$("$PYTHON" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
    pins=$SOURCE/deploy/pins/python$version.txt
    [ -f "$pins" ] || fail "$PYTHON is Python $version. driftgate needs 3.11 to 3.13, as in Debian 12 or 13."

    mkdir -p "$PREFIX"
    release=$(mktemp -d "$PREFIX/release.XXXXXX")
    trap 'rm -rf "$release"' EXIT
    trap 'exit 1' HUP INT TERM
    chmod 755 "$release"

    say "Installing driftgate and its libraries for Python $version"
    "$PYTHON" -m venv "$release"
    # /tmp can be a RAM disk too small for the wheels.
    export TMPDIR=/var/tmp
    "$release/bin/pip" install --quiet --no-cache-dir --only-binary :all: --no-deps --requirement "$pins"
    "$release/bin/pip" install --quiet --no-cache-dir --no-deps --no-build-isolation "$SOURCE"
    "$release/bin/pip" check >/dev/null || fail "$pins does not match pyproject.toml: run deploy/pin.sh"

    if [ -f "$CONFIG" ]; then
        "$release/bin/driftgate" check --config-only -c "$CONFIG" ||
            fail "the new version refuses $CONFIG, so nothing was changed"
    fi
    say "Compiling the kernels, which takes a few minutes on a small board"
    NUMBA_CACHE_DIR=$release/numba-cache "$release/bin/python" -I -m agent.precompile
    mkdir -p "$release/numba-cache"
}

write_config() {
    [ ! -f "$CONFIG" ] || return 0
    say "Writing $CONFIG"
    mkdir -p "$(dirname "$CONFIG")"
    sed -e "s|^gateway = \"[^\"]*\"|gateway = \"$gateway\"|" -e 's|^state_dir = .*|state_dir = "/var/lib/driftgate"|' \
        "$SOURCE/config.toml" >"$CONFIG"
}

configure_mosquitto() {
    [ ! -f "$SETTINGS" ] || return 0
    say "Writing $SETTINGS"
    install -m 644 "$SOURCE/deploy/mosquitto/driftgate.conf" "$SETTINGS"
    systemctl --quiet enable mosquitto
    if systemd_runs; then systemctl restart mosquitto; fi
}

switch_to_release() {
    id driftgate >/dev/null 2>&1 ||
        useradd --system --user-group --home-dir /var/lib/driftgate --shell /usr/sbin/nologin driftgate
    if systemd_runs && [ -L "$PREFIX/current" ]; then systemctl stop driftgate; fi

    # The service gets a copy of the cache: root must never load compiled code that the service can write.
    rm -rf /var/cache/driftgate
    cp -a "$release/numba-cache" /var/cache/driftgate
    chown -R driftgate: /var/cache/driftgate
    install -d -m 700 -o driftgate -g driftgate /var/lib/driftgate
    install -m 755 "$SOURCE/deploy/driftgate.sh" /usr/local/bin/driftgate
    install -m 644 "$SOURCE/systemd/driftgate.service" /etc/systemd/system/
    sync

    trap - EXIT
    ln -sfn "$release" "$PREFIX/current"
    find "$PREFIX" -maxdepth 1 -name 'release.*' ! -path "$release" -exec rm -rf {} +
}

start_service() {
    systemctl --quiet enable driftgate
    if ! systemd_runs; then
        say "driftgate is installed. systemd is not running here, so it starts at the next boot."
        return
    fi
    systemctl daemon-reload
    systemctl start driftgate || fail "the service did not start. The cause is in: journalctl -u driftgate -n 20"
    if [ "$is_upgrade" = yes ]; then
        say "$("$release/bin/driftgate" --version) is running. CHANGELOG.md has the steps that an upgrade leaves to you."
        return
    fi
    say "driftgate is running. To connect your sensors:
    sudoedit $CONFIG
    sudo driftgate check
    sudo systemctl restart driftgate
    driftgate watch"
}

read_options "$@"
check_system
is_upgrade=$([ -L "$PREFIX/current" ] && echo yes || echo no)
install_packages python3-venv
build_release
write_config
if [ $with_mosquitto = yes ]; then
    install_packages mosquitto mosquitto-clients
    configure_mosquitto
fi
switch_to_release
start_service
if [ -f "$SETTINGS" ] && ! cmp -s "$SETTINGS" "$SOURCE/deploy/mosquitto/driftgate.conf"; then
    say "$SETTINGS was kept, and differs from this version's deploy/mosquitto/driftgate.conf"
fi
