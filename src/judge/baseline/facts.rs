//! What gave a baseline's answers, and which accepted run a new one is held to.

use std::cmp::Reverse;
use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::record::Header;
use crate::record::benchmark::SteadyFigures;
use crate::record::suite::{Costs, LOCAL};
use crate::target::runtime::{Placement, RuntimeName};
use crate::{files, paths};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RunFacts {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    pub backend: String,
    /// Empty for a target.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub board: String,
    /// A target's, by which `run --board` finds it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub boards: Vec<String>,
    pub architecture: String,
    pub runtime: String,
    pub model: String,
    pub model_sha256: String,
    pub model_bytes: Option<u64>,
    pub activation_bytes: Option<u64>,
    pub classes: usize,
    pub preprocessing: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    /// For each kind of machine, those that a gate asks for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub figures: Vec<SteadyFigures>,
}

impl RunFacts {
    /// For the baseline at `file`. No `board` is this machine.
    pub fn new(header: &Header, board: Option<&str>, target: Option<&str>, file: &Path) -> Self {
        let Header { backend, model, .. } = header;
        let options = backend.options.iter().chain(&backend.env);
        let options = options.map(|(key, value)| format!("{key}={value}"));
        let library = backend.library_sha256.iter().map(|hash| format!("library {hash:.12}"));
        let runtime = [backend.title()].into_iter();
        let runtime = runtime.chain(backend.compiled.iter().map(|step| step.label()));
        let names = backend.compute.iter().map(|name| match board {
            Some(_) => name.clone(),
            None => portable_name(name, file),
        });
        let name = board.unwrap_or(LOCAL).to_owned();
        let (board, boards) = match target {
            Some(_) => (String::new(), vec![name]),
            None => (name, Vec::new()),
        };
        Self {
            target: target.map(Into::into),
            backend: names.format(",").to_string(),
            board,
            boards,
            architecture: header.host.architecture.to_string(),
            runtime: runtime.chain(library).chain(options).join(", "),
            model: model.name().into(),
            model_sha256: model.sha256.clone(),
            model_bytes: model.bytes,
            activation_bytes: Costs::sizes_in(header).activation_bytes,
            classes: header.classes.count,
            preprocessing: header.preprocessing.to_string(),
            placement: backend.placement.clone(),
            figures: Vec::new(),
        }
    }

    pub fn title(&self) -> String {
        match &self.target {
            Some(target) => format!("target {target}"),
            None => format!("{} on {}", self.backend, self.board),
        }
    }

    /// The oldest version of the format that holds all of it.
    pub fn format_version(&self) -> u32 {
        1 + u32::from(self.target.is_some() || self.placement.is_some() || !self.figures.is_empty())
    }

    /// Whether both are one target, or else one runtime on one board.
    pub fn is_same_run(&self, other: &Self) -> bool {
        match (&self.target, &other.target) {
            (Some(one), Some(other)) => one == other,
            _ => self.backend == other.backend && self.shared_board(other).is_some(),
        }
    }

    /// Whether this is another runtime on the board of `accepted`, with no target to tell which is which.
    pub fn may_replace(&self, accepted: &Self) -> bool {
        self.target.is_none()
            && self.backend != accepted.backend
            && self.shared_board(accepted).is_some()
    }

    /// Whether the placement of `accepted` is about the accelerator that this run has.
    pub fn has_accelerator_of(&self, accepted: &Self) -> bool {
        let is_accelerator = |run: &Self| RuntimeName::stored(&run.backend).is_accelerator();
        // A delegate's next version often lies in another folder.
        let is_replaced =
            self.may_replace(accepted) && is_accelerator(self) && is_accelerator(accepted);
        self.is_same_run(accepted) || self.backend == accepted.backend || is_replaced
    }

    /// Whether `accepted` ran on an accelerator, and this runs on one of the CPU's runtimes.
    pub fn has_left(&self, accepted: &Self) -> bool {
        let [now, before] = [self, accepted].map(|run| RuntimeName::stored(&run.backend));
        before.is_accelerator() && !now.is_accelerator()
    }

    /// The lowest is that of the run that is most like this one.
    pub fn distance(&self, other: &Self) -> impl Ord + use<> {
        let board = self.shared_board(other);
        let is_shared = |part: &&str| other.runtime.split(", ").contains(part);
        (
            self.target.is_none() || self.target != other.target,
            self.backend != other.backend,
            // `local` may be any machine, but a board's name is that board.
            board.is_none_or(|board| board == LOCAL),
            self.architecture != other.architecture,
            board.is_none(),
            other.target.is_some(),
            Reverse(self.runtime.split(", ").filter(is_shared).count()),
        )
    }

    fn shared_board(&self, other: &Self) -> Option<&String> {
        self.all_boards().iter().find(|board| other.all_boards().contains(board))
    }

    fn all_boards(&self) -> &[String] {
        if self.target.is_some() { &self.boards } else { std::slice::from_ref(&self.board) }
    }
}

/// Its files on this machine are named from the baseline's folder, the same in any checkout.
fn portable_name(name: &RuntimeName, file: &Path) -> RuntimeName {
    let real = files::real_path(file).unwrap_or_default();
    let folder = real.parent().unwrap_or(&real);
    let moved =
        |word: &str, _| word.starts_with('/').then(|| paths::relative(word.as_ref(), folder));
    RuntimeName::stored(&paths::without_home(&name.with_paths(moved)))
}
