//! Float formats, and exact arithmetic on their bit patterns.

mod kind;

pub use kind::{FloatKind, Format, Specials};
