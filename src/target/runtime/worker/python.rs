//! Starts the Python workers that are embedded in this program.

use anyhow::{Result, ensure};

use super::process::{Launch, Process};
use crate::model::{Format, ModelFile};
use crate::target::runtime::{
    Installation, LoadOptions, Model, RuntimeFacts, RuntimeName, RuntimeOptions,
};

const LIBRARY: &str = include_str!("../../../../workers/boardcheck_worker.py");

/// Needs no writable folder. It drops the working directory from the search path, where a user's
/// folder could hide a package.
const BOOTSTRAP: &str = "\
import os, sys, types
sys.path[:] = filter(None, sys.path)
library = sys.modules['boardcheck_worker'] = types.ModuleType('boardcheck_worker')
exec(compile(os.environ.pop('BOARDCHECK_LIBRARY'), 'boardcheck_worker', 'exec'), vars(library))
exec(compile(os.environ.pop('BOARDCHECK_WORKER'), 'worker', 'exec'))";

/// A runtime with a Python package.
pub struct PythonWorker {
    pub source: &'static str,
    pub format: Format,
}

impl PythonWorker {
    fn launch(&self, device: &RuntimeName, options: &RuntimeOptions) -> Launch {
        let mut command = vec![options.python()];
        command
            .extend(["-u", "-c", BOOTSTRAP, device.argument().unwrap_or_default()].map(Into::into));
        let environment = vec![
            ("BOARDCHECK_LIBRARY", LIBRARY),
            ("BOARDCHECK_WORKER", self.source),
            // NumPy's own threads would only spin.
            ("OPENBLAS_NUM_THREADS", "1"),
        ];
        let remedy = "install Python 3.8 or later, or say where it is with --python";
        Launch { name: device.runtime().into(), command, environment, remedy }
    }

    /// Asks the runtime that has `devices` for its version.
    pub fn survey(
        &self,
        devices: Vec<RuntimeName>,
        options: &RuntimeOptions,
    ) -> Result<Installation> {
        let mut process = Process::start(&self.launch(&devices[0], options))?;
        Ok(match process.greet(options.time_limit()) {
            Ok((name, version)) => Installation::Found {
                runtime: RuntimeFacts {
                    name,
                    version,
                    compute: devices,
                    ..RuntimeFacts::default()
                },
                formats: vec![self.format],
            },
            Err(cause) => {
                let cause = format!("{cause:#}");
                let mut lines = cause.lines();
                let (first, last) = (lines.next().unwrap_or_default(), lines.next_back());
                let last = last.map(|line| format!(" ({})", line.trim())).unwrap_or_default();
                Installation::Missing(format!("{} is not usable: {first}{last}", devices[0]))
            }
        })
    }

    pub fn load(&self, file: &ModelFile, options: &LoadOptions) -> Result<Box<dyn Model>> {
        let device = &options.compute[0];
        ensure!(
            file.format == self.format,
            "{} reads only {} models: give one of those, or choose another --compute",
            device.runtime(),
            self.format.title()
        );
        super::load(file, options, self.launch(device, &options.runtime))
    }
}
