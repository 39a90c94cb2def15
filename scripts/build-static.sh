#!/bin/sh
# Builds a static, stripped boardcheck for TARGET and prints its path.
# Further arguments go to cargo. RUSTC and CARGO_TARGET_DIR are honoured.
# BUILD_PROFILE=release gives a larger program sooner, and shares the work of an ordinary build.
set -eu

fail() {
    printf 'error: %s\n' "$*" >&2
    exit 2
}

targets="aarch64-unknown-linux-gnu, armv7-unknown-linux-gnueabihf or x86_64-unknown-linux-gnu"
[ $# -ge 1 ] || fail "usage: $0 TARGET [CARGO ARGUMENTS], where TARGET is $targets"
target=$1
shift
case $target in
aarch64-unknown-linux-gnu) gnu=aarch64-linux-gnu debian=arm64 ;;
armv7-unknown-linux-gnueabihf) gnu=arm-linux-gnueabihf debian=armhf ;;
x86_64-unknown-linux-gnu) gnu=x86_64-linux-gnu debian=amd64 ;;
*) fail "'$target' is no supported target: choose $targets" ;;
esac
profile=${BUILD_PROFILE:-dist}
[ "$profile" = dist ] || [ "$profile" = release ] || fail "BUILD_PROFILE is '$profile': choose dist or release"

has_standard_library() {
    folder=$("$1" --print target-libdir --target "$target" 2>/dev/null) &&
        ls "$folder"/libstd-*.rlib >/dev/null 2>&1
}

# rustup's compiler if it has the target, else Debian's.
if ! has_standard_library "${RUSTC:-rustc}"; then
    if [ -n "${RUSTC:-}" ] || ! has_standard_library /usr/bin/rustc; then
        fail "${RUSTC:-rustc} has no standard library for $target: run 'rustup target add $target'," \
            "or install Debian's rustc-web and libstd-rust-web-dev:$debian (see docs/boards.md)"
    fi
    export RUSTC=/usr/bin/rustc
fi

linker_variable=CARGO_TARGET_$(echo "$target" | tr 'a-z-' 'A-Z_')_LINKER
host=$("${RUSTC:-rustc}" -vV | sed -n 's/^host: //p')
if [ "$target" != "$host" ]; then
    set -- --target "$target" "$@"
    if ! printenv "$linker_variable" >/dev/null; then
        command -v "$gnu-gcc" >/dev/null ||
            fail "found no $gnu-gcc: install g++-$(echo "$gnu" | tr _ -), or name a linker in $linker_variable"
        export "$linker_variable=$gnu-gcc"
    fi
fi

# Passed to the last step alone, and not in RUSTFLAGS, crt-static lets other builds share the
# dependencies.
scripts=$(cd "$(dirname "$0")" && pwd)
set -- "$@" -- -C target-feature=+crt-static -C strip=symbols
# Link-time optimization runs at this step's level, and at the harness's "s" it would not vectorize
# the kernels. What was compiled for size stays marked so.
set -- "$@" -C opt-level=3
# A static program can unwind without this index, which takes half a megabyte.
[ $debian != arm64 ] || set -- "$@" -C link-arg=-Wl,--no-eh-frame-hdr
[ $debian != armhf ] || set -- "$@" -C "link-arg=-T$scripts/armv7-static.ld"
# For build-wheel.sh. With the same arguments, maturin finds an earlier build's program up to date.
# A static program needs no glibc, so the tag is the oldest that both architectures have.
[ -z "${WHEEL_FOLDER:-}" ] || exec maturin build --manifest-path "$scripts/../Cargo.toml" --profile "$profile" \
    --compatibility manylinux2014 --out "$WHEEL_FOLDER" "$@"
messages=$(cargo rustc --manifest-path "$scripts/../Cargo.toml" --profile "$profile" --locked \
    --package boardcheck --bin boardcheck --message-format json-render-diagnostics "$@")
binary=$(printf '%s\n' "$messages" | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')

# --board looks in TARGET/release, whatever the profile. This machine's own target was built without
# --target, to share an ordinary build's dependencies.
folder=$(dirname "$(dirname "$binary")")
[ "$target" != "$host" ] || folder=$folder/$target
mkdir -p "$folder/release"
[ "$binary" = "$folder/release/boardcheck" ] || cp --remove-destination "$binary" "$folder/release"
printf '%s\n' "$folder/release/boardcheck"
