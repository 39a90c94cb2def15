//! Tests of whole preprocessors.

use super::fixtures::{digest, fixture, picture};
use super::*;
use crate::quant::Quantization;
use crate::tensor::ElementType::{self, Float32, Int8, Int64, Uint8};
use crate::tensor::Values;

fn input(element_type: ElementType, shape: &[usize]) -> TensorInfo {
    TensorInfo { name: "x".into(), element_type, shape: shape.to_vec(), quantization: None }
}

fn quantized(kind: ElementType, shape: &[usize], scale: f32, zero_point: i32) -> TensorInfo {
    TensorInfo { quantization: Some(Quantization { scale, zero_point }), ..input(kind, shape) }
}

fn image(width: usize, height: usize, channels: usize) -> Sample {
    Sample::Image(picture(width, height, channels))
}

fn row(shape: &[usize], values: Values) -> Sample {
    Sample::Row(Tensor { shape: shape.to_vec(), values })
}

fn options(change: impl FnOnce(&mut PreprocessOptions)) -> PreprocessOptions {
    let mut options = PreprocessOptions::default();
    change(&mut options);
    options
}

fn normalizing(name: Normalize) -> PreprocessOptions {
    options(|asked| asked.normalize = Some(name))
}

fn fit(asked: &PreprocessOptions, input: &TensorInfo, example: &Sample) -> Result<Preprocessor> {
    Preprocessor::for_model(asked, &Evidence::default(), &model(input), example)
}

fn by_default(info: &ModelInfo, example: &Sample) -> Result<Preprocessor> {
    Preprocessor::for_model(&options(|_| ()), &Evidence::default(), info, example)
}

/// For a model whose metadata states a mean of 127.5 and this deviation.
fn with_metadata(input: &TensorInfo, std: f32) -> Result<Preprocessor> {
    let mut info = model(input);
    info.metadata.normalization = Some((vec![127.5], vec![std]));
    by_default(&info, &image(8, 8, 3))
}

#[track_caller]
fn assert_steps(result: Result<Preprocessor>, words: &str) {
    let steps = result.unwrap().preprocessing().to_string();
    assert!(steps.contains(words), "no {words:?} in: {steps}");
}

fn model(input: &TensorInfo) -> ModelInfo {
    ModelInfo {
        inputs: vec![input.clone()],
        output: input.clone(),
        batch: 1,
        metadata: Metadata::default(),
        layers: Vec::new(),
        is_stateful: false,
        notes: Vec::new(),
    }
}

fn plain(input: &TensorInfo, example: &Sample) -> Result<Preprocessor> {
    by_default(&model(input), example)
}

fn prepared(options: &PreprocessOptions, input: &TensorInfo, sample: &Sample) -> Tensor {
    let made = fit(options, input, sample).unwrap();
    made.frames(&[made.prepare(sample).unwrap()]).unwrap().remove(0).remove(0)
}

#[track_caller]
fn assert_refused(result: Result<Preprocessor>, message: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(message), "no {message:?} in: {error}");
}

#[test]
fn tensors_equal_those_of_pillow_and_numpy() {
    type Case = (usize, Normalize, bool, ElementType, Vec<usize>, f32, i32, String);
    for case in fixture::<Case>("tensors") {
        let asked = options(|asked| (asked.normalize, asked.bgr) = (Some(case.1), case.2));
        let tensor =
            prepared(&asked, &quantized(case.3, &case.4, case.5, case.6), &image(23, 17, case.0));
        assert_eq!(digest(tensor.bytes()), case.7, "{case:?}");
    }
}

#[test]
fn shapes_are_read_as_images() {
    let table: [(&[usize], Option<Layout>, &str); 9] = [
        (&[1, 20, 30, 3], None, "30x20, pillow-bilinear, RGB, NHWC"),
        (&[1, 1, 20, 30], None, "30x20, pillow-bilinear, grey, NCHW"),
        (&[3, 20, 30], None, "30x20, pillow-bilinear, RGB, NCHW"),
        (&[1, 20, 30], None, "30x20, pillow-bilinear, grey"),
        (&[1, 784], None, "28x28, pillow-bilinear, grey"),
        (&[1, 784, 1], None, "28x28, pillow-bilinear, grey"),
        (&[1, 3072], Some(Layout::Nchw), "32x32, pillow-bilinear, RGB, NCHW"),
        (&[1, 35], None, "7x5, pillow-bilinear, grey"),
        (&[1, 3, 9, 3], Some(Layout::Nchw), "3x9, pillow-bilinear, RGB, NCHW"),
    ];
    for (shape, layout, expected) in table {
        let asked = options(|asked| asked.layout = layout);
        assert_steps(fit(&asked, &input(Float32, shape), &image(7, 5, 3)), expected);
        assert_eq!(prepared(&asked, &input(Float32, shape), &image(7, 5, 3)).shape, shape);
    }
}

