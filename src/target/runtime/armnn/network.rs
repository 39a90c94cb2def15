//! Arm NN's runtime and networks, made safe to use from several threads.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use boardcheck_settings::DYNAMIC_BACKENDS_PATH;
use cxx::UniquePtr;

use super::bridge;
use super::entry::NAMES;
use super::messages::{explained, logged};
use crate::target::runtime::RuntimeName;
use crate::target::shared::lock;

/// Plug-ins register themselves with the whole process, so there is one runtime. This lock guards
/// its start, its list of networks, and the schedulers that all accelerated networks share.
static RUNTIME: Mutex<Option<Installed>> = Mutex::new(None);

/// What the runtime found when it started.
#[derive(Clone)]
pub struct Installed {
    pub present: Vec<RuntimeName>,
    /// The folder that was searched in place of Arm NN's own.
    pub plug_ins: Option<PathBuf>,
    /// Arm NN's warnings from the search, to end a message with.
    pub log: String,
}

impl Installed {
    /// Starts the runtime. Once it runs, `plug_ins` is only checked.
    pub fn find(plug_ins: Option<&Path>) -> Result<Self> {
        let plug_ins = plug_ins.map(plug_in_folder).transpose()?;
        let mut runtime = lock(&RUNTIME);
        if let Some(installed) = &*runtime {
            return Ok(installed.clone());
        }
        let folder = plug_ins.as_deref().map_or(&[][..], |path| path.as_os_str().as_bytes());
        let names = explained(|| bridge::start(folder)).context("Arm NN cannot start")?;
        let is_present = |known: &RuntimeName| names.iter().any(|name| name == known.name());
        let present = NAMES.into_iter().filter(is_present).collect();
        Ok(runtime.insert(Self { present, plug_ins, log: logged() }).clone())
    }
}

/// The absolute path that Arm NN insists on.
pub fn plug_in_folder(path: &Path) -> Result<PathBuf> {
    ensure!(
        path.is_dir(),
        "{DYNAMIC_BACKENDS_PATH} {} is no folder: give the one that holds Arm_*_backend.so",
        path.display()
    );
    path.canonicalize().with_context(|| format!("cannot read {}", path.display()))
}

/// A loaded network. It runs one inference at a time.
pub struct Network(UniquePtr<bridge::Network>);

impl Network {
    pub fn load(request: &bridge::Request) -> Result<Self> {
        let _runtime = lock(&RUNTIME);
        explained(|| bridge::load(request)).map(Self)
    }

    /// The network, for the questions that change nothing.
    pub fn view(&self) -> &bridge::Network {
        &self.0
    }

    /// Runs one inference from `feeds` to the output at the given position. A network that is
    /// `accelerated` waits until no other such network runs.
    pub fn run(
        &mut self,
        feeds: &[bridge::Feed],
        (output, output_bytes): (usize, &mut [u8]),
        accelerated: bool,
        profiled: bool,
    ) -> Result<()> {
        let _runtime = accelerated.then(|| lock(&RUNTIME));
        explained(|| self.0.pin_mut().run(feeds, output, output_bytes, profiled))
            .context("Arm NN cannot run the model")
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        let _runtime = lock(&RUNTIME);
        self.0 = UniquePtr::null();
    }
}
