//! Finds whether a runtime differs from the engine by rounding or by a fault, and in which operator.
