//! Resize and Upsample, one axis after the other. Positions are float32, as in ONNX Runtime, since
//! their rounding decides which value is the nearest.

use anyhow::{Result, bail, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use itertools::{Itertools, izip};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::DatumType;

use crate::model::onnx::graph::optional_input;
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::value::{Wire, elements, inverse};
use crate::tensor::byte_size;

/// How one axis changes.
struct Stretch {
    axis: usize,
    from: usize,
    to: usize,
    scale: f32,
    /// The part of the axis that `tf_crop_and_resize` takes.
    region: [f32; 2],
}

/// The positions that one result is made of, with their weights. None if it lies outside the input.
type Taps = Vec<(usize, f32)>;

impl Importer<'_> {
    pub fn resize(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let is_old = node.op_type == "Upsample" || self.step().opset < 11;
        let text =
            |name, usual| node.get_attr_opt::<&str>(name).map(|given| given.unwrap_or(usual));
        let mode = text("mode", "nearest")?;
        let coordinates = text(
            "coordinate_transformation_mode",
            if is_old { "asymmetric" } else { "half_pixel" },
        )?;
        let crops = coordinates == "tf_crop_and_resize";
        let stretches = self.stretches(node, &x.shape, is_old, crops)?;
        let mut shape = x.shape.clone();
        stretches.iter().for_each(|stretch| shape[stretch.axis] = stretch.to);
        ensure!(!shape.contains(&0), "it leaves no values");
        byte_size(&shape, size_of::<f32>())?;
        byte_size(&[shape.iter().sum()], 4 * size_of::<Taps>())?;

        let mut x = x.clone();
        if shape == x.shape && !crops {
            return one(x);
        }
        for stretch in
            stretches.iter().filter(|each| each.scale != 1.0 || each.region != [0.0, 1.0])
        {
            let rounding = match is_old {
                true if stretch.scale < 1.0 => "ceil",
                true => "floor",
                false => text("nearest_mode", "round_prefer_floor")?,
            };
            let taps = (0..stretch.to).map(|at| {
                let centre = stretch.source(coordinates, at as f32)?;
                if crops && !(0.0..=(stretch.from - 1) as f32).contains(&centre) {
                    return Ok(Vec::new());
                }
                match mode {
                    "nearest" => Ok(vec![(stretch.nearest(rounding, centre)?, 1.0)]),
                    _ => stretch.taps(node, mode, centre),
                }
            });
            let taps: Vec<Taps> = taps.try_collect()?;
            x = if mode == "nearest" && !crops {
                self.picked(&x, stretch.axis, taps.iter().map(|taps| taps[0].0).collect())?
            } else {
                ensure!(
                    x.is_float32(),
                    "the mode {mode} is supported only on floats: cast its input"
                );
                let outside = node.get_attr_opt("extrapolation_value")?.unwrap_or(0.0);
                self.interpolated(&x, stretch.axis, taps, outside)?
            };
        }
        one(x)
    }

    fn stretches(
        &self,
        node: &NodeProto,
        shape: &[usize],
        is_old: bool,
        crops: bool,
    ) -> Result<Vec<Stretch>> {
        let numbers = |position| match optional_input(node, position) {
            Some(_) => elements::<f32>(&*self.constant_input(node, position)?),
            None => Ok(Vec::new()),
        };
        let axes =
            self.axes(node, usize::MAX, shape.len())?.unwrap_or_else(|| (0..shape.len()).collect());
        let from = axes.iter().map(|&axis| shape[axis] as f32).collect_vec();
        let mut scales = match node.get_attr_opt_slice::<f32>("scales")? {
            Some(scales) => scales.to_vec(),
            None => numbers(if is_old { 1 } else { 2 })?,
        };
        let mut sizes = numbers(3)?;
        if sizes.is_empty() {
            sizes = izip!(&from, &scales).map(|(from, scale)| from * scale).collect();
        } else {
            scales = izip!(&sizes, &from).map(|(to, from)| to / from).collect();
            let shared = match node.get_attr_opt("keep_aspect_ratio_policy")?.unwrap_or("stretch") {
                "stretch" => None,
                "not_larger" => scales.iter().copied().reduce(f32::min),
                "not_smaller" => scales.iter().copied().reduce(f32::max),
                other => bail!("the policy {other} is not supported"),
            };
            if let Some(shared) = shared {
                scales.fill(shared);
                sizes = from.iter().map(|from| (from * shared).round()).collect();
            }
        }
        let count = axes.len();
        let region =
            if crops { numbers(1)? } else { [vec![0.0; count], vec![1.0; count]].concat() };
        ensure!(
            [scales.len(), sizes.len(), region.len()] == [count, count, 2 * count],
            "its scales, sizes or region do not fit the shape {shape:?}"
        );
        let stretch = |(at, &axis): (usize, &usize)| Stretch {
            axis,
            from: shape[axis],
            to: sizes[at] as usize,
            scale: scales[at],
            region: [region[at], region[count + at]],
        };
        Ok(axes.iter().enumerate().map(stretch).collect())
    }

    fn interpolated(
        &mut self,
        x: &Wire,
        axis: usize,
        taps: Vec<Taps>,
        outside: f32,
    ) -> Result<Wire> {
        let mut result = self.real(x)?;
        let length = std::mem::replace(&mut result.shape[axis], taps.len());
        let run: usize = x.stored_shape()[inverse(&x.layout)[axis] + 1..].iter().product();
        let terms = taps.iter().map(Vec::len).max().unwrap_or(0);
        let (inputs, shape) = ([result.outlet], result.stored_shape());
        result.outlet = self.node("Resize").terms(terms).wire(
            &inputs,
            DatumType::F32,
            &shape,
            move |inputs, output| {
                let rows = cast_slice_mut::<u8, f32>(output).chunks_exact_mut(run * taps.len());
                for (to, from) in
                    rows.zip(cast_slice::<u8, f32>(inputs[0]).chunks_exact(run * length))
                {
                    for (to, taps) in to.chunks_exact_mut(run).zip(&taps) {
                        to.fill(if taps.is_empty() { outside } else { 0.0 });
                        for &(position, weight) in taps {
                            izip!(&mut *to, &from[position * run..])
                                .for_each(|(sum, value)| *sum += weight * value);
                        }
                    }
                }
            },
        )?;
        Ok(result)
    }
}

