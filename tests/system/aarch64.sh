#!/bin/bash
# Replays the demo's traffic and any captures given on an emulated Raspberry Pi 4, under both runtimes, and compares the
# alerts with this machine's.
#     [WORK=FOLDER] tests/system/aarch64.sh [CAPTURE...]
# It needs Debian on x86-64, qemu-user-static, and in PYTHON the project with its extra `tflite`; it needs no root.
# WORK keeps Debian's arm64 Python, the wheels and the compiled code, since compiling takes minutes under emulation.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
python=${PYTHON:-$root/.venv/bin/python}
work=$(realpath -m "${WORK:-/var/tmp/hivegate-aarch64}")
tree=$work/tree site=$work/site source=$work/source

if [ ! -e "$work/tree.done" ]; then
    mkdir -p "$work"/apt/{lists,archives}/partial "$tree/proc"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State="$work/apt" -o Dir::Cache="$work/apt" -o Dir::State::status=/dev/null -o Debug::NoLocking=1)
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends python3 libstdc++6
    for package in "$work"/apt/archives/*.deb; do dpkg-deb -x "$package" "$tree"; done
    [ -e "$tree/lib" ] || ln -s usr/lib "$tree/lib"
    touch "$work/tree.done"
fi

# LLVM and the runtimes choose their instructions by this file, and qemu looks for it in the tree first.
for core in $(seq 0 $(($(nproc --all) - 1))); do
    printf 'processor\t: %d\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\n' "$core"
    printf 'CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n'
done >"$tree/proc/cpuinfo"
# -0 makes this script sys.executable, so that child processes are emulated too.
cat >"$work/python" <<SCRIPT
#!/bin/sh
export PYTHONHOME="$tree/usr" PYTHONPATH="$source/agent:$source/trainer:$source/models:$site"
exec qemu-aarch64-static -cpu cortex-a72 -L "$tree" -0 "\$0" "$tree/usr/bin/python3" -s "\$@"
SCRIPT
chmod +x "$work/python"
[ "$("$work/python" -c 'import platform; print(platform.machine())')" = aarch64 ]

if ! cmp -s "$root/constraints.txt" "$work/site.done"; then
    rm -rf "$site"
    "$python" -m pip install --quiet --upgrade --target "$work/uv" uv
    "$work/uv/bin/uv" pip install --quiet --python "$python" --target "$site" --only-binary :all: --extra tflite \
        --python-platform aarch64-manylinux_2_36 --python-version "$(readlink "$tree/usr/bin/python3" | sed s/python//)" \
        -c "$root/constraints.txt" -r "$root/pyproject.toml"
    cp "$root/constraints.txt" "$work/site.done"
fi

# Both machines run this copy, so that an edit cannot come between them.
mkdir -p "$source"
tar -C "$root" --exclude __pycache__ -c agent trainer models | tar -C "$source" -x --recursive-unlink
export NUMBA_CACHE_DIR=$work/compiled
native() { PYTHONPATH=$source/agent:$source/trainer:$source/models "$python" "$@"; }

rm -f "$work/demo.pcap"
native -m hivegate demo --save "$work/demo.pcap" >/dev/null
replay=("$root/tests/system/alerts_of.py" "$work/demo.pcap" "$@")
native "${replay[@]}" >"$work/x86_64.json"
"$work/python" "${replay[@]}" >"$work/aarch64.json"
diff "$work/x86_64.json" "$work/aarch64.json"
grep -q '"kind": "dga"' "$work/aarch64.json"
echo "The same $(wc -l <"$work/aarch64.json") alerts, from $(($# + 1)) captures under two runtimes"
