//! Runs whose scores a device gave earlier.

use std::time::Duration;

use anyhow::{Result, bail};

use super::Setup;
use super::scoring::Row;
use super::setup::first_readable;
use crate::dataset::{DataOptions, Dataset};
use crate::engine::Outputs;
use crate::preprocess::{Layout, Normalize, ValueKind};
use crate::sample::Sample;
use crate::spec::ModelSpec;
use crate::target::runtime::{Inference, RuntimeName, StoredScores};

/// If scores stand in the model's place: the options for a model that takes `data` as it is.
pub(super) fn without_model(options: &ModelSpec, data: &DataOptions) -> Result<Option<ModelSpec>> {
    let Some(scores) = RuntimeName::of_scores(&options.path).filter(|_| options.path.is_file())
    else {
        return Ok(None);
    };
    let mut options = options.clone();
    let preprocess = &mut options.preprocess;
    let case_shape = match first_readable(&Dataset::open(data)?)? {
        Sample::Image(picture) => {
            (preprocess.normalize, preprocess.layout) = (Some(Normalize::None), Some(Layout::Nhwc));
            vec![picture.height, picture.width, picture.channels]
        }
        Sample::Row(row) => {
            preprocess.values = Some(ValueKind::Real);
            vec![row.shape.iter().product()]
        }
        Sample::Named(_) => {
            bail!("data for several inputs needs the model too: give that, with --compute {scores}")
        }
    };
    options.load.tensors.input_shape = Some([vec![1], case_shape].concat());
    options.load.compute = scores.into();
    Ok(Some(options))
}

impl Setup {
    /// Matches stored scores, if there are any, to the cases `ids` that run.
    pub(super) fn match_stored_scores(&mut self, ids: &[usize]) -> Result<()> {
        if let Some(scores) = self.classifier.model.stored_scores() {
            self.stored_cases = scores.cases(ids, self.dataset.len())?;
        }
        Ok(())
    }

    /// What the device gave for a batch of `rows`. It has no time.
    pub(super) fn stored_inference(
        &self,
        scores: &StoredScores,
        rows: &[Result<Row>],
    ) -> Result<Inference> {
        let row_of = |id| {
            self.stored_cases
                .binary_search(&id)
                .or_else(|_| self.stored_cases.binary_search(&self.item(id)))
        };
        let places: Option<Vec<_>> =
            rows.iter().flatten().map(|row| Some((row_of(row.id).ok()?, row.position))).collect();
        let Some(places) = places else { bail!("the device's scores do not cover the case") };
        let output = scores.output(places.into_iter())?;
        Ok(Inference { outputs: Outputs { output, labels: None }, time: Duration::ZERO })
    }
}
