#!/bin/bash
# Checks that the pinned dependencies, with the tflite extra, resolve as wheels on every supported platform, and that
# constraints.txt pins them all.
#     tests/system/wheels.sh
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$python" -m pip wheel --quiet --no-deps -w "$work" "$root"
# pip takes each tag literally, so name every glibc up to that of Debian 12.
for machine in x86_64 aarch64; do
    platforms=(--platform "manylinux2014_$machine")
    for glibc in $(seq 17 36); do platforms+=(--platform "manylinux_2_${glibc}_$machine"); done
    for version in 3.11 3.13; do
        folder=$work/$machine-$version
        "$python" -m pip download --quiet --only-binary=:all: "${platforms[@]}" --python-version "$version" \
            -c "$root/constraints.txt" -d "$folder" "$(echo "$work"/hivegate-*.whl)[tflite]"
        echo "$machine, Python $version: $(find "$folder" -name '*.whl' | wc -l) wheels, $(du -sm "$folder" | cut -f1) MB"
    done
done

names() { tr 'A-Z_.' 'a-z--' | sort -u; }
unpinned=$(comm -23 <(find "$work" -name '*.whl' ! -name 'hivegate-*' -printf '%f\n' | cut -d- -f1 | names) \
    <(cut -d= -f1 "$root/constraints.txt" | names))
[ -z "$unpinned" ] || { echo "Not pinned in constraints.txt:" $unpinned; exit 1; }
