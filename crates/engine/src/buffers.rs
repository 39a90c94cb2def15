//! Hands the tensors that one node is done with to the next, so that an inference allocates little.

use std::cell::RefCell;

use anyhow::Result;
use tract_onnx::tract_core::prelude::{DatumType, IntoTensor, TValue, Tensor};

/// More than a classifier has distinct sizes. It bounds what tract's own operators can add.
const MAX_SPARES: usize = 64;

thread_local! {
    static SPARES: RefCell<Vec<Tensor>> = const { RefCell::new(Vec::new()) };
}

/// A tensor whose content is arbitrary.
pub fn take(datum_type: DatumType, shape: &[usize]) -> Result<Tensor> {
    let length: usize = shape.iter().product();
    let spare = SPARES.with_borrow_mut(|spares| {
        let fits = |spare: &Tensor| spare.len() == length && spare.datum_type() == datum_type;
        // The last one returned is the likeliest to be in the cache.
        spares.iter().rposition(fits).map(|index| spares.remove(index))
    });
    match spare {
        Some(spare) => spare.into_shape(shape),
        None => Tensor::zero_dt(datum_type, shape),
    }
}

/// Keeps `value` for [`take`], unless another node still needs it.
pub fn recycle(value: TValue) {
    if !value.is_exclusive() || !value.is_plain_ram() {
        return;
    }
    SPARES.with_borrow_mut(|spares| {
        // What tract's operators allocate arrives here every inference and is never taken again.
        if spares.iter().filter(|spare| spare.len() == value.len()).count() < 3 {
            if spares.len() == MAX_SPARES {
                spares.remove(0);
            }
            spares.push(value.into_tensor());
        }
    });
}
