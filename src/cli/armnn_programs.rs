//! What Arm NN compiles into each of its test programs.

use anyhow::{Result, bail};
use itertools::Itertools;

use crate::preprocess::{Layout, Normalize};
use crate::spec::ModelSpec;
use crate::suggest::did_you_mean;

/// One of Arm NN's test programs.
#[derive(Debug)]
pub struct Program {
    pub name: &'static str,
    pub model_file: &'static str,
    input: &'static str,
    output: &'static str,
    pixels: Pixels,
    layout: Option<Layout>,
    pub cases: DefaultCases,
}

#[derive(Debug)]
enum Pixels {
    Named(Normalize),
    Scaled { mean: f32, deviation: f32 },
}

/// The cases that a program runs without `--iterations`.
#[derive(Debug)]
pub enum DefaultCases {
    First(usize),
    /// File names and class indices.
    Images(&'static [(&'static str, usize)]),
}

const QUANTIZED_MOBILENET: Program = Program {
    name: "TfLiteMobilenetQuantized-Armnn",
    model_file: "mobilenet_v1_1.0_224_quant.tflite",
    input: "input",
    output: "MobilenetV1/Predictions/Reshape_1",
    pixels: Pixels::Named(Normalize::None),
    layout: None,
    cases: DefaultCases::Images(&[("Dog.jpg", 209), ("Cat.jpg", 283), ("shark.jpg", 3)]),
};

pub const PROGRAMS: &[Program] = &[
    Program {
        name: "OnnxMnist-Armnn",
        model_file: "mnist_onnx.onnx",
        input: "Input3",
        output: "Plus214_Output_0",
        pixels: Pixels::Named(Normalize::Unit),
        layout: None,
        cases: DefaultCases::First(5),
    },
    Program {
        name: "OnnxMobileNet-Armnn",
        model_file: "mobilenetv2-1.0.onnx",
        input: "data",
        output: "mobilenetv20_output_flatten0_reshape0",
        pixels: Pixels::Named(Normalize::Imagenet),
        layout: Some(Layout::Nchw),
        cases: DefaultCases::Images(&[("Dog.jpg", 208), ("Cat.jpg", 281), ("shark.jpg", 2)]),
    },
    QUANTIZED_MOBILENET,
    Program {
        name: "TfLiteInceptionV3Quantized-Armnn",
        model_file: "inception_v3_quant.tflite",
        output: "output",
        ..QUANTIZED_MOBILENET
    },
    Program {
        name: "TfLiteMnasNet-Armnn",
        model_file: "mnasnet_1.3_224.tflite",
        output: "output",
        // pixel / 127.5 - 0.5
        pixels: Pixels::Scaled { mean: 63.75, deviation: 127.5 },
        ..QUANTIZED_MOBILENET
    },
];

impl Program {
    pub fn named(name: &str) -> Result<&'static Self> {
        let names = || PROGRAMS.iter().map(|program| program.name);
        match PROGRAMS.iter().find(|program| program.name.eq_ignore_ascii_case(name)) {
            Some(program) => Ok(program),
            None => bail!(
                "'{name}' is no known test program: choose from {}, or describe yours with \
                 --model-file and the flags of `run`.{}",
                names().join(", "),
                did_you_mean(name, names())
            ),
        }
    }

    /// Makes the choices that the user's flags have left open.
    pub fn fill_in(&self, model: &mut ModelSpec) {
        let ModelSpec { load, preprocess, .. } = model;
        load.tensors.input_name.get_or_insert_with(|| self.input.into());
        load.tensors.output_name.get_or_insert_with(|| self.output.into());
        preprocess.layout = preprocess.layout.or(self.layout);
        if preprocess.normalize.is_none() && preprocess.mean.is_none() && preprocess.std.is_none() {
            match self.pixels {
                Pixels::Named(normalize) => preprocess.normalize = Some(normalize),
                Pixels::Scaled { mean, deviation } => {
                    (preprocess.mean, preprocess.std) = (Some(vec![mean]), Some(vec![deviation]));
                }
            }
        }
    }
}
