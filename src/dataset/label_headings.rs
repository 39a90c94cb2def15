//! What the name of a column, a key or an array says about labels.

use itertools::Itertools;

use super::folder::is_split;
use super::label_columns::{HEADINGS, RARE_HEADINGS};

/// The key in TensorFlow's scripts for image data, most of which keep 0 for a background class.
pub const TENSORFLOW_KEY: &str = "image/class/label";
/// Headings of labels that are just as usual for a feature, and so settle nothing.
pub const DOUBTFUL_HEADINGS: [&str; 5] = ["class", "category", "species", "outcome", "diagnosis"];
const PLAIN_WORDS: [&str; 5] = ["label", "labels", "target", "targets", "y"];
const TRUTH_WORDS: [&str; 7] = ["truth", "groundtruth", "gt", "true", "actual", "gold", "expected"];
/// Words that tell only how a class is written.
const FORM_WORDS: [&str; 7] = ["name", "names", "id", "idx", "index", "text", "str"];
/// Words that start a heading about labels, such as `has_label`.
const COUNT_WORDS: [&str; 4] = ["is", "has", "n", "num"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Heading {
    /// As `label` or `true_class`.
    Plain,
    /// Labels of some kind or in some form, as `category`, `coarse_label` or `label_name`.
    Qualified,
    Prediction,
    Other,
}

impl Heading {
    pub fn of(name: &str) -> Self {
        let all = words(name);
        let all = all.iter().map(String::as_str).filter(|it| !is_split(it)).collect_vec();
        let core = all.iter().copied().filter(|it| !FORM_WORDS.contains(it)).collect_vec();
        let is_noun = |word: &&str| PLAIN_WORDS.contains(word) || DOUBTFUL_HEADINGS.contains(word);
        let is_truth = |word: &&str| TRUTH_WORDS.contains(word);
        let is_guess =
            |word: &&str| word.starts_with("predict") || ["pred", "preds", "hat"].contains(word);
        if all.iter().any(is_guess) {
            Self::Prediction
        } else if name == TENSORFLOW_KEY
            || matches!(all[..], [only] if PLAIN_WORDS.contains(&only))
            || core.iter().any(is_truth)
                && core.iter().all(|it| is_truth(it) || is_noun(it) || *it == "ground")
        {
            Self::Plain
        } else if core.last().is_some_and(|last| is_noun(last) && *last != "y")
            && !COUNT_WORDS.contains(&core[0])
        {
            Self::Qualified
        } else {
            Self::Other
        }
    }

    pub fn names_labels(name: &str) -> bool {
        matches!(Self::of(name), Self::Plain | Self::Qualified)
    }
}

/// The words of `trueLabel`, `true_label` or `True label`, in lower case.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphabetic() { letter } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

/// The place of `name` among the usual headings of labels, of which the likeliest come first.
pub fn usual_rank(name: &str) -> Option<usize> {
    let mut usual = [TENSORFLOW_KEY].into_iter().chain(HEADINGS).chain(RARE_HEADINGS);
    usual.position(|usual| name.eq_ignore_ascii_case(usual))
}

/// Whether a list under this name is worth reading. Others are embeddings, boxes and the like.
pub fn may_list_labels(name: &str) -> bool {
    mentions_labels(name) || Heading::names_labels(name)
}

pub fn mentions_labels(name: &str) -> bool {
    ["label", "class", "target"].iter().any(|word| name.to_lowercase().contains(word))
}
