//! How an application's input tensors differ from ours, as it is printed and stored.

use std::path::Path;

use serde::Serialize;

use crate::preprocess::Preprocessing;
use crate::record::comparison::Accuracy;
use crate::record::stored::Kind;
use crate::record::{Choice, Field, ModelFacts, Storable, messages};
use crate::resolve::Setup;

pub const KIND: Kind = Kind { name: "input-comparison", version: 1 };

#[derive(Clone, Debug, Serialize)]
pub struct InputComparison {
    pub model: ModelFacts,
    pub data: String,
    pub app_inputs: String,
    /// Ours.
    pub preprocessing: Preprocessing,
    pub choices: Vec<Choice>,
    pub verdict: Verdict,
    pub explanations: Vec<Explanation>,
    /// The cases for which the model gives another class on the application's tensor.
    pub changed_predictions: usize,
    /// From our tensors to the application's, if each case has one label.
    pub accuracy: Option<Accuracy>,
    pub cases: Vec<CaseFinding>,
    pub notes: Vec<String>,
}

/// The worst that holds for any case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Identical,
    /// But for what sound programs differ in.
    Equivalent,
    Different,
    Unexplained,
}

/// Changes to our preprocessing that reproduce some of the dumps.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    pub cases: usize,
    /// Of the case that is reproduced least well.
    pub likeness: Likeness,
    pub differences: Vec<Difference>,
    /// The arguments of `run` that ask for the application's way, if it has such.
    pub flags: Option<Vec<String>>,
}

/// What is left between a tensor and a dump that it reproduces, the least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Likeness {
    Exact,
    Rounding,
    /// Decoders of JPEG and YUV fill in colours each in its own way.
    Decoder,
    UnknownResampler,
}

#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub aspect: Aspect,
    pub ours: String,
    pub application: String,
    pub is_fault: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum Aspect {
    Orientation,
    Size,
    Crop,
    Range,
    Colours,
    #[strum(to_string = "channel order")]
    ChannelOrder,
    Layout,
    Normalization,
    Quantization,
    #[strum(to_string = "shift by 128")]
    Shift,
    Resampler,
    Rounding,
}

#[derive(Clone, Debug, Serialize)]
pub struct CaseFinding {
    pub id: usize,
    pub name: String,
    pub dump: String,
    pub identical: bool,
    /// Its place among the explanations.
    pub explanation: Option<usize>,
    /// Another case, of which an unexplained dump is a sound input.
    pub input_of: Option<String>,
    /// Between the two tensors' elements, as they are stored.
    pub mean_error: f64,
    pub max_error: f64,
    pub our_range: (f32, f32),
    pub application_range: (f32, f32),
    pub label: Option<usize>,
    pub our_prediction: Option<usize>,
    pub application_prediction: Option<usize>,
    #[serde(skip)]
    pub(super) values: usize,
    /// Of our tensor and of the dump.
    #[serde(skip)]
    pub(super) outlines: [Vec<f32>; 2],
}

impl Difference {
    pub(super) fn new(aspect: Aspect, ours: impl ToString, application: impl ToString) -> Self {
        let is_fault = !matches!(aspect, Aspect::Resampler | Aspect::Rounding);
        Self { aspect, ours: ours.to_string(), application: application.to_string(), is_fault }
    }
}

impl CaseFinding {
    pub fn is_unexplained(&self) -> bool {
        !self.identical && self.explanation.is_none()
    }

    /// Whether the dump holds one value throughout, and our tensor does not.
    pub fn is_blank(&self) -> bool {
        let is_level = |(least, most): (f32, f32)| least >= most;
        is_level(self.application_range) && !is_level(self.our_range)
    }
}

impl InputComparison {
    pub(super) fn of(
        setup: &Setup,
        dumps: &Path,
        cases: Vec<CaseFinding>,
        explanations: Vec<Explanation>,
        notes: Vec<String>,
    ) -> Self {
        let mut differences = explanations.iter().flat_map(|one| &one.differences);
        let verdict = match explanations[..] {
            _ if cases.iter().any(CaseFinding::is_unexplained) => Verdict::Unexplained,
            _ if differences.any(|one| one.is_fault) => Verdict::Different,
            [] => Verdict::Identical,
            _ => Verdict::Equivalent,
        };
        let answers =
            || cases.iter().map(|it| (it.label, it.our_prediction, it.application_prediction));
        let hits = answers().map(|(label, ours, theirs)| (ours == label, theirs == label));
        Self {
            model: setup.classifier().facts.clone(),
            data: setup.feed.dataset.options().path.to_string_lossy().into_owned(),
            app_inputs: dumps.to_string_lossy().into_owned(),
            preprocessing: setup.feed.preprocessor.preprocessing().clone(),
            choices: setup.choices(),
            verdict,
            explanations,
            changed_predictions: answers().filter(|(_, ours, theirs)| ours != theirs).count(),
            accuracy: setup.subject.labels.is_some().then(|| Accuracy::of(hits)),
            cases,
            notes,
        }
    }

    pub fn passed(&self) -> bool {
        matches!(self.verdict, Verdict::Identical | Verdict::Equivalent)
    }

    /// Whether nothing states our side of `aspect`, so that the application's may be the right one.
    pub fn is_assumed(&self, aspect: Aspect) -> bool {
        let is_colour = matches!(&self.preprocessing, Preprocessing::Image(it) if it.channels == 3);
        let setting = match aspect {
            Aspect::Crop => "crop",
            Aspect::ChannelOrder if is_colour => "bgr",
            Aspect::Range => "yuv-range",
            Aspect::Normalization => Choice::NORMALIZE,
            _ => return false,
        };
        Choice::assumed(&self.choices, setting).is_some()
    }
}

impl Storable for InputComparison {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        let paths = [&mut self.model.path, &mut self.data, &mut self.app_inputs];
        messages(&mut self.notes).chain(paths.map(Field::PathAsText))
    }
}
