//! The comparison of two sides, A and B, as plain data. A is the reference: changes read from A to B.

mod causes;
mod changes;
mod findings;
mod layers;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use strum::Display;

pub use self::changes::{ClassChange, PointShift, SideFigures, Unshared, UnsharedReason};
pub use self::findings::*;
pub use self::layers::*;
use super::{Case, Check, GateSettings, Header, Prediction, Storable, stored};
use crate::metrics::{Deviation, mcnemar_p, paired_interval};
use crate::paths::{self, Destination};

/// A finished comparison.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// A verdict for each gate that was set, and a failure for what makes a verdict worthless.
    pub checks: Vec<Check>,
    pub boardcheck_version: String,
    /// Each side's run. A side without class names has the other's.
    pub a: Header,
    pub b: Header,
    /// The cases that both sides ran: at least one.
    pub cases: usize,
    /// The cases that a side could not read.
    #[serde(default)]
    pub skipped: usize,
    /// The cases that are left out, because only one side has them as they are.
    #[serde(default)]
    pub unshared: Vec<Unshared>,
    /// The cases on which both predict the same class.
    pub agreeing: usize,
    /// What A predicts, if that is the same for every case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_prediction: Option<Prediction>,
    /// Absent without ground truth.
    pub accuracy: Option<Accuracy>,
    /// A's and B's.
    #[serde(default)]
    pub figures: [SideFigures; 2],
    /// Empty unless both sides are detectors: of two classes, or of several labels.
    #[serde(default)]
    pub operating_points: Vec<PointShift>,
    /// Absent if the sides have no score to compare.
    pub outputs: Option<Outputs>,
    pub hashes: Hashes,
    /// Every case that is not agreeing: those that B broke first, and those that it fixed last.
    pub flips: Vec<Flip>,
    /// The classes that have a flipped case, the worst first.
    pub per_class: Vec<ClassChange>,
    pub layers: Option<Layers>,
    pub gates: GateSettings,
    /// What the user should hear, beside each side's own notes.
    pub notes: Vec<String>,
}

/// A result as it is stored, with its verdict for other programs to read.
#[derive(Serialize)]
pub struct WithVerdict<T> {
    pub passed: bool,
    #[serde(flatten)]
    pub body: T,
}

/// Top-1 accuracy on both sides.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accuracy {
    pub a_correct: usize,
    pub b_correct: usize,
    /// Cases that only B gets right.
    pub gained: usize,
    /// Cases that only A gets right.
    pub lost: usize,
    /// B's accuracy minus A's, as a fraction.
    pub difference: f64,
    /// Tango's, at 95%.
    pub interval: (f64, f64),
    /// Exact and two-sided.
    pub mcnemar_p: f64,
}

/// How far B's dequantized scores lie from A's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outputs {
    pub scope: Scope,
    #[serde(flatten)]
    pub deviation: Deviation,
}

/// The scores that [`Outputs`] covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Those of every class that both sides have.
    All,
    /// Those that both records keep: of a large head, only the best.
    Top5,
}

/// Where the bytes on the two sides differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hashes {
    /// Another file, or another input or output of it.
    pub model_differs: bool,
    /// Cases whose files differ.
    #[serde(default)]
    pub sources_differ: usize,
    /// Whether a side's runtime gave another answer to the same input.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub not_repeatable: bool,
    /// Cases whose input tensors differ.
    pub inputs_differ: usize,
    /// Cases whose scores differ.
    pub outputs_differ: usize,
    /// Cases whose scores differ although the model and the input are the same.
    pub computation_differs: usize,
    /// The id of the first case whose scores differ.
    pub first_differing: Option<usize>,
}

/// A case on which the sides predict different classes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flip {
    pub kind: FlipKind,
    /// How far A puts its own prediction above B's. Where that is outside A's best five, this is
    /// the distance to the fifth, and the true margin is no smaller.
    pub a_margin: Option<f32>,
    pub b_margin: Option<f32>,
    /// The case in each side's own class numbering.
    pub a: Case,
    pub b: Case,
}

/// How much a flip means, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum FlipKind {
    /// A side has a score that is NaN or infinite, and so no prediction.
    #[strum(to_string = "not finite")]
    NotFinite,
    /// At least one side clearly prefers its own class.
    #[strum(to_string = "real change")]
    Change,
    /// Both sides score the two classes nearly alike.
    #[strum(to_string = "near-tie")]
    NearTie,
    /// One side scores them the same, so that their order decided.
    #[strum(to_string = "tie")]
    Tie,
}

