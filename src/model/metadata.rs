//! What a model file says about its own use.

/// What a model file says about its own use.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata {
    /// One name per score.
    pub class_names: Option<Vec<String>>,
    /// The label that each score stands for, where the model has labels of its own (scikit-learn's
    /// `classes_`). A label in the data is then one of these, and not an index.
    pub class_values: Option<Vec<String>>,
    /// Mean and deviation in pixel units: one value each, or one per channel.
    pub normalization: Option<(Vec<f32>, Vec<f32>)>,
}

/// The only score of a classifier with two classes. It is the second class's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoneScore {
    /// The result of a sigmoid.
    Probability,
    /// A linear classifier's distance from its boundary.
    Margin,
}
