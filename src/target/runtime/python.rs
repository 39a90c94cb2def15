//! The runtimes that have a Python package, and whose workers are embedded in this program.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, ensure};
use boardcheck_settings::{COMPUTE, PYTHON};
use itertools::Itertools;

use super::compile::SourceModel;
use super::library::or_library;
use super::name::ACCELERATORS;
use super::traits::{FoundRuntime, Installation, Model, Runtime};
use super::worker::{self, Launch, Process};
use super::{LoadOptions, RuntimeFacts, RuntimeName, RuntimeOptions};
use crate::model::{Format, ModelFile};

/// A file of `workers/`: its name and its text.
type Script = (&'static str, &'static str);

macro_rules! sources {
    ($($name:ident)*) => {
        &[$((
            concat!(stringify!($name), "_py"),
            include_str!(concat!("../../../workers/", stringify!($name), ".py")),
        )),*]
    };
}

const LIBRARY: &[Script] = sources!(boardcheck_worker runtime_tools);
const LITERT_COMPILED: &[Script] = sources!(litert_worker litert_compiled_worker);

/// Takes each module's text from the variable of its name, and so needs no writable folder. It drops
/// the working directory from the search path, where a user's folder could hide a package.
const BOOTSTRAP: &str = "\
import os, sys
sys.path[:] = filter(None, sys.path)
texts = [(name[:-3], os.environ.pop(name)) for name in sys.argv[2:]]
del sys.argv[2:]
for name, text in texts:
    module = sys.modules[name] = type(sys)('__main__' if name == texts[-1][0] else name)
    exec(compile(text, name, 'exec'), vars(module))";

pub const LITERT: PythonRuntime = PythonRuntime {
    names: &["litert", "litert:reference", "litert:builtin", ACCELERATORS[0], ACCELERATORS[1]],
    argument: Some("DELEGATE.so"),
    usual_delegate: "XNNPACK",
    sources: sources!(litert_worker),
    formats: &[Format::Tflite],
};

pub const TFLITE_MICRO: PythonRuntime = PythonRuntime {
    names: &["tflite-micro"],
    argument: None,
    usual_delegate: "CPU",
    sources: sources!(tflite_micro_worker),
    formats: &[Format::Tflite],
};

pub const ONNX_RUNTIME: PythonRuntime = PythonRuntime {
    names: &["onnxruntime"],
    argument: Some("PROVIDER"),
    usual_delegate: "CPU",
    sources: sources!(onnx_file onnxruntime_worker),
    formats: &[Format::Onnx],
};

pub const OPENVINO: PythonRuntime = PythonRuntime {
    names: &["openvino"],
    argument: Some("DEVICE"),
    usual_delegate: "CPU",
    sources: sources!(openvino_worker),
    formats: &[Format::Tflite, Format::Onnx],
};

pub const EXECUTORCH: PythonRuntime = PythonRuntime {
    names: &["executorch"],
    argument: None,
    usual_delegate: "CPU",
    sources: sources!(executorch_worker),
    formats: &[Format::Other],
};

/// The compile step of the same name turns the first two formats into the third.
pub const IREE: PythonRuntime = PythonRuntime {
    names: &["iree"],
    argument: None,
    usual_delegate: "CPU",
    sources: sources!(iree_worker),
    formats: &[Format::Tflite, Format::Onnx, Format::Other],
};

pub struct PythonRuntime {
    names: &'static [&'static str],
    argument: Option<&'static str>,
    /// What runs the operators when there is no argument.
    usual_delegate: &'static str,
    /// The worker comes after the modules that it imports.
    sources: &'static [Script],
    formats: &'static [Format],
}

/// The files of the workers that read `format`, with their texts.
pub fn worker_files(format: Format) -> Vec<(String, &'static str)> {
    let runtimes = [&LITERT, &TFLITE_MICRO, &ONNX_RUNTIME, &OPENVINO].into_iter();
    let own = runtimes.filter(|it| it.formats.contains(&format)).flat_map(|it| it.sources);
    let compiled = LITERT_COMPILED.iter().filter(|_| format == Format::Tflite);
    let all = LIBRARY.iter().chain(own).chain(compiled).unique_by(|(name, _)| name);
    all.map(|&(name, text)| (name.replace("_py", ".py"), text)).collect()
}

/// The Python of the environment that pip put this program in, or else the PATH's. The program
/// that is sent to a board lies in none.
pub(super) fn usual_python() -> OsString {
    let own = std::env::current_exe().ok();
    own.and_then(|own| python_of(own.ancestors().nth(2)?)).unwrap_or("python3".into())
}

