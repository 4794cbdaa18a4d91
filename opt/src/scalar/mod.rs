//! Passes that make code smaller and plainer on any machine.

pub(crate) mod contract;
pub(crate) mod control_flow;
pub(crate) mod dead_code;
pub(crate) mod dead_symbols;
pub(crate) mod divide;
pub(crate) mod fast_math;
pub(crate) mod inline;
pub(crate) mod join_bytes;
pub(crate) mod memory;
pub(crate) mod promote;
pub(crate) mod recursion;
pub(crate) mod simplify;
pub(crate) mod sink_stores;
pub(crate) mod thread_jumps;
