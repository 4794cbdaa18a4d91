//! The vectorizers: one for loops, one for straight-line code.

pub(crate) mod loops;
mod narrow_lanes;
pub(crate) mod straight;
