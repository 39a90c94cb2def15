//! Tests of the program as users run it. They share one executable, because linking is slow.

mod armnn;
mod armnn_test;
mod data;
mod diagnose;
mod info;
mod onnx;
mod preprocessing;
mod run;
mod support;
mod tflite;
