#!/bin/sh
# Packs a static boardcheck for each TARGET into an archive, and prints the archives' paths.
# Without arguments it packs x86-64, AArch64 and ARMv7, and also builds the wheels for the first two,
# which needs maturin.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
dist=${CARGO_TARGET_DIR:-$root/target}/dist
wheels=
if [ $# -eq 0 ]; then
    command -v maturin >/dev/null || { echo "error: the wheels need maturin: run 'pip install maturin'" >&2 && exit 2; }
    wheels="x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu"
    set -- $wheels armv7-unknown-linux-gnueabihf
fi

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
content=$stage/content
mkdir -p "$dist" "$content/man" "$content/completions"

# The man pages and completions are the same for every target, so this machine's binary prints them.
# BOARDCHECK names one that is built already.
native=${BOARDCHECK:-$("$root/scripts/build-static.sh" "$("${RUSTC:-rustc}" -vV | sed -n 's/^host: //p')")}
version=$("$native" --version | cut -d ' ' -f 2)
"$native" man >"$content/man/boardcheck.1"
for command in $("$native" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]\{1,\}\) .*/\1/p'); do
    [ "$command" = help ] || "$native" man "$command" >"$content/man/boardcheck-$command.1"
done
"$native" completions bash >"$content/completions/boardcheck.bash"
"$native" completions fish >"$content/completions/boardcheck.fish"
"$native" completions zsh >"$content/completions/_boardcheck"
cp -R "$root"/LICENSE-* "$root/README.md" "$root/docs" "$root/testdata" "$root/workers" "$root/firmware" "$content"

for target in "$@"; do
    binary=$("$root/scripts/build-static.sh" "$target")
    name=boardcheck-$version-$target
    cp -R "$content" "$stage/$name"
    cp "$binary" "$stage/$name/boardcheck"
    tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner \
        --file "$stage/$name.tar.gz" --directory "$stage" "$name"
    mv "$stage/$name.tar.gz" "$dist"
    echo "$dist/$name.tar.gz"
done

for target in "$@"; do
    shift
    set -- "$@" "$target=$stage/boardcheck-$version-$target/boardcheck"
done
for target in $wheels; do "$root/scripts/build-wheel.sh" "$target" "$@"; done
(cd "$dist" && sha256sum "boardcheck-$version"-* >SHA256SUMS)
