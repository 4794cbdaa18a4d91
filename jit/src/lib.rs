//! The JIT of the hemi compiler back end: it links compiled functions and data in this process.
//!
//! All `unsafe` code that maps or links code is here. No page is ever writable and executable at once.
//!
//! This crate is internal: only what the `hemi` crate re-exports is public API.
#![expect(unsafe_code, reason = "it maps and runs generated code")]

#[cfg(feature = "cranelift")]
pub mod cranelift;
mod entry_points;
mod guarded;
mod image;
mod instruction_cache;
mod mapping;
mod plan;
mod process;
mod thread_data;
mod tools;

pub use entry_points::EntryPoints;
pub use guarded::GuardedBuffer;
pub use image::Image;
