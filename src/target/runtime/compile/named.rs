//! The compilers that are offered by name.

use std::ffi::OsStr;

use anyhow::{Result, bail};
use boardcheck_settings::COMPUTE;

use super::compiler::Failure::{self, Rejected};
use super::options::COMPILE;
use crate::model::onnx::graph::Graph;
use crate::model::{self, Format, ModelFile};

/// IREE lacks the operators of older sets.
const IREE_OPSET: i64 = 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Named {
    Vela,
    EdgeTpu,
    Iree,
}

impl Named {
    /// By its name here, or by its program's.
    pub fn called(name: &OsStr) -> Option<Self> {
        let names = [("vela", Self::Vela), ("edgetpu", Self::EdgeTpu), ("iree", Self::Iree)];
        names.into_iter().find(|(own, one)| name == *own || name == one.program()).map(|it| it.1)
    }

    fn program(self) -> &'static str {
        match self {
            Self::Vela => "vela",
            Self::EdgeTpu => "edgetpu_compiler",
            Self::Iree => "iree-compile",
        }
    }

    pub fn how_to_install(self) -> &'static str {
        match self {
            Self::Vela => "run `pip install ethos-u-vela`",
            Self::EdgeTpu => "install Coral's package edgetpu-compiler",
            Self::Iree => {
                "run `pip install iree-base-compiler`, with `onnx` for ONNX and \
                 `tosa-converter-for-tflite` for TFLite"
            }
        }
    }

    /// What it is given in the place of `file`, if anything. IREE fails on most integer models from
    /// TFLite whose batch size is open.
    pub fn adapted(self, file: &ModelFile) -> Result<Option<Vec<u8>>> {
        let is_needed = (self, file.format) == (Self::Iree, Format::Tflite);
        is_needed.then(|| model::tflite::with_fixed_batch(file)).transpose()
    }

    /// The commands that compile `file`, in order, or why there are none. `board` is the target
    /// triple of the machine that will run the product, unless that is this one.
    pub fn stages(
        self,
        file: &ModelFile,
        flags: &[String],
        board: Option<&str>,
    ) -> Result<Vec<Vec<String>>, Failure> {
        let words = |text: &str| Vec::from_iter(text.split(' ').map(String::from));
        let (importer, arguments) = match (self, file.format) {
            (Self::Vela, Format::Tflite) => (None, "--output-dir {output}/ {model}"),
            (Self::EdgeTpu, Format::Tflite) => (None, "--out_dir {output}/ {model}"),
            (Self::Vela | Self::EdgeTpu, _) => {
                return Err(Rejected(format!("{} reads only TFLite models", self.program())));
            }
            (Self::Iree, Format::Tflite) => (
                // The two may spell MLIR's text differently, and its bytecode is stable.
                Some("tosa-converter-for-tflite {model} --bytecode -o {model}.mlirbc".into()),
                "{model}.mlirbc -o {output}.vmfb",
            ),
            (Self::Iree, Format::Onnx) => {
                let is_old = Graph::decode(file).is_ok_and(|graph| graph.opset() < IREE_OPSET);
                let upgrade = is_old.then(|| format!(" --opset-version={IREE_OPSET}"));
                let importer = "iree-import-onnx {model} -o {model}.mlir".to_owned();
                (Some(importer + &upgrade.unwrap_or_default()), "{model}.mlir -o {output}.vmfb")
            }
            (Self::Iree, _) => (None, "{model} -o {output}.vmfb"),
        };
        let mut target = Vec::new();
        if self == Self::Iree {
            target = iree_target(flags, board);
            // Or pages of code would follow each error, and be the last lines.
            target.push("--mlir-print-op-on-diagnostic=false".into());
        }
        // The model goes first, since a flag may take any number of values.
        let last = [words(self.program()), words(arguments), target, flags.into()].concat();
        Ok(importer.iter().map(|command| words(command)).chain([last]).collect())
    }
}

/// The flags for a CPU, as far as the user's own `flags` leave the target open.
fn iree_target(flags: &[String], board: Option<&str>) -> Vec<String> {
    let has = |name: &str| flags.iter().any(|flag| flag.split('=').next() == Some(name));
    let is_other_machine = board.is_some() || has("--iree-llvmcpu-target-triple");
    let has_backend = has("--iree-hal-target-device") || has("--iree-hal-target-backends");
    let defaults = [
        ("--iree-hal-target-device", (!has_backend).then_some("local")),
        (
            "--iree-hal-local-target-device-backends",
            (!has("--iree-hal-target-backends")).then_some("llvm-cpu"),
        ),
        ("--iree-llvmcpu-target-triple", board),
        ("--iree-llvmcpu-target-cpu", Some(if is_other_machine { "generic" } else { "host" })),
    ];
    let open = defaults.into_iter().filter(|(name, _)| !has(name));
    open.filter_map(|(name, value)| Some(format!("{name}={}", value?))).collect()
}

/// The chip that the model's own operator is for, and how to compile for it.
fn compiled_for(file: &ModelFile) -> Option<(&'static str, &'static str)> {
    let known = |operator: &String| match operator.rsplit('.').next()? {
        "ethos-u" => Some(("an Ethos-U", "vela")),
        "edgetpu-custom-op" => Some(("the Edge TPU", "edgetpu")),
        "EPContext" => Some(("one of ONNX Runtime's providers", "COMMAND")),
        _ => None,
    };
    model::describe(file).ok()?.operators.keys().find_map(known)
}

/// Refuses a model whose operators a compiler has already replaced, for a job that judges them.
pub fn require_source(file: &ModelFile) -> Result<()> {
    let Some((chip, step)) = compiled_for(file) else { return Ok(()) };
    bail!(
        "{} is compiled for {chip}, which hides its operators from the engine: give the model \
         from before that compilation, and add {COMPILE} {step}, so that each piece is compiled",
        file.path.display()
    )
}

/// For a runtime that has refused `file`, and was given no delegate or provider.
pub fn advice_on_refusal(file: &ModelFile) -> Option<String> {
    let (chip, _) = compiled_for(file)?;
    let plug_in =
        if file.format == Format::Onnx { "onnxruntime:PROVIDER" } else { "litert:DELEGATE.so" };
    Some(format!("a model that is compiled for {chip} needs {COMPUTE} {plug_in}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn iree_compiles_for_the_machine_that_runs_the_model_unless_a_flag_says_otherwise() {
        let target = |flags: &[&str], board| {
            let flags = Vec::from_iter(flags.iter().map(|flag| flag.to_string()));
            let values = iree_target(&flags, board).into_iter();
            Vec::from_iter(values.map(|flag| flag.split_once('=').unwrap().1.to_owned())).join(" ")
        };
        assert_eq!(target(&[], None), "local llvm-cpu host");
        assert_eq!(target(&[], Some("arm")), "local llvm-cpu arm generic");
        assert_eq!(target(&["--iree-llvmcpu-target-cpu=a53"], Some("arm")), "local llvm-cpu arm");
        assert_eq!(target(&["--iree-llvmcpu-target-triple", "x"], None), "local llvm-cpu generic");
        assert_eq!(target(&["--iree-hal-target-backends=vmvx"], None), "host");
    }
}
