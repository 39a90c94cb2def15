//! Each operator's element types, newest version and importer.

use tract_onnx::tract_core::ops::nn::Reducer;
use tract_tflite::tflite::{BuiltinOperator as Code, TensorType as Type};

use super::activation::{self, curve, relu};
use super::bounds::Bounds;
use super::logic::{self, compare};
use super::{
    Import, binary, convert, division, gather, layout, lstm, product, rank, reduce, resample,
    sequence, slice, spectrum, svdf, weighted, window,
};
use crate::model::tflite::declared::INT2;
use crate::model::tflite::graph::{Node, STABLEHLO_COMPOSITE};

pub struct Entry {
    /// The types that the operator's first input may have.
    pub types: &'static [Type],
    /// The last that LiteRT 2.4.1 knows. A later one may have options that we would not see.
    pub newest_version: i32,
    pub import: Import,
}

/// The operators that `walk` runs itself, on any type.
pub const CONTROL: [Code; 7] = [
    Code::WHILE,
    Code::IF,
    STABLEHLO_COMPOSITE,
    Code::CALL_ONCE,
    Code::VAR_HANDLE,
    Code::READ_VARIABLE,
    Code::ASSIGN_VARIABLE,
];

macro_rules! type_sets {
    ($($name:ident = $($kind:ident)*;)*) => { $(const $name: &[Type] = &[$(Type::$kind),*];)* };
}

type_sets! {
    FLOAT = FLOAT32;
    BOOL = BOOL;
    COMPLEX = COMPLEX64;
    INDEX = INT32 INT64;
    UNQUANTIZED = FLOAT32 INT32 INT64;
    SIGNED_8 = FLOAT32 INT8;
    SIGNED = FLOAT32 INT8 INT16;
    REAL_8 = FLOAT32 INT8 UINT8;
    REAL = FLOAT32 INT8 UINT8 INT16;
    REAL_OR_INT32 = FLOAT32 INT8 UINT8 INT16 INT32;
    NUMBERS = FLOAT32 INT8 UINT8 INT16 INT32 INT64;
    COMPARABLE = FLOAT32 INT8 UINT8 INT32 INT64 BOOL;
    CASTABLE = FLOAT32 INT8 UINT8 INT16 INT32 INT64 BOOL FLOAT16;
    ALL = FLOAT32 INT8 UINT8 INT16 INT32 INT64 BOOL FLOAT16 INT4 COMPLEX64;
}
const STORED: &[Type] = &[Type::INT8, Type::UINT8, Type::INT16, Type::FLOAT16, Type::INT4, INT2];