#[test]
fn image_errors_name_the_flag() {
    let (grey, colour): (&[usize], &[usize]) = (&[1, 8, 8, 1], &[1, 8, 8, 3]);
    let both = |asked: &mut PreprocessOptions| {
        (asked.normalize, asked.mean) = (Some(Normalize::Unit), Some(vec![1.0]));
    };
    let table = [
        (options(|asked| asked.crop = Some(87.5)), colour, "--crop takes a fraction"),
        (options(|asked| asked.crop = Some(f64::NAN)), colour, "--crop takes a fraction"),
        (options(|asked| asked.std = Some(vec![0.0])), colour, "--std divides"),
        (options(|asked| asked.std = Some(vec![2e-38])), colour, "past the range of float32"),
        (options(|asked| asked.mean = Some(vec![1.0, 2.0])), colour, "--mean has 2 values"),
        (options(|asked| asked.std = Some(vec![1.0; 3])), grey, "--std has 3 values"),
        (options(both), colour, "either it or --mean"),
        (normalizing(Normalize::Imagenet), grey, "is for colour"),
        (options(|asked| asked.bgr = true), grey, "--bgr swaps"),
        (options(|asked| asked.layout = Some(Layout::Nchw)), colour, "--layout nchw does not fit"),
        (options(|_| ()), &[1, 3, 9, 3], "choose with --layout"),
        (options(|_| ()), &[1, 8, 8, 4], "not a grey or RGB image"),
        (options(|_| ()), &[1, 4], "not a grey or RGB image"),
    ];
    for (asked, shape, message) in table {
        assert_refused(fit(&asked, &input(Float32, shape), &image(9, 9, 3)), message);
    }
    let unit = normalizing(Normalize::Unit);
    let unscaled = fit(&unit, &input(Uint8, grey), &image(9, 9, 3));
    assert_refused(unscaled, "use --normalize none");
}

#[test]
fn the_default_normalization_follows_the_input_and_the_metadata() {
    let [float, bytes] = [Float32, Uint8].map(|kind| input(kind, &[1, 8, 8, 3]));
    assert_steps(plain(&float, &image(8, 8, 3)), "normalize unit");
    assert_steps(with_metadata(&float, 128.0), "mean 127.5 std 128");
    assert_steps(with_metadata(&bytes, 128.0), "normalize none");
}

#[test]
fn a_given_mean_is_in_the_order_of_the_input() {
    let orange =
        Sample::Image(Picture { width: 1, height: 1, channels: 3, pixels: vec![200, 100, 10] });
    let asked = options(|asked| (asked.bgr, asked.mean) = (true, Some(vec![1.0, 2.0, 3.0])));
    let tensor = prepared(&asked, &input(Float32, &[1, 2, 2, 3]), &orange);
    assert_eq!(tensor.values, Values::Float32([9.0, 98.0, 197.0].repeat(4)));
}

#[test]
fn armnn_keeps_grey_grey_and_truncates_for_bytes_alone() {
    let ramp = Sample::Image(Picture { width: 2, height: 1, channels: 1, pixels: vec![0, 255] });
    let asked = options(|asked| {
        (asked.resampler, asked.normalize) = (Some(Resampler::Armnn), Some(Normalize::None));
    });
    let values = |kind| prepared(&asked, &input(kind, &[1, 2, 4, 3]), &ramp).dequantized(None);
    assert_eq!(values(Uint8)[..9], [0.0, 0.0, 0.0, 127.0, 127.0, 127.0, 255.0, 255.0, 255.0]);
    assert_eq!(values(Float32)[3..6], [127.5; 3]);
}

#[test]
fn clipping_is_measured_and_noted() {
    let pixels = vec![0, 100, 200, 255];
    let sample = Sample::Image(Picture { width: 2, height: 2, channels: 1, pixels });
    let signed = normalizing(Normalize::Signed);
    let made = |scale, zero_point| {
        let input = quantized(Uint8, &[1, 2, 2, 1], scale, zero_point);
        fit(&signed, &input, &sample).unwrap()
    };
    let (positive, symmetric) = (made(1.0 / 255.0, 0), made(1.0 / 128.0, 128));
    assert_eq!(positive.saturation(&sample, &mut Resized::default()).unwrap(), 0.5);
    let [range, clipping] = positive.notes() else { panic!("{:?}", positive.notes()) };
    assert!(range.contains("does not suit") && clipping.contains("127 of the 256 pixel values"));
    assert_eq!(symmetric.saturation(&sample, &mut Resized::default()).unwrap(), 0.0);
    assert!(symmetric.notes().is_empty());
}

