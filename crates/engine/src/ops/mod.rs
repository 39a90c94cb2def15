//! Our own operators, as nodes of a tract graph. They work on plain tensors of concrete shapes, in
//! NHWC order where there are spatial axes, and carry their quantization parameters themselves.

mod convolution;
mod elementwise;
pub mod folding;
mod fusion;
mod layout;
mod node;
mod operator;
mod rearrange;
mod windowed;

pub use self::elementwise::{
    add, dequantize, map, multiply, quantize, quantize_ties_away, table, zip,
};
pub use self::fusion::fuse;
pub use self::layout::{broadcast, concatenate, reshape, slice};
pub use self::node::{Node, concrete_fact};
pub use self::rearrange::{pad, transpose};
pub use self::windowed::{
    check_convolution, column_sums, float_average_pool, float_convolution, float_max_pool,
    integer_convolution, max_pool, pooled_fact, portable_float_convolution, sum_pool,
};