pub fn find(node: &Node) -> Option<Entry> {
    let (types, newest_version, import): (_, _, Import) = match node.code {
        Code::CONV_2D => (REAL, 8, weighted::convolution),
        Code::DEPTHWISE_CONV_2D => (REAL, 7, weighted::depthwise_convolution),
        Code::FULLY_CONNECTED => (REAL, 17, weighted::fully_connected),
        Code::BATCH_MATMUL => (SIGNED, 5, product::batch_matmul),
        Code::LSTM | Code::UNIDIRECTIONAL_SEQUENCE_LSTM => (SIGNED_8, 4, lstm::lstm),
        Code::SVDF => (SIGNED_8, 4, svdf::svdf),

        Code::AVERAGE_POOL_2D => (REAL, 3, window::average_pool),
        Code::MAX_POOL_2D => (REAL, 3, window::max_pool),
        Code::RESIZE_BILINEAR => (REAL, 4, window::resize_bilinear),

        Code::ADD => (NUMBERS, 6, binary::add),
        Code::ADD_N => (UNQUANTIZED, 1, binary::add_all),
        Code::SUB => (NUMBERS, 5, binary::subtract),
        Code::MUL => (NUMBERS, 8, binary::multiply),
        Code::DIV => (NUMBERS, 2, division::divide),
        Code::FLOOR_DIV => (UNQUANTIZED, 3, division::floor_divide),
        Code::FLOOR_MOD => (UNQUANTIZED, 2, division::floor_modulo),
        Code::POW => (FLOAT, 1, |op| binary::floats(op, f32::powf)),
        Code::MAXIMUM => (NUMBERS, 4, |op| binary::extreme(op, true)),
        Code::MINIMUM => (NUMBERS, 4, |op| binary::extreme(op, false)),
        Code::PRELU => (REAL_8, 1, binary::prelu),
        Code::SQUARED_DIFFERENCE => (SIGNED_8, 2, binary::squared_difference),

        Code::EQUAL => (COMPARABLE, 5, |op| compare(op, [false, true, false])),
        Code::NOT_EQUAL => (COMPARABLE, 4, |op| compare(op, [true, false, true])),
        Code::LESS => (COMPARABLE, 3, |op| compare(op, [true, false, false])),
        Code::LESS_EQUAL => (COMPARABLE, 2, |op| compare(op, [true, true, false])),
        Code::GREATER => (COMPARABLE, 3, |op| compare(op, [false, false, true])),
        Code::GREATER_EQUAL => (COMPARABLE, 3, |op| compare(op, [false, true, true])),
        Code::LOGICAL_AND => (BOOL, 1, |op| logic::connect(op, |a, b| a & b)),
        Code::LOGICAL_OR => (BOOL, 1, |op| logic::connect(op, |a, b| a | b)),
        Code::LOGICAL_NOT => (BOOL, 1, logic::not),
        Code::SELECT => (BOOL, 4, logic::select),
        Code::SELECT_V2 => (BOOL, 2, logic::select),
        Code::ONE_HOT => (INDEX, 1, logic::one_hot),

        Code::MEAN => (REAL, 3, reduce::mean),
        Code::SUM => (NUMBERS, 2, reduce::sum),
        Code::REDUCE_MAX => (NUMBERS, 3, |op| reduce::plain(op, Reducer::Max)),
        Code::REDUCE_MIN => (NUMBERS, 3, |op| reduce::plain(op, Reducer::Min)),
        Code::REDUCE_PROD => (UNQUANTIZED, 2, |op| reduce::plain(op, Reducer::Prod)),
        Code::REDUCE_ANY => (BOOL, 1, |op| reduce::plain(op, Reducer::Max)),
        Code::REDUCE_ALL => (BOOL, 1, |op| reduce::plain(op, Reducer::Min)),
        Code::SOFTMAX => (REAL, 4, reduce::softmax),
        Code::LOG_SOFTMAX => (REAL_8, 2, reduce::log_softmax),
        Code::L2_NORMALIZATION => (REAL_8, 2, reduce::l2_normalization),
        Code::LOCAL_RESPONSE_NORMALIZATION => (FLOAT, 1, reduce::local_response_normalization),
        Code::ARG_MAX => (NUMBERS, 3, |op| rank::extreme(op, Reducer::ArgMax(false))),
        Code::ARG_MIN => (NUMBERS, 3, |op| rank::extreme(op, Reducer::ArgMin(false))),
        Code::TOPK_V2 => (REAL_OR_INT32, 3, rank::top),
        Code::CUMSUM => (UNQUANTIZED, 1, sequence::cumulative_sum),
        Code::RANGE => (UNQUANTIZED, 2, sequence::range),

        Code::RELU => (REAL, 3, |op| relu(op, Bounds::RELU)),
        Code::RELU6 => (REAL, 3, |op| relu(op, Bounds::RELU6)),
        Code::RELU_0_TO_1 => (REAL, 1, |op| relu(op, Bounds::UNIT)),
        Code::RELU_N1_TO_1 => (REAL, 1, |op| relu(op, Bounds::SIGNED_UNIT)),
        Code::LEAKY_RELU => (REAL, 2, activation::leaky_relu),
        Code::HARD_SWISH => (REAL_8, 1, activation::hard_swish),
        Code::LOGISTIC => (REAL, 3, activation::logistic),
        Code::TANH => (REAL, 3, activation::tanh),
        Code::GELU => (REAL, 3, activation::gelu),
        Code::RSQRT => (SIGNED, 3, activation::inverse_root),
        Code::ELU => (SIGNED_8, 1, activation::elu),
        Code::ABS => (SIGNED, 5, activation::absolute),
        Code::EXP => (SIGNED, 2, activation::exponential),
        Code::LOG => (SIGNED, 2, activation::logarithm),
        Code::NEG => (UNQUANTIZED, 1, activation::negate),
        Code::SQUARE => (FLOAT, 1, |op| curve(op, |x| x * x)),
        Code::SQRT => (SIGNED, 2, activation::root),
        Code::SIN => (FLOAT, 2, |op| curve(op, f32::sin)),
        Code::COS => (FLOAT, 2, |op| curve(op, f32::cos)),
        Code::FLOOR => (FLOAT, 1, |op| curve(op, f32::floor)),
        Code::CEIL => (FLOAT, 1, |op| curve(op, f32::ceil)),
        Code::ROUND => (FLOAT, 1, |op| curve(op, f32::round_ties_even)),
        Code::SIGN => {
            (FLOAT, 2, |op| curve(op, |x| f32::from(i8::from(x > 0.0) - i8::from(x < 0.0))))
        }

        Code::RFFT2D => (FLOAT, 1, spectrum::real_transform),
        Code::COMPLEX_ABS => (COMPLEX, 1, |op| spectrum::to_real(op, f32::hypot)),
        Code::REAL => (COMPLEX, 1, |op| spectrum::to_real(op, |real, _| real)),
        Code::IMAG => (COMPLEX, 1, |op| spectrum::to_real(op, |_, imaginary| imaginary)),
        Code::CUSTOM if node.operator == "AudioSpectrogram" => (FLOAT, 1, spectrum::spectrogram),
        Code::CUSTOM if node.operator == "Mfcc" => (FLOAT, 1, spectrum::mfcc),

        Code::QUANTIZE => (REAL, 6, convert::quantize),
        Code::DEQUANTIZE => (STORED, 10, convert::dequantize),
        Code::FAKE_QUANT => (FLOAT, 2, convert::fake_quantize),
        Code::CAST => (CASTABLE, 10, convert::cast),
        // Sparse constants are expanded when they are read.
        Code::DENSIFY => (ALL, 1, |op| op.input(0)),

        Code::RESHAPE => (ALL, 1, layout::reshape),
        Code::SQUEEZE => (ALL, 2, layout::squeeze),
        Code::EXPAND_DIMS => (ALL, 1, layout::expand_dims),
        Code::SHAPE => (ALL, 1, sequence::shape),
        Code::RANK => (ALL, 1, sequence::rank),
        Code::BROADCAST_ARGS => (INDEX, 1, sequence::broadcast_shape),
        Code::TRANSPOSE => (ALL, 9, layout::transpose),
        Code::PAD | Code::PADV2 => (NUMBERS, 6, layout::pad),
        Code::SPACE_TO_BATCH_ND => (NUMBERS, 4, layout::space_to_batch),
        Code::BATCH_TO_SPACE_ND => (NUMBERS, 4, layout::batch_to_space),
        Code::SPACE_TO_DEPTH => (NUMBERS, 2, layout::space_to_depth),
        Code::DEPTH_TO_SPACE => (NUMBERS, 2, layout::depth_to_space),
        Code::CONCATENATION => (ALL, 7, layout::concatenation),
        Code::PACK => (ALL, 5, layout::pack),

        Code::SLICE => (ALL, 8, slice::slice),
        Code::STRIDED_SLICE => (ALL, 8, slice::strided_slice),
        Code::SPLIT => (INDEX, 5, slice::split),
        Code::SPLIT_V => (ALL, 3, slice::split_v),
        Code::UNPACK => (ALL, 6, slice::unpack),
        Code::DYNAMIC_UPDATE_SLICE => (ALL, 6, slice::update),

        Code::GATHER => (ALL, 8, gather::gather),
        Code::GATHER_ND => (ALL, 6, gather::gather_nd),
        Code::EMBEDDING_LOOKUP => (INDEX, 6, gather::embedding_lookup),
        Code::MIRROR_PAD => (NUMBERS, 3, resample::mirror_pad),
        Code::RESIZE_NEAREST_NEIGHBOR => (REAL, 4, resample::resize_nearest),
        Code::REVERSE_V2 => (ALL, 4, resample::reverse),
        Code::TILE => (ALL, 3, resample::tile),
        Code::BROADCAST_TO => (ALL, 5, |op| resample::broadcast(op, 0, 1)),
        Code::FILL => (INDEX, 5, |op| resample::broadcast(op, 1, 0)),
        Code::ZEROS_LIKE => (UNQUANTIZED, 1, resample::zeros_like),
        _ => return None,
    };
    Some(Entry { types, newest_version, import })
}
