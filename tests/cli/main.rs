//! Tests of the program as users run it. They share one executable, because linking is slow.

mod armnn;
mod armnn_test;
mod bench;
mod board;
mod board_faults;
mod board_server;
mod check;
mod compare;
mod data;
mod diagnose;
mod faults;
mod info;
mod inspect;
mod library;
mod limits;
mod onnx;
mod preprocessing;
mod report;
mod resume;
mod run;
mod scores;
mod scratch;
mod shards;
mod support;
mod tflite;
mod validation;