#[test]
fn a_short_batch_is_filled_with_its_last_case() {
    let rows = [[1.0, 2.0], [3.0, 4.0]].map(|values| row(&[2], Values::Float64(values.into())));
    let made =
        by_default(&ModelInfo { batch: 3, ..model(&input(Float32, &[3, 2])) }, &rows[0]).unwrap();
    assert_eq!(made.notes(), ["the float64 data is converted to float32 for input 'x'"]);
    let batch =
        made.frames(&rows.map(|row| made.prepare(&row).unwrap())).unwrap().remove(0).remove(0);
    assert_eq!(batch.values, Values::Float32(vec![1.0, 2.0, 3.0, 4.0, 3.0, 4.0]));
}

#[test]
fn rows_convert_only_without_loss() {
    let convert =
        |values, kind| prepared(&options(|_| ()), &input(kind, &[1, 2]), &row(&[2], values));
    assert_eq!(convert(Values::Float64(vec![-3.0, 7.0]), Int64).values, Values::Int64(vec![-3, 7]));
    assert_eq!(
        convert(Values::Uint8(vec![0, 255]), Float32).values,
        Values::Float32(vec![0.0, 255.0])
    );
    let table = [
        (Values::Float64(vec![1.0, 0.5]), Int64, "0.5 does not fit. Save the data as int64"),
        (Values::Float64(vec![1.0, f64::NAN]), Int64, "NaN does not fit"),
        (Values::Float64(vec![1.0, 1e39]), Float32, "does not fit"),
        (Values::Int64(vec![1, (1 << 24) + 1]), Float32, "16777217 does not fit"),
        (Values::Int32(vec![1, 256]), Uint8, "256 does not fit"),
        (Values::Uint8(vec![1, 2]), Int8, "128 apart"),
    ];
    for (values, kind, message) in table {
        assert_refused(plain(&input(kind, &[1, 2]), &row(&[2], values)), message);
    }
}

#[test]
fn rows_must_have_the_shape_of_the_input() {
    let zeros = |shape: &[usize]| row(shape, Values::Float32(vec![0.0; shape.iter().product()]));
    let table: [(&[usize], &[usize], &str); 5] = [
        (&[8], &[1, 4], "takes 4 features for each case, but the data has 8"),
        (&[3], &[1, 4], "--label-column"),
        (&[2, 2], &[1, 4], "rank 1 and shape [4], but the data's have rank 2"),
        (&[63], &[1, 8, 8, 1], "[cases, 8, 8, 1]"),
        (&[8, 8, 3], &[1, 3, 8, 8], "Transpose the array to [cases, 3, 8, 8]"),
    ];
    for (shape, wanted, message) in table {
        assert_refused(plain(&input(Float32, wanted), &zeros(shape)), message);
    }
    assert!(plain(&input(Float32, &[1, 8, 8, 1]), &zeros(&[8, 8])).unwrap().notes().is_empty());
    let cropped = options(|asked| asked.crop = Some(0.5));
    let flagged = fit(&cropped, &input(Float32, &[1, 4]), &zeros(&[4]));
    assert_refused(flagged, "'--crop 0.5' is for images");
}

#[test]
fn names_and_flags_are_spelled_as_on_the_command_line() {
    assert_eq!("NCHW".parse::<Layout>().unwrap(), Layout::Nchw);
    assert!("opencv-liner".parse::<Resampler>().is_err());
    let asked = options(|asked| {
        (asked.mean, asked.crop, asked.bgr) = (Some(vec![-1.5, 2.0]), Some(1.0), true)
    });
    assert_eq!(asked.flags(), ["--mean=-1.5,2", "--crop", "1", "--bgr"]);
}

#[test]
fn an_array_of_pixels_is_an_image_once_a_flag_asks_for_it() {
    let pixels = row(&[2, 2], Values::Uint8(vec![0, 51, 128, 255]));
    let unit = normalizing(Normalize::Unit);
    let floats = prepared(&unit, &input(Float32, &[1, 1, 2, 2]), &pixels).dequantized(None);
    assert_eq!(floats, [0.0, 0.2, 128.0 / 255.0, 1.0]);
    let none = normalizing(Normalize::None);
    let signed = quantized(Int8, &[1, 2, 2, 1], 1.0, -128);
    assert_eq!(prepared(&none, &signed, &pixels).values, Values::Int8(vec![-128, -77, 0, 127]));
}

