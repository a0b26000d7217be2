#!/bin/sh
# Runs tests and a short replay on emulated aarch64: Debian's arm64 Python with the pinned aarch64 wheels.
#
#   deploy/arm-test.sh [PYTEST ARGUMENTS]
#
# Needs a Debian host with qemu-user-static and mosquitto, and `make install`. It needs no root,
# and keeps everything in $ARM_DIR. The emulated Python has the same version as the host's /usr/bin/python3.
set -eu
cd "$(dirname "$0")/.."

WORK=${ARM_DIR:-$PWD/build/arm}
ROOT=$WORK/root
VERSION=$(/usr/bin/python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')
PYTHON=$WORK/venv/bin/python
LIBRARIES=$WORK/venv/lib/python$VERSION/site-packages

apt_arm64() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$WORK/apt" \
        -o Dir::State::status="$WORK/apt/status" -o Dir::Cache="$WORK/apt" -o Debug::NoLocking=1 "$@"
}

unpack_debian() {
    mkdir -p "$WORK/apt/lists/partial" "$WORK/apt/archives/partial"
    : >"$WORK/apt/status"
    apt_arm64 update
    apt_arm64 install --yes --download-only --no-install-recommends python3 libstdc++6 libgomp1
    for package in "$WORK"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$ROOT"; done
    # Debian 13 keeps its libraries under /usr only.
    [ -e "$ROOT/lib" ] || ln -s usr/lib "$ROOT/lib"
}

# The venv's python is a script that names itself as argv[0], so child processes are emulated too.
make_venv() {
    mkdir -p "$WORK/venv/bin"
    echo "home = $ROOT/usr/bin" >"$WORK/venv/pyvenv.cfg"
    cat >"$PYTHON" <<SCRIPT
#!/bin/sh
export NUMBA_CPU_NAME=cortex-a53  # LLVM would read the host's /proc/cpuinfo
exec qemu-aarch64-static -cpu cortex-a53 -L "$ROOT" -0 "$PYTHON" "$ROOT/usr/bin/python$VERSION" "\$@"
SCRIPT
    chmod +x "$PYTHON"
    .venv/bin/pip install --quiet --upgrade --target "$LIBRARIES" \
        --python-version "$VERSION" --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 \
        --platform manylinux2014_aarch64 --only-binary :all: \
        --requirement "deploy/pins/python$VERSION.txt" pytest hypothesis
}

[ -x "$ROOT/usr/bin/python$VERSION" ] || unpack_debian
if ! cmp -s "deploy/pins/python$VERSION.txt" "$WORK/pins.txt"; then
    make_venv
    cp "deploy/pins/python$VERSION.txt" "$WORK/pins.txt"
fi
# On every run, or a kept $ARM_DIR would test the checkout that first made it.
rm -rf "$LIBRARIES"/driftgate-*.dist-info
.venv/bin/pip install --quiet --upgrade --target "$LIBRARIES" --no-deps --editable .

export NUMBA_CACHE_DIR="$WORK/numba-cache"
"$PYTHON" -c 'import platform; print("Python", platform.python_version(), "on", platform.machine())'
# Compile first, or the daemon would take longer to start than the tests wait. The host's compiler is of no use here.
CC=false CXX=false "$PYTHON" -m agent.precompile

[ $# -gt 0 ] || set -- tests/papers/test_paper_knn.py tests/stream/test_predictions.py tests/stream/test_checkpoints.py \
    tests/ingest/test_messages.py tests/learn
"$PYTHON" -m pytest -q -p no:cacheprovider "$@"

echo "Replaying L-Town through the daemon, here and under emulation"
NUMBA_CACHE_DIR='' .venv/bin/python -m tests.ops.replay >"$WORK/host.txt"
"$PYTHON" -m tests.ops.replay >"$WORK/aarch64.txt"
diff "$WORK/host.txt" "$WORK/aarch64.txt"
echo "All $(wc -l <"$WORK/aarch64.txt") labels and models agree"
