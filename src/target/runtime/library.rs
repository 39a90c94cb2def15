//! Runs LiteRT or ONNX Runtime from its shared library, where there is no Python.
//!
//! A static program cannot load a library. So this one carries the small dynamic worker of
//! `workers/library`, built for its own architecture, and starts that from memory.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{self, Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::{PYTHON, Setting};
use itertools::Itertools;
use rustix::fs::{MemfdFlags, memfd_create};

use super::worker::{Launch, Process};
use super::{RuntimeName, RuntimeOptions, WorkerFault};
use crate::model;
use crate::target::child::words_in;
use crate::target::shared::lock;

pub(super) const RUNTIME_LIBRARY: Setting = Setting::named("runtime_library");

/// Empty if the build's C compiler could not make it.
const WORKER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/library-worker"));

/// The runtimes that have a C API, with the names of their libraries in order of preference.
const LIBRARIES: [(&str, &[&str]); 2] = [
    ("litert", &["libLiteRt.so", "libtensorflowlite_c.so", "libtensorflow-lite.so"]),
    ("onnxruntime", &["libonnxruntime.so"]),
];

const SEARCH_PATH: &str = "LD_LIBRARY_PATH";
const DEBIAN_FOLDER: &str = match std::env::consts::ARCH.as_bytes() {
    b"aarch64" => "/usr/lib/aarch64-linux-gnu",
    b"arm" => "/usr/lib/arm-linux-gnueabihf",
    _ => "/usr/lib/x86_64-linux-gnu",
};
const USUAL_FOLDERS: [&str; 6] =
    ["/usr/local/lib", DEBIAN_FOLDER, "/usr/lib64", "/usr/lib", "/lib64", "/lib"];

/// `python` starts `chosen` from its Python package. This gives the launch of a library instead, if
/// the user names one, or if this machine has only that.
pub(super) fn or_library(
    mut python: Launch,
    chosen: &RuntimeName,
    options: &RuntimeOptions,
) -> Result<Launch> {
    let runtime = chosen.runtime();
    let names = LIBRARIES.iter().find(|(name, _)| *name == runtime).map(|(_, names)| *names);
    let library = match (&options.runtime_library, names) {
        (None, None) => return Ok(python),
        (Some(_), None) => bail!(
            "{runtime} has no C API that {RUNTIME_LIBRARY} could load: leave that out to use its \
             Python package, or write a worker for your build (see docs/worker-protocol.md)"
        ),
        (Some(given), Some(names)) => given_library(given, names)?,
        (None, Some(names)) => {
            let mut found = usual_folders(options).into_iter().flat_map(|it| find(&it, names));
            let is_needed = |_: &_| options.named_python().is_none() && !starts(&python);
            let Some(library) = found.next().filter(is_needed) else {
                python.remedy += &format!(". Without Python, give {RUNTIME_LIBRARY} PATH");
                return Ok(python);
            };
            library
        }
    };
    let mut command = words_in("BOARDCHECK_EMULATOR")?;
    let operators = model::tflite_operator_names().join(",");
    let device = chosen.argument().unwrap_or_default();
    command.extend([worker_path()?.into(), runtime.into(), library.into()]);
    command.extend([device, &operators].map(OsString::from));
    let remedy = format!(
        "that is the worker for {RUNTIME_LIBRARY}. It needs glibc 2.17 or later, and a kernel that \
         runs programs from memory. Elsewhere, use {PYTHON} or a worker of your own"
    );
    Ok(Launch::new(python.name, command, remedy, options))
}

/// `given` is a library, or a folder that has one.
fn given_library(given: &Path, names: &[&str]) -> Result<PathBuf> {
    let (shown, path) = (given.display(), path::absolute(given)?);
    let wanted = names.join(" or ");
    ensure!(
        path.exists(),
        "there is no {shown}: give {RUNTIME_LIBRARY} the path of {wanted} on the machine that runs \
         the model"
    );
    match path.is_dir() {
        true => find(&path, names).with_context(|| format!("{shown} has no {wanted}")),
        false => Ok(path),
    }
}

fn usual_folders(options: &RuntimeOptions) -> Vec<PathBuf> {
    let given = options.env.iter().rfind(|(key, _)| key == SEARCH_PATH);
    let listed = given.map(|(_, value)| value.into()).or(std::env::var_os(SEARCH_PATH));
    let listed = listed.iter().flat_map(std::env::split_paths).flat_map(path::absolute);
    listed.chain(USUAL_FOLDERS.map(PathBuf::from)).collect()
}

/// An image often has only the name with a version, such as `libonnxruntime.so.1.17.1`.
fn find(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    let files = fs::read_dir(folder).ok()?.flatten().flat_map(|it| it.file_name().into_string());
    let rank = |file: &str| {
        let is_named = |name: &&str| {
            file.strip_prefix(name).is_some_and(|version| {
                version.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit())
            })
        };
        Some((names.iter().position(is_named)?, file.len()))
    };
    let ranked = files.filter_map(|file| Some((rank(&file)?, folder.join(file))));
    ranked.sorted().map(|(_, path)| path).find(|path| path.is_file())
}

/// Whether Python is there and has the package. One that then crashes is still the one to test.
fn starts(python: &Launch) -> bool {
    static TRIED: Mutex<Vec<(Launch, bool)>> = Mutex::new(Vec::new());
    let mut tried = lock(&TRIED);
    if let Some((_, starts)) = tried.iter().find(|(earlier, _)| earlier == python) {
        return *starts;
    }
    let starts = Process::start(python).err().is_none_or(|error| error.is::<WorkerFault>());
    tried.push((python.clone(), starts));
    starts
}

/// A path at which this program's children find the worker. It needs no writable folder.
fn worker_path() -> Result<PathBuf> {
    static IN_MEMORY: Mutex<Option<File>> = Mutex::new(None);
    ensure!(
        !WORKER.is_empty(),
        "this build cannot load a runtime's library, since its C compiler could not link a dynamic \
         program: use a release of boardcheck, or the runtime's Python package"
    );
    let place = || {
        let mut kept = lock(&IN_MEMORY);
        let file = match &mut *kept {
            Some(file) => file,
            none => {
                let mut file = File::from(memfd_create("boardcheck-worker", MemfdFlags::CLOEXEC)?);
                file.write_all(WORKER)?;
                none.insert(file)
            }
        };
        anyhow::Ok(fs::canonicalize("/proc/self")?.join(format!("fd/{}", file.as_raw_fd())))
    };
    place().context("cannot start the worker for a library, which needs Linux 3.17 and /proc")
}
