//! The `info` command.

use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use itertools::Itertools;

use super::board::{BoardFlags, watched};
use super::{Verdict, console};
use crate::backend::{self, Compute, Format, Runtime};
use crate::host::{self, Conditions, Host};
use crate::kernels;
use crate::record::stored::Kind;
use crate::report::{self, host::Backend, host::Survey};

const KIND: Kind = Kind { name: "info", version: 1 };

#[derive(clap::Args)]
#[command(after_help = "Example:\n  boardcheck info --json")]
pub struct Args {
    /// Print JSON in place of text
    #[arg(long)]
    json: bool,

    /// Look for Arm NN's backend plug-ins in this folder
    #[arg(long, value_name = "DIR")]
    dynamic_backends_path: Option<PathBuf>,

    #[command(flatten)]
    board: BoardFlags,
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let text = match args.board.board() {
        Some(board) => watched(|watch| board.info(args.json, args.dynamic_backends_path, watch))?,
        None => describe(args.json, args.dynamic_backends_path.as_deref())?,
    };
    console::print(|out| out.write_all(text.as_bytes()))?;
    Ok(Verdict::Passed)
}

/// This machine, as text or as JSON.
pub(super) fn describe(json: bool, plug_ins: Option<&Path>) -> Result<String> {
    kernels::check_choice().map_err(Error::msg)?;
    let formats = [Format::Tflite, Format::Onnx];
    let tract = Runtime {
        name: "tract".into(),
        version: backend::TRACT_VERSION.into(),
        compute: vec![Compute::Tract],
        kernels: Some(kernels::active().name.into()),
    };
    let mut backends = vec![Backend { runtime: tract, formats: formats.into() }];
    match backend::armnn_runtime(plug_ins)? {
        Some(runtime) => {
            let formats = formats.into_iter().filter(|format| backend::armnn_reads(*format));
            backends.push(Backend { runtime, formats: formats.collect() });
        }
        None if plug_ins.is_some() => {
            log::warn!("--dynamic-backends-path is not honoured: this build has no Arm NN");
        }
        None => {}
    }

    let clusters = host::clusters();
    let cores = clusters.iter().flat_map(|cluster| cluster.cores.clone()).collect_vec();
    let survey = Survey {
        version: env!("CARGO_PKG_VERSION"),
        host: Host::detect(),
        board: host::board(),
        clusters,
        conditions: Conditions::of(&cores),
        kernels: kernels::active().name,
        available_kernels: kernels::available().iter().map(|kernels| kernels.name).collect(),
        backends,
    };
    let mut text = Vec::new();
    if json {
        KIND.write(&mut text, &survey)?;
    } else {
        report::host::write(&mut text, &survey)?;
    }
    Ok(String::from_utf8(text)?)
}
