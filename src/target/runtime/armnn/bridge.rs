//! The declarations shared with `cpp/bridge.cpp`. Each call that can throw returns a `Result`.

use super::messages::log_line;

pub use self::ffi::*;

// SAFETY: a network owns all that it points to. The one piece of Arm NN's state that belongs to a
// thread, the current profiler, is set again at the start of every load and inference.
unsafe impl Send for Network {}

#[cxx::bridge(namespace = "boardcheck")]
mod ffi {
    /// What the Arm NN that we were built against can do.
    struct Capabilities {
        version: String,
        major_version: u32,
        tflite: bool,
        onnx: bool,
        thread_count: bool,
        bf16: bool,
    }

    enum Kind {
        Float32,
        Uint8,
        Int8,
        Int32,
        Other,
    }

    /// An input or output of a loaded network.
    struct Binding {
        name: String,
        kind: Kind,
        /// Arm NN's name for the element type.
        type_name: String,
        shape: Vec<usize>,
        /// Zero without quantization.
        scale: f32,
        zero_point: i32,
    }

    struct OnnxInput {
        name: String,
        /// Empty where the file's own shape holds.
        shape: Vec<u32>,
    }

    struct Request<'a> {
        onnx: bool,
        /// The TFLite parser reads the bytes, and the ONNX parser the file.
        model: &'a [u8],
        path: &'a [u8],
        /// The ONNX parser does not list a model's inputs and outputs.
        onnx_inputs: &'a [OnnxInput],
        onnx_outputs: &'a [String],
        devices: Vec<String>,
        /// Zero leaves the choice to Arm NN.
        threads: u32,
        fp16: bool,
        bf16: bool,
        /// Parse and optimize in a child process first. Arm NN meets some models with a failed
        /// assertion or a bad pointer, which would end our process without an error.
        try_in_child: bool,
    }

    /// The value of one input. An input without one gets zeros.
    struct Feed<'a> {
        position: usize,
        bytes: &'a [u8],
    }

    extern "Rust" {
        fn log_line(line: String);
    }

    // SAFETY: the C++ side keeps no pointer beyond a call, and checks each buffer against its
    // tensor. `start`, `load` and a network's destructor change the runtime that all networks
    // share: `network.rs`, their only caller, holds a lock around them.
    unsafe extern "C++" {
        include!("boardcheck/cpp/bridge.h");

        type Network;

        fn capabilities() -> Capabilities;
        fn start(plug_in_folder: &[u8]) -> Result<Vec<String>>;
        fn load(request: &Request) -> Result<UniquePtr<Network>>;

        fn inputs(self: &Network) -> Result<Vec<Binding>>;
        fn outputs(self: &Network) -> Result<Vec<Binding>>;
        fn dot_graph(self: &Network) -> Result<String>;
        fn profiler_report(self: &Network) -> Result<String>;
        fn run(
            self: Pin<&mut Network>,
            feeds: &[Feed],
            output: usize,
            output_bytes: &mut [u8],
            profiled: bool,
        ) -> Result<()>;
    }
}
