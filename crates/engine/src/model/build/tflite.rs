//! Writes a draft as a TFLite file.

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use tract_tflite::tflite::{BuiltinOperator, BuiltinOptions as Options, TensorType};

use super::{Attribute, Draft, Node};
use crate::model::cut::flatbuffer::{Field, Offset, Writer};

const SCHEMA_VERSION: u32 = 3;
/// Later codes do not fit the schema's first, narrow field.
const LAST_NARROW_CODE: i32 = 127;

/// Operators, their table of options, and its fields in the schema's order.
const OPTIONS: [(&str, Options, &str); 19] = [
    (
        "CONV_2D",
        Options::Conv2DOptions,
        "padding stride_w stride_h fused_activation_function dilation_w_factor dilation_h_factor",
    ),
    (
        "DEPTHWISE_CONV_2D",
        Options::DepthwiseConv2DOptions,
        "padding stride_w stride_h depth_multiplier fused_activation_function dilation_w_factor \
         dilation_h_factor",
    ),
    (
        "FULLY_CONNECTED",
        Options::FullyConnectedOptions,
        "fused_activation_function weights_format keep_num_dims asymmetric_quantize_inputs",
    ),
    ("BATCH_MATMUL", Options::BatchMatMulOptions, "adj_x adj_y asymmetric_quantize_inputs"),
    (
        "AVERAGE_POOL_2D MAX_POOL_2D",
        Options::Pool2DOptions,
        "padding stride_w stride_h filter_width filter_height fused_activation_function",
    ),
    ("ADD", Options::AddOptions, "fused_activation_function pot_scale_int16"),
    ("SUB", Options::SubOptions, "fused_activation_function pot_scale_int16"),
    ("MUL", Options::MulOptions, "fused_activation_function"),
    ("CONCATENATION", Options::ConcatenationOptions, "axis"),
    ("SOFTMAX", Options::SoftmaxOptions, "beta"),
    ("MEAN SUM REDUCE_MAX", Options::ReducerOptions, "keep_dims"),
    ("LEAKY_RELU", Options::LeakyReluOptions, "alpha"),
    ("GELU", Options::GeluOptions, "approximate"),
    ("STRIDED_SLICE", Options::StridedSliceOptions, "begin_mask end_mask"),
    (
        "RESIZE_BILINEAR",
        Options::ResizeBilinearOptions,
        "new_height new_width align_corners half_pixel_centers",
    ),
    (
        "RESIZE_NEAREST_NEIGHBOR",
        Options::ResizeNearestNeighborOptions,
        "align_corners half_pixel_centers",
    ),
    ("SPACE_TO_DEPTH", Options::SpaceToDepthOptions, "block_size"),
    ("DEPTH_TO_SPACE", Options::DepthToSpaceOptions, "block_size"),
    ("MIRROR_PAD", Options::MirrorPadOptions, "mode"),
];

pub fn write(draft: &Draft) -> Result<Vec<u8>> {
    let mut writer = Writer::default();
    // Buffer 0 is the empty one.
    let mut buffers = vec![writer.table(Vec::new())];
    let tensors = (0..draft.tensors.len()).map(|at| tensor(&mut writer, draft, at, &mut buffers));
    let tensors: Vec<_> = tensors.try_collect()?;
    let nodes = draft.nodes.iter().enumerate().map(|(at, one)| node(&mut writer, at, one));
    let (codes, nodes): (Vec<_>, Vec<_>) = nodes.collect::<Result<_>>()?;
    let main = [
        writer.tables(&tensors),
        writer.integers(draft.inputs().map(|place| place as i32)),
        writer.integers(draft.outputs().iter().map(|&place| place as i32)),
        writer.tables(&nodes),
        writer.text("main"),
    ];
    let main = table(&mut writer, main);
    let model = [
        Field::Number(SCHEMA_VERSION),
        writer.tables(&codes),
        writer.tables(&[main]),
        writer.text("boardcheck"),
        writer.tables(&buffers),
    ];
    let model = table(&mut writer, model);
    Ok(writer.finish(model))
}

/// A table of the schema's first fields. A number may be wider than its field, since the low bytes
/// come first.
fn table(writer: &mut Writer, fields: impl IntoIterator<Item = Field>) -> Offset {
    writer.table(fields.into_iter().enumerate().collect())
}

fn tensor(
    writer: &mut Writer,
    draft: &Draft,
    place: usize,
    buffers: &mut Vec<Offset>,
) -> Result<Offset> {
    let tensor = &draft.tensors[place];
    let name = tensor.element.to_string();
    let kind = TensorType::ENUM_VALUES.iter().find(|kind| kind.variant_name() == Some(&name));
    let mut buffer = 0;
    if !tensor.values.is_empty() {
        let data = Field::Points(writer.data(&tensor.bytes()));
        buffer = buffers.len() as u32;
        buffers.push(table(writer, [data]));
    }
    let mut quantization = Field::Absent;
    if let all @ [_, ..] = &tensor.quantization[..] {
        let scales = writer.integers(all.iter().map(|one| one.scale.to_bits() as i32));
        let zeros = all.iter().flat_map(|one| i64::from(one.zero_point).to_le_bytes());
        let zeros = Field::Points(writer.list(&zeros.collect_vec(), i64::from_le_bytes));
        let axis = Field::Number(if all.len() > 1 { tensor.axis as u32 } else { 0 });
        quantization = Field::Points(writer.table(vec![(2, scales), (3, zeros), (6, axis)]));
    }
    let fields = [
        writer.integers(tensor.shape.iter().flatten().map(|&size| size as i32)),
        Field::Number(kind.with_context(|| format!("TFLite has no type {name}"))?.0 as u32),
        Field::Number(buffer),
        writer.text(&draft.name(place)),
        quantization,
    ];
    Ok(table(writer, fields))
}

/// The node's code, which has the same `place` in its own list, and the node.
fn node(writer: &mut Writer, place: usize, node: &Node) -> Result<(Offset, Offset)> {
    let Node { kind, version, .. } = node;
    let code = BuiltinOperator::ENUM_VALUES.iter().find(|code| code.variant_name() == Some(kind));
    let code = code.with_context(|| format!("TFLite has no operator {kind}"))?.0;
    let [narrow, version, code] =
        [code.min(LAST_NARROW_CODE), *version, code].map(|number| Field::Number(number as u32));
    let code = table(writer, [narrow, Field::Absent, version, code]);

    let listed = OPTIONS.iter().find(|(kinds, ..)| kinds.split(' ').any(|one| one == kind));
    let option = |(name, value): &(&str, Attribute)| {
        let field = listed.and_then(|(.., names)| names.split(' ').position(|one| one == *name));
        match (field, value) {
            (Some(field), &Attribute::Int(number)) => Ok((field, Field::Number(number as u32))),
            (Some(field), Attribute::Float(number)) => Ok((field, Field::Number(number.to_bits()))),
            _ => bail!("the option {name} of {kind} cannot be written"),
        }
    };
    let options = node.options.iter().map(option).try_collect()?;
    let mut fields = vec![
        Field::Number(place as u32),
        writer.integers(node.inputs.iter().map(|input| input.map_or(-1, |place| place as i32))),
        writer.integers(node.outputs.iter().map(|&place| place as i32)),
    ];
    if let Some((_, Options(table), _)) = listed {
        fields.extend([Field::Number((*table).into()), Field::Points(writer.table(options))]);
    }
    Ok((code, table(writer, fields)))
}
