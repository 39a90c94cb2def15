#!/bin/sh
# A wrapper of rustc that adds libFuzzer's coverage counters to this project's crates alone. The
# dependencies then need no build of their own, and their generic code is instrumented with ours.
case ${CARGO_PKG_NAME-} in
boardcheck | boardcheck-*) [ "$CARGO_CRATE_NAME" = build_script_build ] ||
    exec "$@" --cfg fuzzing -C overflow-checks -C debug-assertions -C passes=sancov-module \
        -C llvm-args=-sanitizer-coverage-level=4 \
        -C llvm-args=-sanitizer-coverage-inline-8bit-counters \
        -C llvm-args=-sanitizer-coverage-pc-table \
        -C llvm-args=-sanitizer-coverage-trace-compares ;;
esac
exec "$@"
