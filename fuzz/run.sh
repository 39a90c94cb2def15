#!/bin/sh
# Fuzzes one target, starting from the test fixtures: fuzz/run.sh TARGET SECONDS [LIBFUZZER FLAGS]
set -eu
target=$1 seconds=$2
shift 2
cd "$(dirname "$0")/.."

case $target in
tflite | onnx | parquet | tfrecord) pattern="*.$target" ;;
numpy) pattern="*/data/*.np[yz]" ;;
record | baseline) pattern="*/$target-v*.json" ;;
image) pattern="*/fixtures/images/*" ;;
results) pattern="*/report/*" ;;
*) pattern= ;;
esac
mkdir -p "fuzz/corpus/$target" fuzz/artifacts
# The models at the limits take seconds each.
find tests/fixtures -type f -size -32k ! -path "*/limits/*" \
    \( -path "*/fuzz/$target-*" -o -path "$pattern" \) -exec cp {} "fuzz/corpus/$target" \;
[ -e fuzz/Cargo.lock ] || cp Cargo.lock fuzz

# The parsers are safe Rust, so no sanitizer is needed, and with that no nightly compiler.
RUSTC_WRAPPER=$PWD/fuzz/instrument.sh exec cargo run --release --manifest-path fuzz/Cargo.toml \
    --config Cargo.toml --bin "$target" -- \
    "fuzz/corpus/$target" -artifact_prefix="fuzz/artifacts/$target-" -max_total_time="$seconds" \
    -timeout=20 -rss_limit_mb=2048 -print_final_stats=1 "$@"
