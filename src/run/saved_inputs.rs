//! Each case's input tensors, for a device that is to run them.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::event::as_base64;
use crate::model::ModelInfo;
use crate::preprocess::case_shape;
use crate::resolve::{Feed, Setup};
use crate::tensor::TensorInfo;

/// One case's share of one input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaseInput {
    /// Its shape has no batch axis. A streaming model's starts with the number of frames.
    pub info: TensorInfo,
    #[serde(with = "as_base64")]
    pub bytes: Vec<u8>,
}

impl Setup {
    /// `None` for a case that cannot be read, which is the run's to report.
    pub(super) fn inputs_of(
        &self,
        id: usize,
        unquantized: Option<&(Feed, ModelInfo)>,
    ) -> Result<Option<Vec<CaseInput>>> {
        let own = (&self.feed, self.classifier().info());
        let (feed, model) = unquantized.map_or(own, |(feed, model)| (feed, model));
        let Ok((bytes, _)) = feed.read(self.item(id)) else { return Ok(None) };
        let frames = feed.preprocessor.frames(&[bytes])?;
        let inputs = model.inputs.iter().enumerate().map(|(position, input)| {
            let mut shape = case_shape(input, model.batch)?;
            shape.splice(..0, (frames.len() > 1).then_some(frames.len()));
            let batches = frames.iter().map(|frame| frame[position].bytes());
            let bytes = batches.flat_map(|all| &all[..all.len() / model.batch]).copied().collect();
            Ok(CaseInput { info: TensorInfo { shape, ..input.clone() }, bytes })
        });
        inputs.collect::<Result<_>>().map(Some)
    }
}
