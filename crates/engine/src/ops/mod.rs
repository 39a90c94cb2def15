//! Our own operators, as nodes of a tract graph. They work on plain tensors of concrete shapes, in
//! NHWC order where there are spatial axes, and carry their quantization parameters themselves.

mod chain;
mod convolution;
mod elementwise;
mod floats;
pub mod folding;
mod fusion;
mod layout;
mod node;
mod operator;
mod rearrange;
mod repeat;
mod windowed;

pub use self::elementwise::{
    add, dequantize, map, multiply, pair_table, quantize, quantize_ties_away, table, zip,
};
pub use self::floats::{Arithmetic, arithmetic, curve, matrix_products, softmax};
pub use self::fusion::fuse;
pub use self::layout::{broadcast, concatenate, reshape, slice};
pub use self::node::{Node, concrete_fact};
pub use self::operator::Operator;
pub use self::rearrange::{pad, transpose};
pub use self::windowed::{
    LastBits, check_convolution, column_sums, float_average_pool, float_convolution,
    float_max_pool, integer_convolution, max_pool, pooled_fact, sum_pool,
};