impl Stretch {
    /// Where the result's position `at` lies in the input.
    fn source(&self, coordinates: &str, at: f32) -> Result<f32> {
        let (from, to, scale, [start, end]) =
            (self.from as f32, self.to as f32, self.scale, self.region);
        let half_pixel = (at + 0.5) / scale - 0.5;
        Ok(match coordinates {
            "align_corners" | "pytorch_half_pixel" if self.to == 1 => 0.0,
            "half_pixel" | "pytorch_half_pixel" => half_pixel,
            "half_pixel_symmetric" => {
                let offset = from / 2.0 * (1.0 - to / (scale * from));
                (f64::from(offset) + f64::from(at + 0.5) / f64::from(scale) - 0.5) as f32
            }
            "align_corners" => at * (from - 1.0) / (to - 1.0),
            "asymmetric" => at / scale,
            "tf_half_pixel_for_nn" => (at + 0.5) / scale,
            "tf_crop_and_resize" if self.to == 1 => 0.5 * (start + end) * (from - 1.0),
            "tf_crop_and_resize" => {
                start * (from - 1.0) + at * (end - start) * (from - 1.0) / (to - 1.0)
            }
            other => bail!("the coordinates {other} are not supported"),
        })
    }

    fn nearest(&self, rounding: &str, centre: f32) -> Result<usize> {
        let rounded = match rounding {
            "round_prefer_floor" if centre.fract() == 0.5 => centre.floor(),
            "round_prefer_floor" | "round_prefer_ceil" => centre.round(),
            "floor" => centre.floor(),
            "ceil" => centre.ceil(),
            other => bail!("the rounding {other} is not supported"),
        };
        Ok((rounded as usize).min(self.from - 1))
    }

    /// The weights of linear or cubic interpolation. Antialiasing widens them by the reduction.
    fn taps(&self, node: &NodeProto, mode: &str, centre: f32) -> Result<Taps> {
        let is_set = |name| node.get_attr_opt(name).map(|flag| flag == Some(true));
        let a = node.get_attr_opt("cubic_coeff_a")?.unwrap_or(-0.75_f32);
        let (radius, kernel): (f32, fn(f32, f32) -> f32) = match mode {
            "linear" | "bilinear" => (1.0, |x, _| 1.0 - x),
            "cubic" => (2.0, |x, a| match x <= 1.0 {
                true => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
                false => (((x - 5.0) * x + 8.0) * x - 4.0) * a,
            }),
            other => bail!("the mode {other} is not supported"),
        };
        let narrowing = if is_set("antialias")? { self.scale.min(1.0) } else { 1.0 };
        let (reach, last, excludes) =
            (radius / narrowing, self.from as i64 - 1, is_set("exclude_outside")?);
        ensure!(reach <= 8.0 * self.from as f32, "its scale {} is too small", self.scale);
        let mut taps = Vec::new();
        for at in (centre - reach).ceil() as i64..=(centre + reach).floor() as i64 {
            let weight = kernel(((at as f32 - centre).abs() * narrowing).min(radius), a);
            if weight != 0.0 && (!excludes || (0..=last).contains(&at)) {
                taps.push((at.clamp(0, last) as usize, weight));
            }
        }
        let total: f32 = taps.iter().map(|tap| tap.1).sum();
        taps.iter_mut().for_each(|tap| tap.1 /= total);
        Ok(taps)
    }
}
