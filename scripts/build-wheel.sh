#!/bin/sh
# Builds the wheel whose `boardcheck` is the static program for TARGET, and prints its path. It carries
# each PROGRAM for boards of that BOARD_TARGET. It needs maturin, and heeds what build-static.sh does.
set -eu

[ $# -ge 1 ] || { echo "usage: $0 TARGET [BOARD_TARGET=PROGRAM]..." >&2 && exit 2; }
root=$(cd "$(dirname "$0")/.." && pwd)
dist=${CARGO_TARGET_DIR:-$root/target}/dist
target=$1
shift

# maturin packs the folder of this name, and pip puts its `data` at the top of the environment.
data=$root/boardcheck.data
mkdir "$data"
made=$(mktemp -d)
trap 'rm -rf "$data" "$made"' EXIT
trap 'exit 2' HUP INT TERM
for board in "$@"; do
    # On a board of its own kind, the program sends itself.
    [ "${board%%=*}" = "$target" ] || install -D "${board#*=}" "$data/data/lib/boardcheck/${board%%=*}/boardcheck"
done

WHEEL_FOLDER=$made "$root/scripts/build-static.sh" "$target" >&2
mkdir -p "$dist"
wheel=$(basename "$made"/*.whl)
mv "$made/$wheel" "$dist"
echo "$dist/$wheel"
