//! A tensor as the file declares it. Its parts are checked when they are used, so that a model
//! can be described even if it cannot run.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tract_onnx::tract_core::internal::{DatumType, Tensor};
use tract_tflite::tflite::{self as schema, TensorType};

use crate::quant::{ByteKind, OutputRange, Quantization};
use crate::tensor::byte_size;

pub struct Declared<'a> {
    pub name: String,
    pub kind: TensorType,
    /// Only that of an input or a constant counts: the others follow from the operators.
    pub shape: Vec<usize>,
    /// Empty unless the tensor is a constant.
    pub data: &'a [u8],
    table: schema::Tensor<'a>,
}

impl<'a> Declared<'a> {
    pub fn read(index: usize, table: schema::Tensor<'a>, data: &'a [u8]) -> Result<Self> {
        let name = table.name().filter(|name| !name.is_empty());
        let name = name.map_or_else(|| format!("tensor_{index}"), String::from);
        let shape: Vec<usize> = (table.shape().into_iter().flatten().map(usize::try_from))
            .try_collect()
            .with_context(|| format!("'{name}' has an axis of negative size"))?;
        Ok(Self { name, kind: table.type_(), shape, data, table })
    }

    /// The shape, with `None` where the model leaves a size to its user.
    pub fn open_shape(&self) -> Vec<Option<usize>> {
        let mut signature = self.table.shape_signature().into_iter().flatten();
        self.shape
            .iter()
            .map(|&side| signature.next().is_none_or(|given| given >= 0).then_some(side))
            .collect()
    }

    /// The element type as messages spell it.
    pub fn type_name(&self) -> String {
        match self.kind.variant_name() {
            _ if self.table.sparsity().is_some() => "sparse".into(),
            Some(name) => name.to_lowercase(),
            None => format!("type {}", self.kind.0),
        }
    }

    pub fn datum_type(&self) -> Result<DatumType> {
        Ok(match self.kind {
            _ if self.table.sparsity().is_some() => bail!("'{}' is sparse", self.name),
            TensorType::FLOAT32 => DatumType::F32,
            TensorType::FLOAT16 => DatumType::F16,
            TensorType::UINT8 => DatumType::U8,
            TensorType::INT8 => DatumType::I8,
            TensorType::INT32 => DatumType::I32,
            TensorType::INT64 => DatumType::I64,
            _ => bail!("'{}' holds {}, which is not supported", self.name, self.type_name()),
        })
    }

    pub fn byte_kind(&self) -> Option<ByteKind> {
        match self.kind {
            TensorType::UINT8 => Some(ByteKind::Unsigned),
            TensorType::INT8 => Some(ByteKind::Signed),
            _ => None,
        }
    }

    /// The elements of a constant.
    pub fn content(&self) -> Result<Tensor> {
        let datum_type = self.datum_type()?;
        let size = byte_size(&self.shape, datum_type.size_of())?;
        ensure!(
            size <= self.data.len(),
            "'{}' is not computed before its use, and the file holds {} of its {size} bytes",
            self.name,
            self.data.len()
        );
        let mut tensor = Tensor::zero_dt(datum_type, &self.shape)?;
        tensor.as_bytes_mut().copy_from_slice(&self.data[..size]);
        Ok(tensor)
    }

    /// The quantization of an 8-bit tensor that has one for all its elements.
    pub fn quantization(&self) -> Option<Quantization> {
        self.bytes().ok().map(|(_, quantization)| quantization)
    }

    /// How to read a tensor that must be quantized as a whole.
    pub fn bytes(&self) -> Result<(ByteKind, Quantization)> {
        let (kind, list) = self.quantizations()?;
        match list[..] {
            [only] if only.scale > 0.0 => Ok((kind, only)),
            _ => bail!("'{}' needs a single scale above zero", self.name),
        }
    }

    /// The scale and the range of an integer operator's output.
    pub fn range(&self) -> Result<(f32, OutputRange)> {
        let (kind, Quantization { scale, zero_point }) = self.bytes()?;
        Ok((scale, OutputRange::full(kind, zero_point)))
    }

    /// The axis that a list of quantizations runs along.
    pub fn channel_axis(&self) -> usize {
        match self.table.quantization() {
            // Older converters give a bias the axis of the weights that it belongs to.
            Some(given) if self.shape.len() > 1 => given.quantized_dimension() as usize,
            _ => 0,
        }
    }

    /// One quantization, or one for each position along [`Self::channel_axis`].
    pub fn quantizations(&self) -> Result<(ByteKind, Vec<Quantization>)> {
        let name = &self.name;
        let kind = (self.byte_kind())
            .with_context(|| format!("'{name}' holds {}, not int8 or uint8", self.type_name()))?;
        let given = self.table.quantization();
        let scales = given.and_then(|given| given.scale()).into_iter().flatten();
        let zero_points = given.and_then(|given| given.zero_point()).into_iter().flatten();
        // Channels may share one zero point, and symmetric weights may leave it out.
        let zero_points = zero_points.pad_using(1, |_| 0).collect_vec();
        let mut list = Vec::new();
        for (scale, &zero_point) in scales.zip(zero_points.iter().cycle()) {
            ensure!(
                (0.0..f32::INFINITY).contains(&scale)
                    && (kind.min().into()..=kind.max().into()).contains(&zero_point),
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
        Ok((kind, list))
    }

    /// The real numbers that `stored`, the value of this tensor, stands for.
    pub fn widen(&self, stored: &Tensor) -> Result<Tensor> {
        byte_size(stored.shape(), size_of::<f32>())?;
        if stored.datum_type().is_float() {
            return Ok(stored.cast_to::<f32>()?.into_owned());
        }
        let (kind, list) = self.quantizations()?;
        ensure!(
            list.len() == 1 || stored.shape() == self.shape,
            "'{}' changed its shape",
            self.name
        );
        let inner =
            stored.shape().iter().skip(self.channel_axis().saturating_add(1)).product::<usize>();
        let runs = stored.as_bytes().chunks(inner.max(1)).zip(list.iter().cycle());
        let values = runs.flat_map(|(run, channel)| {
            run.iter()
                .map(move |&byte| (kind.value(byte) - channel.zero_point) as f32 * channel.scale)
        });
        Tensor::from_shape(stored.shape(), &values.collect_vec())
    }
}
