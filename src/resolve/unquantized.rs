//! The inputs that the float original of a quantized model would get.

use std::sync::Arc;

use anyhow::Result;

use super::{Feed, Setup};
use crate::model::{Metadata, ModelInfo, Quantizer};
use crate::preprocess::{Origin, StatedInput};
use crate::tensor::ElementType;

impl Setup {
    /// The model with float32 for each quantized input, and a feed that gives it the same real values.
    pub fn unquantized(&self) -> Result<(Feed, ModelInfo)> {
        let mut info = self.classifier().info().clone();
        let mut options = self.plan.spec.model.preprocess.clone();
        let mut evidence = self.plan.evidence.clone();
        let own = &self.feed.preprocessor;
        if let Some(real) = own.real_values() {
            // The flags do not tell them: for a quantized input, `none` means its own bytes.
            options = options.without_normalization();
            evidence.recorded = Some((real, Origin::Reference));
        }
        // As beside the quantized model in a comparison, so that its integers are dequantized.
        let stated = |input| StatedInput::new(input, &Metadata::default());
        evidence.other_inputs = info.inputs.iter().map(stated).collect();
        for input in info.inputs.iter_mut().filter(|input| Quantizer::of(input).is_some()) {
            (input.element_type, input.quantization) = (ElementType::Float32, None);
        }
        Ok((Feed::fit(Arc::clone(&self.feed.dataset), &options, &evidence, &info)?, info))
    }
}
