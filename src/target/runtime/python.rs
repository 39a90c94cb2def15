//! The runtimes that have a Python package, and whose workers are embedded in this program.

use std::path::Path;

use anyhow::{Result, ensure};
use boardcheck_settings::{COMPUTE, PYTHON};

use super::traits::{FoundRuntime, Installation, Model, Runtime};
use super::worker::{self, Launch, Process};
use super::{LoadOptions, RuntimeFacts, RuntimeName, RuntimeOptions};
use crate::model::{Format, ModelFile};

const LIBRARY: &str = include_str!("../../../workers/boardcheck_worker.py");

/// Needs no writable folder. It drops the working directory from the search path, where a user's
/// folder could hide a package.
const BOOTSTRAP: &str = "\
import os, sys, types
sys.path[:] = filter(None, sys.path)
library = sys.modules['boardcheck_worker'] = types.ModuleType('boardcheck_worker')
exec(compile(os.environ.pop('BOARDCHECK_LIBRARY'), 'boardcheck_worker', 'exec'), vars(library))
exec(compile(os.environ.pop('BOARDCHECK_WORKER'), 'worker', 'exec'))";

pub const LITERT: PythonRuntime = PythonRuntime {
    names: &["litert", "litert:reference", "litert:builtin"],
    argument: Some("DELEGATE.so"),
    usual_delegate: "XNNPACK",
    source: include_str!("../../../workers/litert_worker.py"),
    format: Format::Tflite,
};

pub const TFLITE_MICRO: PythonRuntime = PythonRuntime {
    names: &["tflite-micro"],
    argument: None,
    usual_delegate: "CPU",
    source: include_str!("../../../workers/tflite_micro_worker.py"),
    format: Format::Tflite,
};

pub const ONNX_RUNTIME: PythonRuntime = PythonRuntime {
    names: &["onnxruntime"],
    argument: Some("PROVIDER"),
    usual_delegate: "CPU",
    source: include_str!("../../../workers/onnxruntime_worker.py"),
    format: Format::Onnx,
};

pub struct PythonRuntime {
    names: &'static [&'static str],
    argument: Option<&'static str>,
    /// What runs the operators when there is no argument.
    usual_delegate: &'static str,
    source: &'static str,
    format: Format,
}

impl PythonRuntime {
    fn launch(&self, argument: &str, options: &RuntimeOptions) -> Launch {
        let mut command = vec![options.python()];
        command.extend(["-u", "-c", BOOTSTRAP, argument].map(Into::into));
        let environment = vec![
            ("BOARDCHECK_LIBRARY", LIBRARY),
            ("BOARDCHECK_WORKER", self.source),
            // NumPy's own threads would only spin.
            ("OPENBLAS_NUM_THREADS", "1"),
        ];
        let remedy = format!("install Python 3.8 or later, or say where it is with {PYTHON}");
        Launch {
            name: self.name().into(),
            command,
            environment,
            remedy,
            limit: options.time_limit(),
            secrets: Default::default(),
        }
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

    fn survey(&self, options: &RuntimeOptions) -> Result<Option<Installation>> {
        let found = Process::start(&self.launch("", options)).map(|process| {
            let (name, version) = (process.greeting.name.clone(), process.greeting.version.clone());
            let runtime =
                RuntimeFacts { name, version, compute: self.names(), ..Default::default() };
            FoundRuntime { runtime, formats: vec![self.format] }
        });
        Ok(Some(found.map_err(|cause| {
            let cause = format!("{cause:#}");
            let mut lines = cause.lines();
            let (first, last) = (lines.next().unwrap_or_default(), lines.next_back());
            let last = last.map(|line| format!(" ({})", line.trim())).unwrap_or_default();
            format!("{} is not usable: {first}{last}", self.name())
        })))
    }

    fn load(&self, file: &ModelFile, options: &LoadOptions) -> Result<Box<dyn Model>> {
        ensure!(
            file.format == self.format,
            "{} reads only {} models: give one of those, or choose another {COMPUTE}",
            self.name(),
            self.format.title()
        );
        let chosen = &options.compute[0];
        let launch = self.launch(chosen.argument().unwrap_or_default(), &options.runtime);
        worker::load(file, options, launch, delegate_of(chosen).unwrap_or(self.usual_delegate))
    }
}
