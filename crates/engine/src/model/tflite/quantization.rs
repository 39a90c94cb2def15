//! A declared tensor's scales and zero points.

use anyhow::{Context, Result, bail, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use half::f16;
use itertools::Itertools;
use tract_onnx::tract_core::internal::{DatumType, Tensor};
use tract_tflite::tflite::TensorType;

use super::declared::Declared;
use crate::tensor::byte_size;
use boardcheck_kernels::quant::{ByteKind, OutputRange, Quantization};

impl Declared<'_> {
    /// The least and the greatest value of a quantized type.
    fn bounds(&self) -> Result<(i32, i32)> {
        let bits = self.quantized_bits();
        let bits = bits.with_context(|| {
            format!("'{}' holds {}, which is not quantized", self.name, self.type_name())
        })?;
        let min = if self.kind == TensorType::UINT8 { 0 } else { -1 << (bits - 1) };
        Ok((min, min + (1 << bits) - 1))
    }

    /// The quantization of a tensor that has one for all its elements.
    pub fn quantization(&self) -> Option<Quantization> {
        self.per_tensor().ok()
    }

    /// The quantization of a tensor that must have one for all its elements.
    pub fn per_tensor(&self) -> Result<Quantization> {
        match self.channels()?[..] {
            [only] if only.scale > 0.0 => Ok(only),
            _ => bail!("'{}' needs a single scale above zero", self.name),
        }
    }

    /// How to read an 8-bit tensor that must be quantized as a whole.
    pub fn bytes(&self) -> Result<(ByteKind, Quantization)> {
        Ok((self.quantizations()?.0, self.per_tensor()?))
    }

    /// How to read an 8-bit tensor that may have a quantization for each channel.
    pub fn quantizations(&self) -> Result<(ByteKind, Vec<Quantization>)> {
        let kind = (self.byte_kind()).with_context(|| {
            format!("'{}' holds {}, not int8 or uint8", self.name, self.type_name())
        })?;
        Ok((kind, self.channels()?))
    }

    /// The scale of an int16 tensor whose zero point must be 0.
    pub fn symmetric_scale(&self) -> Result<f32> {
        let Quantization { scale, zero_point } = self.per_tensor()?;
        ensure!(
            self.kind == TensorType::INT16 && zero_point == 0,
            "'{}' needs the type int16 and the zero point 0",
            self.name
        );
        Ok(scale)
    }

    /// The scale and the range of an integer operator's output.
    pub fn range(&self) -> Result<(f32, OutputRange)> {
        let (Quantization { scale, zero_point }, (min, max)) = (self.per_tensor()?, self.bounds()?);
        Ok((scale, OutputRange { zero_point, min, max }))
    }

    /// The axis that a list of quantizations runs along.
    pub fn channel_axis(&self) -> usize {
        match self.table.quantization() {
            // Older converters give a bias the axis of the weights that it belongs to.
            Some(given) if self.shape.len() > 1 => given.quantized_dimension() as usize,
            _ => 0,
        }
    }

    /// One quantization, or one for each position along `axis`.
    pub fn along(&self, axis: usize) -> Result<Vec<Quantization>> {
        let list = self.channels()?;
        ensure!(
            list.len() == 1 || self.channel_axis() == axis,
            "the scales of '{}' do not run along the output channels",
            self.name
        );
        Ok(list)
    }

    /// One quantization, or one for each position along [`Self::channel_axis`].
    pub fn channels(&self) -> Result<Vec<Quantization>> {
        let name = &self.name;
        let (min, max) =
            if self.kind == TensorType::INT32 { (i32::MIN, i32::MAX) } else { self.bounds()? };
        let given = self.table.quantization();
        let scales = given.and_then(|given| given.scale()).into_iter().flatten();
        let zero_points = given.and_then(|given| given.zero_point()).into_iter().flatten();
        // Channels may share one zero point, and symmetric weights may leave it out.
        let zero_points = zero_points.pad_using(1, |_| 0).collect_vec();
        let mut list = Vec::new();
        for (scale, &zero_point) in scales.zip(zero_points.iter().cycle()) {
            ensure!(
                (0.0..f32::INFINITY).contains(&scale)
                    && (min.into()..=max.into()).contains(&zero_point),
                "'{name}' has the scale {scale} and the zero point {zero_point}"
            );
            list.push(Quantization { scale, zero_point: zero_point as i32 });
        }
        ensure!(!list.is_empty(), "'{name}' has no quantization");
        ensure!(
            list.len() == 1 || self.shape.get(self.channel_axis()) == Some(&list.len()),
            "the {} scales of '{name}' do not fit its shape {:?}",
            list.len(),
            self.shape
        );
        Ok(list)
    }

    /// The real numbers that `stored`, the value of this tensor, stands for.
    pub fn widen(&self, stored: &Tensor) -> Result<Tensor> {
        byte_size(stored.shape(), size_of::<f32>())?;
        if stored.len() == 0 {
            return Tensor::zero::<f32>(stored.shape());
        }
        if stored.datum_type() == DatumType::F16 {
            return Tensor::from_shape(
                stored.shape(),
                &cast_slice::<u8, u16>(stored.as_bytes())
                    .iter()
                    .map(|&bits| f16::from_bits(bits).to_f32())
                    .collect_vec(),
            );
        }
        let mut values = stored.cast_to::<f32>()?.into_owned();
        if stored.datum_type() == DatumType::F32 {
            return Ok(values);
        }
        let list = self.channels()?;
        ensure!(
            list.len() == 1 || stored.shape() == self.shape,
            "'{}' changed its shape",
            self.name
        );
        let inner =
            stored.shape().iter().skip(self.channel_axis().saturating_add(1)).product::<usize>();
        let runs = cast_slice_mut::<u8, f32>(values.as_bytes_mut()).chunks_mut(inner.max(1));
        for (run, channel) in runs.zip(list.iter().cycle()) {
            run.iter_mut()
                .for_each(|value| *value = (*value - channel.zero_point as f32) * channel.scale);
        }
        Ok(values)
    }
}
