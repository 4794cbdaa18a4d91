//! Machine models for the hemi compiler back end: what a CPU can do, and what it costs.
//!
//! Two tables answer every question. The architecture's table, in `isa`, says which [`Shape`]s of IR
//! instruction its back end selects, and as which micro-operations. The CPU's model file gives each
//! [`Class`] of micro-operation a latency, a throughput and ports.
//!
//! This crate is internal: only what the `hemi` crate re-exports is public API.

mod class;
mod feature;
mod file;
mod host;
mod isa;
mod model;
mod pressure;
mod registry;
mod shape;
mod write;

pub use class::{Class, Timing};
pub use feature::{Arch, Feature, Features};
pub use isa::{Addressing, Registers};
pub use model::{Caches, Core, Fusion, Model};
pub use pressure::Pressure;
pub use shape::{Detail, Shape, ShuffleKind};
