//! The settings that advice names. A message holds a [`Setting`], and never a flag's spelling, so
//! that it is worded once for a command line and for a suite.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

static ARE_KEYS: AtomicBool = AtomicBool::new(false);

/// A process serves either a command line or a suite. It hands the choice on to those that it starts.
pub fn word_as_keys(are_keys: bool) {
    ARE_KEYS.store(are_keys, Ordering::Relaxed);
}

pub fn are_worded_as_keys() -> bool {
    ARE_KEYS.load(Ordering::Relaxed)
}

/// It displays as `--flag`, or as a suite's `'key'`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting<'a> {
    name: &'a str,
    side: Option<Side>,
}

/// A side of a comparison. In a suite, A is the reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    A,
    B,
}

impl<'a> Setting<'a> {
    /// Takes the flag's name in any case, and with `_` for `-`.
    pub const fn named(name: &'a str) -> Self {
        Self { name, side: None }
    }

    /// For that side alone, if one is given.
    pub fn of(self, side: Option<Side>) -> Self {
        Self { side, ..self }
    }

    pub fn flag(self) -> String {
        let ending = self.side.map_or("", |side| if side == Side::A { "-a" } else { "-b" });
        format!("--{}{ending}", self.long())
    }

    fn long(self) -> String {
        self.name.to_lowercase().replace('_', "-")
    }
}

impl fmt::Display for Setting<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = if self.side == Some(Side::A) { "reference-" } else { "" };
        match &*self.long() {
            _ if !are_worded_as_keys() => formatter.write_str(&self.flag()),
            "validation-file-out" => formatter.write_str("--accept"),
            "data-dir" => formatter.write_str("'data'"),
            "compute" if prefix.is_empty() => formatter.write_str("'backends'"),
            key => write!(formatter, "'{prefix}{key}'"),
        }
    }
}

macro_rules! settings {
    ($($name:ident)+) => {
        $(pub const $name: Setting = Setting::named(stringify!($name));)+
        pub const ALL: &[Setting] = &[$($name),+];
    };
}

settings! {
    ALLOW_FLOAT16 ALL_SCORES ALPHA BASELINE BF16_TURBO_MODE BGR BIT_DEPTH BOARD_BINARY BOARD_CACHE
    CASES CLASS_NAMES CLASS_ORDER CLIP COMPUTE COMPUTE_OPTION COMPUTE_TIMEOUT CONFIDENCE CROP
    DATA_DIR DYNAMIC_BACKENDS_PATH FP16_TURBO_MODE HEADER INPUT_NAME INPUT_SHAPE ITERATIONS JOBS
    LABELS LABELS_ARE LABEL_COLUMN LABEL_OFFSET LAYOUT MAX_CLASS_DROP MAX_DROP MAX_SKIPPED MEAN
    MIN_AGREEMENT MIN_AUC MIN_BALANCED_ACCURACY MIN_RECALL MIN_RELATIVE_ACCURACY MIN_TOP_K
    MULTI_LABEL NORMALIZE ORIENT OUTPUT_NAME PRESENT_CLASSES_ONLY PYTHON RAW_TYPE REQUIRE_CORRECT
    RESAMPLER RESUME SAMPLE SAMPLE_RATE SAVE_FAILURES SAVE_INPUTS SAVE_OUTPUTS SCORE_KIND SHARD
    SKIP_UNREADABLE STD THREADS THRESHOLD VALIDATION_FILE_OUT VALUES VISUALIZE_OPTIMIZED_MODEL
}

/// Declares an enum whose variants users type and records store, both in kebab case.
#[macro_export]
macro_rules! named_choice {
    ($(#[$attribute:meta])* pub enum $name:ident $variants:tt) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::VariantArray)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
        $(#[$attribute])*
        pub enum $name $variants
    };
}