/// That of `PREFIX/lib/python3.N`, if it has our package. After `pip install --user`, the
/// interpreter is not below `prefix`, and the last one to install has written the program.
fn python_of(prefix: &Path) -> Option<OsString> {
    let libraries = ["lib", "lib64"].into_iter().flat_map(|name| prefix.join(name).read_dir());
    let installed = libraries.flatten().flatten().filter_map(|library| {
        let package = concat!("boardcheck-", env!("CARGO_PKG_VERSION"), ".dist-info");
        let found = |folder| library.path().join(folder).join(package).metadata().ok();
        let time = found("site-packages").or_else(|| found("dist-packages"))?.modified().ok();
        Some((time, library.file_name()))
    });
    let (_, name) = installed.max()?;
    let own = prefix.join("bin").join(&name);
    Some(if own.exists() { own.into() } else { name })
}

impl PythonRuntime {
    fn launch(&self, chosen: &RuntimeName, options: &RuntimeOptions) -> Launch {
        let own =
            if ACCELERATORS.contains(&chosen.name()) { LITERT_COMPILED } else { self.sources };
        let mut environment = [LIBRARY, own].concat();
        let flags = ["-u", "-c", BOOTSTRAP, chosen.argument().unwrap_or_default()];
        let mut command = vec![options.python()];
        command.extend(flags.iter().chain(environment.iter().map(|it| &it.0)).map(Into::into));
        // NumPy's own threads would only spin.
        environment.push(("OPENBLAS_NUM_THREADS", "1"));
        let remedy = format!("install Python 3.8 or later, or say where it is with {PYTHON}");
        Launch { environment, ..Launch::new(self.name().into(), command, remedy, options) }
    }
}

fn delegate_of(name: &RuntimeName) -> Option<&str> {
    Path::new(name.argument()?).file_name()?.to_str()
}

impl Runtime for PythonRuntime {
    fn name(&self) -> &'static str {
        self.names[0]
    }

    fn names(&self) -> Vec<RuntimeName> {
        self.names.iter().copied().map(RuntimeName::named).collect()
    }

    fn argument(&self) -> Option<&'static str> {
        self.argument
    }

    fn driver(&self, name: &RuntimeName) -> String {
        delegate_of(name).map_or(self.usual_delegate.to_lowercase(), Into::into)
    }

    fn reads_any_format(&self) -> bool {
        self.formats.contains(&Format::Other)
    }

    fn survey(&self, options: &RuntimeOptions) -> Result<Option<Installation>> {
        let name = RuntimeName::named(self.name());
        let launch = or_library(self.launch(&name, options), &name, options);
        let found = launch.and_then(|it| Process::start(&it)).map(|process| {
            let (name, version) = (process.greeting.name.clone(), process.greeting.version.clone());
            // Only a model shows whether a device is there.
            let compute = self.names().into_iter().filter(|it| !it.is_accelerator()).collect();
            let runtime = RuntimeFacts { name, version, compute, ..Default::default() };
            FoundRuntime { runtime, formats: self.formats.into() }
        });
        Ok(Some(found.map_err(|cause| {
            let cause = format!("{cause:#}");
            let mut lines = cause.lines();
            let (first, last) = (lines.next().unwrap_or_default(), lines.next_back());
            let last = last.map(|line| format!(" ({})", line.trim())).unwrap_or_default();
            format!("{} is not usable: {first}{last}", self.name())
        })))
    }

    fn load(
        &self,
        source: Option<&SourceModel>,
        file: &ModelFile,
        options: &LoadOptions,
    ) -> Result<Model> {
        if self.name() == EXECUTORCH.name() {
            file.require_executorch()?;
        }
        ensure!(
            self.formats.contains(&file.format),
            "{} reads only {} models: give one of those, or choose another {COMPUTE}",
            self.name(),
            self.formats.iter().map(|format| format.title()).join(" and ")
        );
        let chosen = &options.compute[0];
        let delegate = match delegate_of(chosen) {
            Some(device) if ACCELERATORS.contains(&chosen.name()) => {
                format!("the {}", device.to_uppercase())
            }
            named => named.unwrap_or(self.usual_delegate).into(),
        };
        let launch = or_library(self.launch(chosen, &options.runtime), chosen, &options.runtime)?;
        worker::load(source, file, options, launch, &delegate)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_usual_python_is_the_one_that_has_our_package() {
        let prefix = tempfile::tempdir().unwrap();
        let make = |folder: &str| fs::create_dir_all(prefix.path().join(folder)).unwrap();
        make("lib/python3.10/site-packages/numpy");
        make("bin/python3.10");
        assert_eq!(python_of(prefix.path()), None);
        let version = env!("CARGO_PKG_VERSION");
        make(&format!("lib/python3.12/site-packages/boardcheck-{version}.dist-info"));
        assert_eq!(python_of(prefix.path()).unwrap(), "python3.12");
        make("bin/python3.12");
        assert_eq!(python_of(prefix.path()).unwrap(), prefix.path().join("bin/python3.12"));
    }
}