#[test]
fn deviations_for_unit_pixels_get_a_note() {
    let torchvision =
        options(|options| (options.mean, options.std) = (Some(vec![0.5]), Some(vec![0.2])));
    let input = input(Float32, &[1, 4, 4, 3]);
    let preprocessor = fit(&torchvision, &input, &image(4, 4, 3)).unwrap();
    assert!(preprocessor.notes()[0].contains("pixel units"));
}

#[test]
fn a_quantizers_range_tells_the_normalization() {
    let chosen = |input: TensorInfo, other: Option<TensorInfo>| {
        let other_inputs =
            other.iter().map(|other| StatedInput::new(other, &Metadata::default())).collect();
        let evidence = Evidence { other_inputs, ..Evidence::default() };
        let made =
            Preprocessor::for_model(&options(|_| ()), &evidence, &model(&input), &image(8, 8, 3))
                .unwrap();
        let Preprocessing::Image(steps) = made.preprocessing() else { panic!("it takes images") };
        assert_eq!(made.normalization().unwrap().origin, Origin::Assumed);
        steps.normalization().in_words()
    };
    let shape = &[1, 8, 8, 3];
    for (kind, scale, zero_point, own, of_float) in [
        (Int8, 1.0 / 255.0, -128, "normalize none", "normalize unit"),
        (Uint8, 1.0 / 128.0, 128, "normalize none", "normalize signed"),
        (Int8, 1.0, -128, "normalize none", "normalize none"),
        (Int8, 0.8 / 255.0, -128, "normalize unit", "normalize unit"),
        (Uint8, 0.75, 0, "mean 0 std 1", "normalize none"),
        (Int8, 0.018658, -14, "normalize imagenet", "normalize imagenet"),
        (Int8, 2.64 / 127.0, 0, "normalize imagenet", "normalize imagenet"),
        (Int8, 1.0, 0, "normalize none", "mean 128 std 1"),
        (ElementType::Int16, 1.0 / 32767.0, 0, "normalize unit", "normalize unit"),
        (ElementType::Int16, 0.9 / 32767.0, 0, "normalize unit", "normalize unit"),
    ] {
        let integer = quantized(kind, shape, scale, zero_point);
        assert_eq!(chosen(integer.clone(), None), own, "{integer:?}");
        assert_eq!(chosen(input(Float32, shape), Some(integer)), of_float);
    }
}

#[test]
fn metadata_that_the_quantizer_contradicts_is_refused() {
    let with = |scale, zero| with_metadata(&quantized(Uint8, &[1, 8, 8, 3], scale, zero), 127.5);
    assert_steps(with(1.0 / 128.0, 128), "normalize none");
    assert_refused(with(1.0 / 255.0, 0), "quantized for 0.000 to 1.000");
    assert_refused(with(1.0, 128), "choose with --normalize");
}

#[test]
fn images_are_turned_as_pillow_turns_them() {
    let text = include_str!("../../tests/fixtures/data/formats/expected.json");
    let expected: serde_json::Value = serde_json::from_str(text).unwrap();
    let ramp = Picture { width: 3, height: 2, channels: 1, pixels: (0..6).collect() };
    for (name, turned) in expected["turned"].as_object().unwrap() {
        let pixels = boardcheck_pixels::oriented(&ramp, name.parse().unwrap()).pixels;
        assert_eq!(serde_json::json!(pixels), *turned, "{name}");
    }
}

#[test]
fn a_model_with_state_takes_a_sequence_as_one_case() {
    let frames = |shape: &[usize], is_stateful| {
        let sample = row(shape, Values::Float32((0..6_u8).map(f32::from).collect()));
        let info = ModelInfo { is_stateful, ..model(&input(Float32, &[1, 1, 2])) };
        let made = by_default(&info, &sample)?;
        let frames = made.frames(&[made.prepare(&sample)?])?;
        anyhow::Ok(frames.iter().map(|inputs| inputs[0].dequantized(None)).collect_vec())
    };
    for shape in [&[6][..], &[3, 2], &[3, 1, 2]] {
        assert_eq!(frames(shape, true).unwrap(), [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]]);
        assert!(frames(shape, false).is_err());
    }
    assert!(frames(&[2, 3], true).is_err());
}
