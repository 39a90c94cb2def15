//! Our own operators, as nodes of a tract graph. They work on plain tensors of concrete shapes, in
//! NHWC order where there are spatial axes, and carry their quantization parameters themselves.

mod elementwise;
mod layout;
mod node;
mod windowed;

pub use self::elementwise::{add, dequantize, quantize, table};
pub use self::layout::{broadcast, concatenate, reshape, slice, transpose};
pub use self::node::{Node, concrete_fact};
pub use self::windowed::{
    float_average_pool, float_convolution, float_max_pool, integer_convolution, max_pool, sum_pool,
};