impl Accuracy {
    /// From whether A and B get each case right. Every count of broken and fixed cases is made here.
    pub fn of(cases: impl IntoIterator<Item = (bool, bool)>) -> Self {
        let mut counts = [[0; 2]; 2];
        cases.into_iter().for_each(|(a, b)| counts[usize::from(a)][usize::from(b)] += 1);
        let [[neither, gained], [lost, both]] = counts;
        let cases = (neither + gained + lost + both).max(1);
        Self {
            a_correct: both + lost,
            b_correct: both + gained,
            gained,
            lost,
            difference: (gained as f64 - lost as f64) / cases as f64,
            interval: paired_interval(gained, lost, cases),
            mcnemar_p: mcnemar_p(gained, lost),
        }
    }

    /// With the baseline or the validation file as A.
    pub fn since_accepted(cases: &[Case]) -> Self {
        let known = cases.iter().filter(|case| case.predicted_before().is_some());
        Self::of(known.map(|case| (case.was_correct(), case.is_correct())))
    }

    /// Whether B is less accurate, beyond chance.
    pub fn is_worse(&self) -> bool {
        self.lost > self.gained && !self.is_noise()
    }

    /// Whether chance explains the difference, at the 5% level.
    pub fn is_noise(&self) -> bool {
        self.mcnemar_p >= 0.05
    }
}

impl Comparison {
    pub const KIND: stored::Kind = stored::Kind { name: "comparison", version: 2 };

    /// A comparison whose indices can be trusted.
    pub fn parse(document: &stored::Document) -> Result<Self> {
        let (mut comparison, path) =
            (document.parse::<Self>(Self::KIND)?, document.path().display());
        comparison.verify().with_context(|| format!("{path} is a damaged comparison"))?;
        for side in [&mut comparison.a, &mut comparison.b] {
            paths::restore(&mut side.data.options, document.path());
        }
        Ok(comparison)
    }

    pub fn write(&self, out: &mut Destination) -> Result<()> {
        let results = WithVerdict { passed: self.passed(), body: self.stored_in(out.folder) };
        let version = self.a.format_version().max(self.b.format_version());
        stored::Kind { version, ..Self::KIND }.write_as_is(out, &results)
    }

    /// Checks what the rest of the program relies on, for a comparison that came from outside.
    pub fn verify(&self) -> Result<()> {
        ensure!(self.cases > 0, "it has no cases");
        ensure!(
            self.cases.checked_sub(self.flips.len()) == Some(self.agreeing),
            "its agreeing and flipped cases do not add up"
        );
        ensure!(
            self.accuracy.is_none_or(|both| both.a_correct.max(both.b_correct) <= self.cases),
            "it has more correct cases than cases"
        );
        ensure!(
            self.accuracy.is_some() == self.a.data.labels.or(self.b.data.labels).is_some(),
            "its accuracy does not go with its ground truth"
        );
        if let Some(Layers { pairs, damage, weakest, .. }) = &self.layers {
            let mut named = damage.map(|damage| damage.pair).into_iter().chain(*weakest);
            ensure!(named.all(|pair| pair < pairs.len()), "it points at a layer that it lacks");
        }
        Ok(())
    }

    pub fn passed(&self) -> bool {
        self.checks.iter().all(|check| check.passed)
    }

    /// What the user should hear about each side, and about the two together.
    pub fn all_notes(&self) -> Vec<String> {
        let (a, b) = (&self.a.notes, &self.b.notes);
        let of_a =
            a.iter().map(|note| if b.contains(note) { note.clone() } else { format!("A: {note}") });
        let of_b = b.iter().filter(|note| !a.contains(note)).map(|note| format!("B: {note}"));
        of_a.chain(of_b).chain(self.notes.clone()).collect()
    }

    /// The share of the cases on which both sides predict the same class.
    pub fn agreement(&self) -> f64 {
        self.agreeing as f64 / self.cases as f64
    }

    pub fn count_flips(&self, kind: FlipKind) -> usize {
        self.flips.iter().filter(|flip| flip.kind == kind).count()
    }
}
